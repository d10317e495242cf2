"""The gate's hook in an agent. It adds no node, since a node costs a checkpoint each turn."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from langchain.agents.middleware.types import AgentMiddleware, AgentState
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest

from effectgate import Gate, Misuse
from effectgate_adapters._steps import Steps, drive, drive_async
from effectgate_adapters.langgraph.admitting import Batch
from effectgate_adapters.langgraph.executing import Handler, execute
from effectgate_adapters.langgraph.invocation import invocation_of
from effectgate_adapters.langgraph.places import Place
from effectgate_adapters.langgraph.results import Result
from effectgate_adapters.langgraph.shapes import gated_tools_node
from effectgate_adapters.langgraph.turns import KEY_PREFIX, latest_turn


class GateMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Passes every tool call of a `create_agent` agent through `gate`.

    It comes last in the list of middleware, and the outermost graph has to be wrapped in `guard`.
    """

    def __init__(self, gate: Gate) -> None:
        if not isinstance(gate, Gate):
            raise Misuse(f"GateMiddleware takes a Gate, not {type(gate).__name__}.")
        self.gate = gate

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return drive(self._execute(request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await drive_async(self._execute(request, handler))

    def _execute(self, request: ToolCallRequest, handler: Handler) -> Steps[Result]:
        batch = self._batch(request.runtime.config, request.state)
        return execute(batch, batch.place.position, request, handler)

    def _batch(self, config: RunnableConfig, state: Mapping[str, Any]) -> Batch:
        invocation, place = invocation_of(config, self.gate, "GateMiddleware"), Place(config)
        tools = invocation.tools
        if place.is_nested:
            name = id(place.nodes.get("tools"))
            if name not in invocation.agents:  # the nodes are kept so that the id is not reused
                found = gated_tools_node(place.nodes, self.gate, GateMiddleware)
                invocation.agents[name] = found.tools_by_name if found else {}, place.nodes
            tools = invocation.agents[name][0]
        prefix = place.graph_prefix() if place.is_nested else KEY_PREFIX
        is_saved = not place.is_nested or place.loop.checkpointer is not None
        last, known = state["messages"][-1], invocation.last_turn
        if known is not None and known[0] is last and known[1] == prefix:  # from a sibling call
            turn = known[2]
        else:
            turn = latest_turn(state["messages"], invocation.conceal, prefix, is_saved=is_saved)
            invocation.last_turn = last, prefix, turn
        return Batch(invocation, place, turn, tools, state["messages"])
