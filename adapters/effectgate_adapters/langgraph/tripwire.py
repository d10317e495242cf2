"""Stops a LangChain tool that starts without a permit, anywhere under guard."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from effectgate_adapters.kit.variables import setting
from effectgate_adapters.langgraph.invocation import Invocation

_permitted: ContextVar[list[str]] = ContextVar("effectgate_permitted")


def permitting(tool: str) -> AbstractContextManager[None]:
    """For one start of the tool, and none of those that its body starts."""
    return setting(_permitted, [tool])


class Tripwire(BaseCallbackHandler):
    raise_error = run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def __init__(self, invocation: Invocation, ungated: frozenset[str]) -> None:
        self._invocation, self._ungated = invocation, ungated

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        name, permitted = serialized["name"], _permitted.get([])
        if name in permitted:
            permitted.clear()
        elif name not in self._ungated:
            self._invocation.abort(
                f"{name} was not run: it did not pass the gate. Put it in gated_tool_node(tools,"
                " gate) or in an agent with GateMiddleware(gate). If it has no effects but those of"
                f" @gate.effect functions, exempt it: guard(graph, gate, ungated=[{name!r}])."
            )
