"""CrewAI behind the gate. See docs/crewai.md."""

from effectgate.extras import needing

with needing("crewai"):
    from effectgate_adapters.crewai.guarding import guard

__all__ = ["guard"]
