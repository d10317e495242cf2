"""The gate for Microsoft Agent Framework. See docs/agent-framework.md."""

from effectgate.extras import needing

with needing("agent-framework"):
    from effectgate_adapters.agent_framework.agents import guard

__all__ = ["guard"]
