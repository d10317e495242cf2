"""The gate for Pydantic AI agents. See docs/pydantic-ai.md."""

from effectgate.extras import needing

with needing("pydantic-ai"):
    from effectgate_adapters.pydantic_ai.guarding import guard

__all__ = ["guard"]
