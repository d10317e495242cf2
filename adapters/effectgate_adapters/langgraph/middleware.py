"""The gate's two hooks in an agent."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import AgentMiddleware, AgentState, PrivateStateAttr
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from effectgate import Gate, Misuse
from effectgate_adapters._steps import drive, drive_async
from effectgate_adapters.langgraph import admitting
from effectgate_adapters.langgraph.executing import execute
from effectgate_adapters.langgraph.invocation import invocation_of
from effectgate_adapters.langgraph.lineage import Seen


class GatedState(AgentState[Any]):
    effectgate_seen: NotRequired[Annotated[Seen, PrivateStateAttr]]


class GateMiddleware(AgentMiddleware[GatedState, Any, Any]):
    """Passes every tool call of a `create_agent` agent through `gate`.

    It comes last in the list of middleware, and the agent has to be wrapped in `guard`.
    """

    state_schema = GatedState

    def __init__(self, gate: Gate) -> None:
        if not isinstance(gate, Gate):
            raise Misuse(f"GateMiddleware takes a Gate, not {type(gate).__name__}.")
        self.gate = gate

    def after_model(self, state: GatedState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return drive(admitting.after_model(invocation_of(get_config()), state))

    async def aafter_model(self, state: GatedState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await drive_async(admitting.after_model(invocation_of(get_config()), state))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return drive(execute(request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await drive_async(execute(request, handler))
