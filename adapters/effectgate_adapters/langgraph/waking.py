"""Resumes paused threads whose holds were decided from outside."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from effectgate import Gate, HoldChange, Misuse
from effectgate_adapters._steps import Step, Steps, ask, drive, drive_async
from effectgate_adapters.langgraph.guarding import GuardedGraph
from effectgate_adapters.langgraph.pausing import hold_ids, is_ours

# A hold can be decided before its pause reaches the checkpoint, so its thread is looked at again.
_RECHECK_SECONDS = 0.25
_GIVE_UP_SECONDS = 600.0


class Woken(NamedTuple):
    thread_id: str
    output: Any


def _plain_config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


class Waker:
    """Watches a gate on behalf of one guarded graph.

    `config` gives a thread's config, or None for a thread that belongs to another graph. A new one
    starts from the gate's first hold, so it also finds what was decided while none was running.
    """

    def __init__(
        self,
        graph: Pregel[Any, Any, Any, Any],
        gate: Gate,
        *,
        config: Callable[[str], RunnableConfig | None] = _plain_config,
    ) -> None:
        if not isinstance(graph, GuardedGraph):
            raise Misuse("Waker takes the graph that guard returned.")
        self._graph: Pregel[Any, Any, Any, Any] = graph
        self._gate, self._config = gate, config
        self._cursor = 0
        self._threads: dict[str, float] = {}  # each with when to give up on it

    def wake(self, wait: float = 0, **options: Any) -> Woken | None:
        """Resume one thread by `invoke(None, config, **options)`. Waits `wait` seconds for one."""
        return drive(self._wake(wait, options))

    async def awake(self, wait: float = 0, **options: Any) -> Woken | None:
        return await drive_async(self._wake(wait, options))

    def _wake(self, wait: float, options: dict[str, Any]) -> Steps[Woken | None]:
        deadline, pause = time.monotonic() + wait, 0.0
        while True:
            while changes := (yield from ask(self._gate.watch, self._cursor, wait=pause)):
                for change in changes:
                    yield from self._note(change)
                pause = 0.0
            for thread in list(self._threads):
                config = self._config(thread)
                if config is None:
                    del self._threads[thread]
                elif (yield from self._is_ready(thread, config)):
                    del self._threads[thread]
                    return Woken(thread, (yield from self._resume(thread, config, options)))
            if (left := deadline - time.monotonic()) <= 0:
                return None
            pause = min(left, _RECHECK_SECONDS) if self._threads else left

    def _resume(self, thread: str, config: RunnableConfig, options: dict[str, Any]) -> Steps[Any]:
        try:
            return (
                yield Step(
                    partial(self._graph.invoke, None, config, **options),
                    partial(self._graph.ainvoke, None, config, **options),
                )
            )
        except Exception as error:
            error.add_note(f"While waking thread {thread!r}. This Waker will not try it again.")
            raise

    def _note(self, change: HoldChange) -> Steps[None]:
        if change.state != "pending":
            # The hold may be in a run that a tool opened under the thread's.
            run: str | None = change.run
            while run is not None and (status := (yield from ask(self._gate.lookup_run, run))):
                if not status.cancelled:
                    self._threads[run] = time.monotonic() + _GIVE_UP_SECONDS
                run = status.parent
        self._cursor = change.cursor

    def _is_ready(self, thread: str, config: RunnableConfig) -> Steps[bool]:
        """Forgets a thread that nothing but another decision can make ready."""
        graph = self._graph
        state = yield Step(partial(graph.get_state, config), partial(graph.aget_state, config))
        asks_gate = any(is_ours(each) and hold_ids(each) for each in state.interrupts)
        is_undecided = bool((yield from ask(self._gate.pending, thread)))
        if asks_gate and not is_undecided:
            return True
        may_yet_pause = state.next and not state.interrupts and not is_undecided
        if not may_yet_pause or time.monotonic() > self._threads[thread]:
            del self._threads[thread]
        return False
