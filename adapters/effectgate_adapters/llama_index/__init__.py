"""The gate for LlamaIndex's agents and `AgentWorkflow`. See docs/llama-index.md."""

from effectgate.extras import needing

with needing("llama-index"):
    from effectgate_adapters.llama_index.events import Decision, Question
    from effectgate_adapters.llama_index.guarding import guard

__all__ = ["Decision", "Question", "guard"]
