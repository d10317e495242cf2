"""The gate for the OpenAI Agents SDK. See docs/openai-agents.md."""

from effectgate.extras import needing

with needing("openai-agents"):
    from effectgate_adapters.openai_agents.runner import GuardedRunner, guard

__all__ = ["GuardedRunner", "guard"]
