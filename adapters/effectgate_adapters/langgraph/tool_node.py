"""gated_tool_node: a ToolNode whose calls are admitted as one group, and run one after another."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.runtime import Runtime

from effectgate import Gate, Misuse
from effectgate_adapters._steps import Step, Steps, drive, drive_async
from effectgate_adapters.langgraph.admitting import Batch
from effectgate_adapters.langgraph.executing import execute
from effectgate_adapters.langgraph.invocation import invocation_of
from effectgate_adapters.langgraph.places import Place
from effectgate_adapters.langgraph.turns import turn_of


def gated_tool_node(
    tools: Sequence[BaseTool | Callable[..., Any]], gate: Gate, **options: Any
) -> ToolNode:
    """In place of `ToolNode(tools, **options)`, in a graph that is wrapped in `guard`."""
    if not isinstance(gate, Gate):
        raise Misuse(f"gated_tool_node takes a Gate, not {type(gate).__name__}.")
    return _GatedToolNode(tools, gate, **options)


class _GatedToolNode(ToolNode):
    """The gate's own errors bypass `handle_tool_errors`: they are not for the model."""

    def __init__(self, tools: Sequence[Any], gate: Gate, **options: Any) -> None:
        super().__init__(tools, **options)
        self._gate = gate

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Any:
        return drive(self._run_turn(input, config, runtime))

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Any:
        return await drive_async(self._run_turn(input, config, runtime))

    def _run_turn(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Steps[Any]:
        invocation, place = invocation_of(config, self._gate, "gated_tool_node"), Place(config)
        calls, form = self._parse_input(input)
        turn = turn_of(calls, invocation.conceal, place.task_prefix())
        batch = Batch(invocation, place, turn, self.tools_by_name)
        outputs = []
        state = self._extract_state(input, config)
        for position, call in enumerate(calls):
            tool_runtime: Any = ToolRuntime(
                state=state, tool_call_id=call["id"], config=config, context=runtime.context,
                store=runtime.store, stream_writer=runtime.stream_writer,
                tools=list(self.tools_by_name.values()), execution_info=runtime.execution_info,
                server_info=runtime.server_info,
            )  # fmt: skip
            tool = self.tools_by_name.get(call["name"])
            request = ToolCallRequest(tool_call=call, tool=tool, state=state, runtime=tool_runtime)
            member = batch, position, form, request
            outputs.append((yield Step(partial(self._run, *member), partial(self._arun, *member))))
        return self._combine_tool_outputs(outputs, form)

    def _run(self, batch: Batch, position: int, form: Any, request: ToolCallRequest) -> Any:
        run = partial(self._execute_tool_sync, input_type=form, config=request.runtime.config)

        def gated(request: ToolCallRequest) -> Any:
            return drive(execute(batch, position, request, run))

        return self._wrap_tool_call(request, gated) if self._wrap_tool_call else gated(request)

    async def _arun(self, batch: Batch, position: int, form: Any, request: ToolCallRequest) -> Any:
        if self._wrap_tool_call and not self._awrap_tool_call:
            return await asyncio.to_thread(self._run, batch, position, form, request)
        run = partial(self._execute_tool_async, input_type=form, config=request.runtime.config)

        async def gated(request: ToolCallRequest) -> Any:
            return await drive_async(execute(batch, position, request, run))

        wrap = self._awrap_tool_call
        return await (wrap(request, gated) if wrap else gated(request))
