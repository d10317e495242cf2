"""What the gate adds to a LangGraph agent's turn."""

import itertools
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.harness import ALLOW, Contender, Figure, Figures, refunds, take_turns, timed
from effectgate import Gate
from effectgate_adapters.langgraph import GateMiddleware, guard

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", DO_NOT_TRACK="1")
MANY_CALLS = 9
_threads = itertools.count()


def refund(order_id: str, amount: int, reason: str) -> str:
    """Refund an order."""
    return "refunded"


class Scripted(BaseChatModel):
    calls: int
    turns_left: int = 0

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: object, **_: object) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
        planned = refunds(self.calls if self.turns_left else 0)
        self.turns_left -= 1
        calls = [{"id": key, "name": tool, "args": args} for key, tool, args in planned]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def _turns(saver: SqliteSaver, gate: Gate | None, calls: int, history: int) -> Contender:
    model = Scripted(calls=calls)
    middleware = [] if gate is None else [GateMiddleware(gate)]
    agent: Any = create_agent(model, [refund], middleware=middleware, checkpointer=saver)
    agent = agent if gate is None else guard(agent, gate)

    def work(count: int) -> float:
        model.turns_left = count
        past = [(AIMessage if n % 2 else HumanMessage)(f"line {n}") for n in range(history + 1)]
        config = {"configurable": {"thread_id": str(next(_threads))}}
        return timed(lambda: agent.invoke({"messages": past}, config, durability="sync"))

    return work


@contextmanager
def _stores(folder: Path) -> Iterator[tuple[SqliteSaver, Gate]]:
    database = sqlite3.connect(folder / "graph.db", check_same_thread=False)
    with closing(database), Gate(folder / "gate.db", ALLOW) as gate:
        yield SqliteSaver(database), gate


def added_time(folder: Path) -> Figures:
    """A create_agent turn on SqliteSaver with sync durability, without the gate and with it"""
    with _stores(folder) as (saver, gate):

        def compare(rounds: int, calls: int, history: int) -> tuple[float, float]:
            plain, gated = take_turns(
                rounds, *((_turns(saver, each, calls, history), 5) for each in (None, gate))
            )
            return plain / 1000, (gated - plain) / 1000

        own, added = compare(61, 1, 20)
        own_many, added_many = compare(21, MANY_CALLS, 20)
        own_long, added_long = compare(15, 1, 2000)
    per_call = (added_many - added) / (MANY_CALLS - 1)
    yield Figure("LangGraph's own turn with one call, after 20 messages", own, "ms")
    yield Figure("its own time for each further call", (own_many - own) / (MANY_CALLS - 1), "ms")
    yield Figure("added for each call", per_call, "ms", at_most=1)
    yield Figure("added for each turn, apart from its calls", added - per_call, "ms", at_most=1.5)
    yield Figure("gated / plain, one call", 1 + added / own, "x")
    yield Figure(f"gated / plain, {MANY_CALLS} calls", 1 + added_many / own_many, "x")
    yield Figure("LangGraph's own turn after 2,000 messages", own_long, "ms")
    yield Figure("added to that turn", added_long, "ms", at_most=added)
    yield Figure("gated / plain, after 2,000 messages", 1 + added_long / own_long, "x")
