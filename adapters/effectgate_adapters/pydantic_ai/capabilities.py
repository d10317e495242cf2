"""The hooks: one capability outside all others, and one inside them, next to the tools."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    ApprovalRequired,
    CallToolsNode,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
    WrapRunHandler,
    WrapToolExecuteHandler,
    WrapToolValidateHandler,
)
from pydantic_ai.messages import (
    AgentStreamEvent,
    DeferredToolResultsEvent,
    FunctionToolCallEvent,
    ModelResponse,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from effectgate import Held
from effectgate_adapters.kit import Body
from effectgate_adapters.kit.variables import setting
from effectgate_adapters.pydantic_ai.arguments import Args
from effectgate_adapters.pydantic_ai.history import unwrapped
from effectgate_adapters.pydantic_ai.invocation import Invocation
from effectgate_adapters.pydantic_ai.outputs import OutputFunctions, check_approved, name_of
from effectgate_adapters.pydantic_ai.ungatable import refuse_in_request

Context = RunContext[Any]
_output_body: ContextVar[Body | None] = ContextVar("effectgate output function", default=None)


class Outer(AbstractCapability[Any]):
    """Sees how the run and each call end, whichever hook ends them."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._shown: dict[str, Args] = {}  # what a handler was told of each deferred call

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_run(self, ctx: Context, *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        invocation = self._invocation
        invocation.begin(ctx)
        try:
            result = await handler()
            if invocation.round and not isinstance(result.output, DeferredToolRequests):
                await invocation.round.end()
            return result
        finally:
            await invocation.visit.aclose()

    async def before_node_run(self, ctx: Context, *, node: Any) -> Any:
        if isinstance(node, CallToolsNode) and node.tool_call_results:
            self._invocation.answers = node.tool_call_results, node.tool_call_metadata or {}
        return node

    async def wrap_tool_validate(
        self,
        ctx: Context,
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | Args,
        handler: WrapToolValidateHandler,
    ) -> Args:
        round = await self._invocation.current_round(ctx)
        if (seat := round.seat_of(call.tool_call_id, call.tool_name)) is None:
            return await handler(args)
        try:
            validated = await handler(args)
        except Exception as error:
            # The framework wraps a validator's request for approval in an error of its own.
            if isinstance(getattr(error, "deferral", error), ApprovalRequired):
                seat.needs_consent = True
                round.defer(seat)
            else:
                await seat.member.askip()
            raise
        if round.is_group:
            round.propose(seat, validated)
        return validated

    async def wrap_tool_execute(
        self,
        ctx: Context,
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Args,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        round = await self._invocation.current_round(ctx)
        seat = round.seat_of(call.tool_call_id, unwrapped(call).tool_name)
        try:
            return await handler(args)
        except ApprovalRequired:
            if seat is not None and seat.member.paused is None:
                round.defer(seat)
            seat = None
            raise
        except asyncio.CancelledError:
            seat = None  # a later invocation may take it up
            raise
        finally:
            if self._invocation.fault is not None:
                raise self._invocation.fault
            if seat is not None and seat.member.is_open:
                await seat.member.askip()

    @property
    def has_on_event(self) -> bool:
        return False  # True would stream every model request, and these events need no stream

    def listens_to(self, event: AgentStreamEvent) -> bool:
        is_invalid = isinstance(event, FunctionToolCallEvent) and event.args_valid is False
        return is_invalid or isinstance(event, DeferredToolResultsEvent)

    async def on_event(self, ctx: Context, *, event: AgentStreamEvent) -> None:
        if isinstance(event, FunctionToolCallEvent):
            # No hook sees a call to a tool that is hidden, or not loaded yet.
            self._invocation.invalid.append(event.part.tool_call_id)
        elif isinstance(event, DeferredToolResultsEvent) and (round := self._invocation.round):
            # A handler has answered within the run.
            await round.answer(event.results.to_tool_call_results(), self._shown, ctx)

    async def handle_deferred_tool_calls(
        self, ctx: Context, *, requests: DeferredToolRequests
    ) -> None:
        self._shown = requests.metadata


class Inner(AbstractCapability[Any]):
    """Sees what the model is sent, and what a tool is called with."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._outputs = invocation, OutputFunctions(invocation)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self._invocation)

    async def wrap_model_request(
        self,
        ctx: Context,
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        await self._invocation.before_model(ctx)
        return await handler(request_context)

    async def prepare_model_request(
        self, ctx: Context, request_context: ModelRequestContext
    ) -> ModelRequestContext:
        refuse_in_request(request_context, self._invocation.options.ungated)
        return request_context

    async def wrap_tool_execute(
        self,
        ctx: Context,
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Args,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        invocation, name = self._invocation, call.tool_name
        round = await invocation.current_round(ctx)
        if name not in invocation.listed and (tool := invocation.gated_tools(ctx).get(name)):
            # Another capability's wrapper adds it, so the gated toolset never sees it.
            return await invocation.call(name, tool, args, ctx, lambda args, _: handler(args))
        if round.seat_of(call.tool_call_id, name) is None:
            return await handler(args)
        with round.in_hooks(call):
            return await handler(args)

    async def handle_deferred_tool_calls(
        self, ctx: Context, *, requests: DeferredToolRequests
    ) -> None:
        """An agent in a tool pauses that tool, which would take the requests for a result."""
        round = self._invocation.round
        if round is not None and round.visit.parent is not None and (pause := round.pause):
            raise Held(pause.message, pause.hold)

    async def wrap_output_process(
        self,
        ctx: Context,
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        async def call(body: Body | None) -> Any:
            with setting(_output_body, body):
                return await handler(output)

        ungated = self._invocation.options.ungated
        if not output_context.has_function or name_of(output_context) in ungated:
            return await call(None)
        if ctx.partial_output:
            raise ModelRetry("The output is not complete yet.")  # a stream goes on to its next part
        return await self._outputs.process(output_context, output, call)

    async def before_output_process(
        self, ctx: Context, *, output_context: OutputContext, output: Any
    ) -> Any:
        if (body := _output_body.get()) is not None:
            check_approved(body, output_context, output)
        return output

    async def on_output_process_error(
        self, ctx: Context, *, output_context: OutputContext, output: Any, error: Exception
    ) -> Any:
        if (body := _output_body.get()) is not None:
            body.error = error  # before another hook turns it into a result
        raise error


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    """Inside every hook, so that none changes a released call or hides its exception."""

    invocation: Invocation

    async def get_tools(self, ctx: Context) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.invocation.listed = tools
        # The framework would defer such a call unseen, and run its siblings meanwhile.
        return {
            name: replace(tool, tool_def=replace(tool.tool_def, kind="function"))
            if tool.tool_def.kind == "unapproved" and name not in self.invocation.options.ungated
            else tool
            for name, tool in tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: Args, ctx: Context, tool: ToolsetTool[Any]
    ) -> Any:
        async def execute(args: Args, tool: ToolsetTool[Any]) -> Any:
            return await self.wrapped.call_tool(name, args, ctx, tool)

        if not self.invocation.is_gated(name, tool):
            return await execute(tool_args, tool)
        return await self.invocation.call(name, tool, tool_args, ctx, execute)
