"""Which agents the gate can vouch for. Any other is refused before a tool runs."""

import inspect
from collections.abc import Mapping
from typing import Any

from langgraph.prebuilt import ToolNode

from effectgate import Gate, Misuse

_HOW = "create_agent(model, tools, middleware=[..., GateMiddleware(gate)])"


def gated_tools_node(nodes: Mapping[str, Any], gate: Gate, middleware: type) -> ToolNode | None:
    """The tools node of an agent that has tools and the gate's middleware."""
    node = nodes["tools"].bound if "tools" in nodes else None
    wrappers = _wrappers(node._wrap_tool_call) if isinstance(node, ToolNode) else []
    ours: list[Any] = [each for each in wrappers if isinstance(each, middleware)]
    if not ours:
        return None
    if wrappers[-1] is not ours[0]:
        raise Misuse(
            "GateMiddleware has to be the last middleware, or a later one could change or repeat"
            f" a call after the gate has let it through: {_HOW}"
        )
    if any(each.gate is not gate for each in ours):
        raise Misuse("guard and GateMiddleware were given different gates. Give both the same.")
    return node


def _wrappers(wrapper: Any) -> list[object]:
    """create_agent keeps no list of its middleware, only their wrappers composed in pairs."""
    if inspect.isfunction(wrapper := inspect.unwrap(wrapper)):
        pair = inspect.getclosurevars(wrapper).nonlocals
        return [*_wrappers(pair.get("outer")), *_wrappers(pair.get("inner"))]
    return [getattr(wrapper, "__self__", None)]
