"""One tool call: from its place in the turn, through any hold, to its output."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from llama_index.core.tools import AsyncBaseTool, ToolMetadata, ToolOutput
from llama_index.core.workflow import Context
from workflows.runtime.types.results import WaitingForEvent

from effectgate import Misuse
from effectgate_adapters.kit import Body, Done, Member, Outcome, Told, ToolCall
from effectgate_adapters.kit.outcomes import not_run
from effectgate_adapters.kit.variables import setting
from effectgate_adapters.llama_index import tools
from effectgate_adapters.llama_index.invocations import Invocation

current_call: ContextVar[Call | None] = ContextVar("effectgate llama_index call", default=None)


@dataclass
class Call:
    invocation: Invocation
    ctx: Context
    member: Member | None  # None for a handoff or an ungated tool
    failure: Exception | None = None  # the gate's own, which LlamaIndex would turn into text

    def gated(self, tool: AsyncBaseTool) -> AsyncBaseTool:
        is_free = tools.is_handoff(tool) or tool.metadata.name in self.invocation.options.ungated
        return tool if is_free else cast(AsyncBaseTool, _GatedTool(tool, self))

    async def perform(self, tool: AsyncBaseTool, args: dict[str, Any]) -> ToolOutput:
        call, member = ToolCall(None, tool.metadata.get_name(), args), self.member
        if member is None or member.call.name != call.name:
            return tools.error_output(call, not_run(call.name, "the gate did not admit it."))
        if problem := tools.problem_with(tool, args):
            advice = f"{problem}. Correct the arguments and call it again."
            return tools.error_output(call, not_run(call.name, advice))
        await self.invocation.visit.aregister({call.name: tools.schema_of(tool)})
        while True:
            got: Body | Outcome = await member.aask(args)
            if isinstance(got, Body):
                run = partial(self._run, tool)
                got = await got.arun(run, tools.pack, in_thread=tools.runs_in_thread(tool))
            if isinstance(got, Done):
                return tools.output_of(call, got)
            if isinstance(got, Told):
                return tools.error_output(call, got.message)
            await self.invocation.wait_for(self.ctx, got.hold)

    async def _run(self, tool: AsyncBaseTool, body: Body) -> ToolOutput:
        try:
            with setting(current_call, None):  # what the tool looks up for itself is not this call
                output = await tool.acall(**{**body.args, **tools.injected(tool, self.ctx)})
        except Exception as error:
            call = ToolCall(None, body.permit.tool, body.args)
            output = tools.error_output(call, str(error), error)
        if output.is_error:
            body.error = output.exception or RuntimeError(output.content)
        return output


@AsyncBaseTool.register  # a real subclass would get a second tracing span for each call
class _GatedTool:
    """Innermost, so that it sees the arguments as an overridden `call_tool` has left them."""

    def __init__(self, tool: AsyncBaseTool, call: Call) -> None:
        self._tool, self._call = tool, call

    @property
    def metadata(self) -> ToolMetadata:
        return self._tool.metadata

    def call(self, /, *_: Any, **__: Any) -> ToolOutput:
        raise Misuse(f"A guarded agent has to await {self.metadata.name}. Use its `acall`.")

    async def acall(self, /, **args: Any) -> ToolOutput:
        try:
            return await self._call.perform(self._tool, args)
        except WaitingForEvent:
            raise
        except Exception as error:
            self._call.failure = error
            raise
