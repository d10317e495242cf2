"""The gate for LangGraph agents.

agent = create_agent(model, tools, middleware=[GateMiddleware(gate)], checkpointer=saver)
agent = guard(agent, gate)
"""

from effectgate.extras import needing

with needing("langgraph"):
    from effectgate_adapters.langgraph.guarding import guard
    from effectgate_adapters.langgraph.harness import HarnessMiddleware
    from effectgate_adapters.langgraph.items import cell_key
    from effectgate_adapters.langgraph.merging import keep_lists, no_merge, overwrite, three_way
    from effectgate_adapters.langgraph.middleware import GateMiddleware
    from effectgate_adapters.langgraph.store import GateStore
    from effectgate_adapters.langgraph.tool_node import gated_tool_node
    from effectgate_adapters.langgraph.waking import Waker

__all__ = [
    "GateMiddleware",
    "GateStore",
    "HarnessMiddleware",
    "Waker",
    "cell_key",
    "gated_tool_node",
    "guard",
    "keep_lists",
    "no_merge",
    "overwrite",
    "three_way",
]
