"""Tells the barrier of each task that LangGraph starts beside others, in any graph under guard.

LangGraph hands such tasks to the function under SUBMIT_KEY. A task that is alone in its step runs
inline, as a part of the enclosing branch.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt

from effectgate import Misuse
from effectgate_adapters._steps import drive_async
from effectgate_adapters.langgraph import threads
from effectgate_adapters.langgraph.barrier import Barrier, Branch, Rerun, current_branch
from effectgate_adapters.langgraph.places import (
    CALL_KEY,
    COUNTERS,
    answers_of,
    loop_of,
    save_writes,
)

SUBMIT_KEY = "__pregel_runner_submit"
_MAX_RERUNS = 1000


def watching(barrier: Barrier) -> Callable[[], Callable[..., Any]]:
    """LangGraph expects a weak reference to the function."""
    submit = _Watcher(barrier).submit
    return lambda: submit


@dataclass
class _Graph:
    """One run of a graph. Its max_concurrency is kept here, so that a waiter can step aside."""

    slots: Any
    step: int | None = None
    planned: dict[str, Branch] = field(default_factory=dict)


class _Watcher:
    def __init__(self, barrier: Barrier) -> None:
        self._barrier = barrier
        self._graphs: dict[Any, _Graph] = {}
        self._lock = threading.Lock()

    def submit(self, run: Callable[..., Any], task: Any, *args: Any, **options: Any) -> Any:
        loop = loop_of(options["configurable"])
        event_loop = getattr(loop.submit.__self__, "loop", None)
        with self._lock:
            graph = self._graphs.get(loop) or self._take_over(loop, event_loop)
            branch = self._branch(graph, loop, task, event_loop)
        if branch.is_call:
            failed = options["configurable"][CALL_KEY].keywords["futures"]().failed
            is_blocking = event_loop is None or not _is_coroutine_node(loop)
            self._barrier.note_call(branch.step, failed, is_blocking)
        running = _Running(self._barrier, branch, graph.slots, loop, task)
        start = running.run if event_loop is None else running.arun
        future: Future[Any] = loop.submit(start, partial(run, task, *args), **options)
        future.add_done_callback(running.end_if_cancelled)
        return future

    def _take_over(self, loop: Any, event_loop: Any) -> _Graph:
        for ended in [each for each in self._graphs if each.status == "done"]:
            del self._graphs[ended]
            self._barrier.sends.pop(ended, None)
        slots: Any = None
        if limit := loop.config.get("max_concurrency"):
            self._barrier.limit = self._barrier.limit or limit
            slots = threading.Semaphore(limit) if event_loop is None else asyncio.Semaphore(limit)
            if event_loop is not None:
                loop.submit.__self__.semaphore = None
        return self._graphs.setdefault(loop, _Graph(slots))

    def _branch(self, graph: _Graph, loop: Any, task: Any, event_loop: Any) -> Branch:
        def add(is_call: bool) -> Branch:
            step = task.config["configurable"]["checkpoint_map"][""]
            branch = Branch(current_branch.get(), step, event_loop, is_call, loop.is_nested)
            self._barrier.add(branch)
            return branch

        is_call = task.path[-1] is True
        if graph.step != loop.step and not is_call:
            # All are counted before the first starts, which could otherwise think itself alone.
            tasks = [each for each in loop.tasks.values() if not each.writes]
            graph.planned = {each.id: add(False) for each in tasks}
            self._barrier.sends[loop] = {each.path[1]: graph.planned[each.id] for each in tasks}
        graph.step = loop.step
        return graph.planned.pop(task.id, None) or add(is_call)


def _is_coroutine_node(loop: Any) -> bool:
    """Such a node's tasks start only once it awaits."""
    return all(getattr(node.bound, "func", None) is None for node in loop.nodes.values())


class _Running:
    def __init__(self, barrier: Barrier, branch: Branch, slots: Any, loop: Any, task: Any) -> None:
        self._barrier, self._branch, self._slots = barrier, branch, slots
        self._loop, self._task = loop, task
        self._callers = threads.occupied()
        self._slot = threading.Lock()  # taken by whoever gives the slot back

    def run(self, run: Callable[..., Any], **options: Any) -> Any:
        self._start(self._callers)
        threads.callers.set(threads.occupied())
        # Its caller may be waiting for a @task while it has the only slot.
        if self._slots is not None and not self._branch.is_call:
            self._slots.acquire()
            self._branch.vacate = partial(self._vacate, self._slots.release)
        try:
            result = run(**options)
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return result

    async def arun(self, run: Callable[..., Any], **options: Any) -> Any:
        event_loop, self._branch.task = asyncio.get_running_loop(), asyncio.current_task()
        others = tuple(each for each in self._callers.event_loops if each is not event_loop)
        homes = (*self._callers.homes, event_loop)
        self._start(self._callers._replace(event_loops=others, homes=homes))
        try:
            if self._slots is not None:
                if self._branch.is_call and self._branch.parent is not None:
                    self._branch.parent.vacate()
                await self._slots.acquire()
                release = partial(event_loop.call_soon_threadsafe, self._slots.release)
                self._branch.vacate = partial(self._vacate, release)
            result = await self._rerunning(run, options)
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return result

    async def _rerunning(self, run: Callable[..., Any], options: dict[str, Any]) -> Any:
        for _ in range(_MAX_RERUNS):
            try:
                return await run(**options)
            except Rerun:
                await drive_async(self._barrier.gather(self._branch.step))
            self._branch.has_pass = True
            pad = self._task.config["configurable"]["__pregel_scratchpad"]
            pad = replace(pad, **{name: type(pad.call_counter)() for name in COUNTERS})
            afresh = {"__pregel_scratchpad": pad, "__pregel_resuming": True}
            options = {**options, "configurable": {**options["configurable"], **afresh}}
        raise Misuse(
            f"{self._task.name} was started {_MAX_RERUNS} times, because a gated `def` cannot wait"
            " on the event loop. Make it an `async def`, or call it with asyncio.to_thread."
        )

    def end_if_cancelled(self, future: Future[Any]) -> None:
        if future.cancelled():
            self._barrier.end(self._branch, asyncio.CancelledError())

    def _start(self, callers: threads.Occupied) -> None:
        current_branch.set(self._branch)  # LangGraph gives each task a context of its own
        threads.callers.set(callers)

    def _vacate(self, release: Callable[[], object]) -> None:
        if self._slot.acquire(blocking=False):
            release()

    def _end(self, error: BaseException | None) -> None:
        try:
            if isinstance(error, GraphInterrupt) and not error.args[0]:
                self._forget_question()
        finally:
            self._barrier.end(self._branch, error)
            self._branch.vacate()

    def _forget_question(self) -> None:
        """A parked task's checkpoint would go on showing what it asked the last time."""
        asked = self._task.id, "__interrupt__"
        if any(write[:2] == asked for write in self._loop.checkpoint_pending_writes):
            save_writes(self._loop, self._task.id, [(asked[1], ()), *answers_of(self._task)])
