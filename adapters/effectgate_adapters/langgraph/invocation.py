"""What guard and the middleware share during one invocation of a graph."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from effectgate import Attempt, Gate, Misuse
from effectgate_adapters._steps import Step, Steps, ask

CONFIG_KEY = "__effectgate"  # LangGraph copies no key with this prefix into checkpoints or traces
NESTED = (
    "A gated agent cannot yet run inside another graph or as a tool. Invoke the graph that guard"
    " returned directly."
)


class ToolTasks:
    """How the tool tasks of the current step ended: True with an answer, False without."""

    def __init__(self) -> None:
        self._steps: dict[int, dict[int, Future[bool]]] = {}

    @staticmethod
    def position(config: RunnableConfig) -> int:
        return int(config["metadata"]["langgraph_path"][1])

    def ending(self, config: RunnableConfig, position: int) -> Future[bool]:
        step = config["metadata"]["langgraph_step"]
        for earlier in [each for each in tuple(self._steps) if each < step]:
            self._steps.pop(earlier, None)
        return self._steps.setdefault(step, {}).setdefault(position, Future())

    @contextmanager
    def running(self, config: RunnableConfig) -> Iterator[None]:
        ending, answered = self.ending(config, self.position(config)), False
        is_first_try = not (ending.running() or ending.done())  # a RetryPolicy enters again
        if is_first_try:
            ending.set_running_or_notify_cancel()
        try:
            yield
            answered = True
        finally:
            if is_first_try:
                ending.set_result(answered)

    def wait_for(self, config: RunnableConfig, position: int, patience: float) -> Steps[None]:
        """`patience` bounds the wait for a task to start. One that has, LangGraph waits for too."""
        ending = self.ending(config, position)
        while not ending.done():
            yield Step(partial(wait, [ending], patience), partial(_wait_async, ending, patience))
            if not ending.running():
                return


async def _wait_async(ending: Future[bool], seconds: float) -> None:
    await asyncio.wait([asyncio.wrap_future(ending)], timeout=seconds)


@dataclass(frozen=True)
class Invocation:
    gate: Gate
    attempt: Attempt
    tools: Mapping[str, BaseTool]
    can_pause: bool
    tasks: ToolTasks = field(default_factory=ToolTasks)
    admitted: set[str] = field(default_factory=set)  # groups

    @property
    def run(self) -> str:
        return self.attempt.run

    def withdraw(self, key: str) -> Steps[None]:
        """Looks first, since a withdrawal is journalled even when there is nothing to withdraw."""
        effect = yield from ask(self.gate.lookup, self.run, key)
        if effect is not None and effect.state in ("ready", "held", "approved"):
            yield from ask(self.gate.withdraw, self.run, key, by="langgraph")

    def fence(self) -> Steps[None]:
        # Never clean: time travel can later leave any result of this attempt off the lineage.
        return ask(self.gate.end_attempt, self.attempt, clean=False)


def invocation_of(config: RunnableConfig) -> Invocation:
    options = config.get("configurable", {})
    invocation = options.get(CONFIG_KEY)
    if not isinstance(invocation, Invocation):
        raise Misuse(
            "GateMiddleware needs guard, which fences the agent when it is cancelled:"
            " agent = guard(create_agent(...), gate)"
        )
    if "|" in options.get("checkpoint_ns", ""):
        raise Misuse(NESTED)
    return invocation
