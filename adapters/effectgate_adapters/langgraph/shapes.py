"""Which graphs guard accepts. A graph that it cannot vouch for is refused before it runs."""

import inspect
from typing import Any

from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from effectgate import Gate, Misuse
from effectgate_adapters.langgraph.middleware import GateMiddleware

_HOW = "create_agent(model, tools, middleware=[..., GateMiddleware(gate)])"


def gated_tools_node(graph: Any, gate: Gate) -> ToolNode:
    nodes = graph.nodes if isinstance(graph, CompiledStateGraph) else {}
    node = nodes["tools"].bound if "tools" in nodes and "model" in nodes else None
    hooks = {
        name: getattr(getattr(each.bound, "func", None), "__self__", None)
        for name, each in nodes.items()
        if name.endswith(".after_model")
    }
    ours = [each for each in hooks.values() if isinstance(each, GateMiddleware)]
    if not isinstance(node, ToolNode) or len(ours) != 1:
        raise Misuse(f"guard takes a graph from {_HOW}. Other graphs are not supported yet.")
    if list(hooks.values())[-1] is not ours[0] or _innermost_wrapper(node) is not ours[0]:
        raise Misuse(
            "GateMiddleware has to be the last middleware, or a later one could change or repeat"
            f" a call after the gate has let it through: {_HOW}"
        )
    if ours[0].gate is not gate:
        raise Misuse("guard and GateMiddleware were given different gates. Give both the same.")
    return node


def _innermost_wrapper(node: ToolNode) -> object:
    """create_agent keeps no list of its middleware, only their wrappers composed in pairs."""
    wrapper: Any = node._wrap_tool_call
    while inspect.isfunction(wrapper := inspect.unwrap(wrapper)):
        wrapper = inspect.getclosurevars(wrapper).nonlocals.get("inner")
    return getattr(wrapper, "__self__", None)
