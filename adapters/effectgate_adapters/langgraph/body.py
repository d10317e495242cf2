"""A tool's body under a permit, with its outcome recorded by the thread that ran it."""

import threading
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langgraph.errors import GraphInterrupt

from effectgate import Permit, Refused, ResultNotStored
from effectgate_adapters._steps import Step, Steps, ask, drive, drive_async
from effectgate_adapters.langgraph import results
from effectgate_adapters.langgraph.invocation import Invocation


class Body:
    """Stands in for the tool in ToolNode, which calls only `invoke` or `ainvoke`."""

    def __init__(self, invocation: Invocation, permit: Permit, tool: BaseTool) -> None:
        self.error: BaseException | None = None  # even if LangChain made a message of it
        self._invocation, self._permit, self._tool = invocation, permit, tool
        self._claim = threading.Lock()

    def invoke(self, call: ToolCall, config: RunnableConfig) -> results.Result:
        return drive(self._perform(call, config))

    async def ainvoke(self, call: ToolCall, config: RunnableConfig) -> results.Result:
        if _is_async(self._tool):
            return await drive_async(self._perform(call, config))
        # A thread outlives a cancellation, and its late result has to reach the journal.
        return await run_in_executor(config, self.invoke, call, config)

    def close(self) -> Steps[None]:
        """Hand the permit back if the body has not started. It then never will."""
        if self._claim.acquire(blocking=False):
            yield from ask(self._invocation.gate.pause, self._permit)

    def _perform(self, call: ToolCall, config: RunnableConfig) -> Steps[results.Result]:
        gate, permit, tool = self._invocation.gate, self._permit, self._tool
        if tool.handle_tool_error:
            tool = tool.model_copy(update={"handle_tool_error": self._handle_tool_error})
        if not self._claim.acquire(blocking=False):
            raise Refused(f"{permit.tool} was not run: its task was cancelled.", "fenced")
        try:
            with gate.within(self._invocation.attempt, permit):
                result: results.Result = yield Step(
                    partial(tool.invoke, call, config), partial(tool.ainvoke, call, config)
                )
        except GraphInterrupt:
            yield from ask(gate.pause, permit)
            raise
        except BaseException as error:
            self.error = error
            yield from ask(gate.fail, permit, error)
            raise
        if self.error is not None:
            yield from ask(gate.fail, permit, self.error)
        else:
            stored = None if permit.kind == "read" else results.pack(result, call)
            with suppress(ResultNotStored):  # this caller has the result; a replay says so
                yield from ask(gate.finish, permit, stored)
        return result

    def _handle_tool_error(self, error: ToolException) -> Any:
        """A ToolException that wraps a timeout is a doubt, however the tool words it."""
        self.error, handling = error, self._tool.handle_tool_error
        if callable(handling):
            return handling(error)
        return handling if isinstance(handling, str) else str(error) or "Tool execution error"


def _is_async(tool: BaseTool) -> bool:
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is not None
    return type(tool)._arun is not BaseTool._arun
