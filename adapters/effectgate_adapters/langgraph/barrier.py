"""The barrier between sibling branches.

A branch is a task that LangGraph runs beside others, at any depth. An effect waits here until no
branch is busy: each has ended, paused, or is waiting too. The waiters then go on, and learn
whether any branch paused. A waiter gives up its worker, so that queued branches get their turn.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from effectgate import Misuse, Refused
from effectgate_adapters._steps import Step, Steps
from effectgate_adapters.langgraph.places import Place
from effectgate_adapters.langgraph.threads import block_on, lending, runs_event_loop

# Nothing tells when a function has started its last @task, so its first waits this long for more.
_SPAWN_SECONDS = 0.02
_PATIENCES = 10  # a sibling may be a whole agent, which is slower than any one effect


class Rerun(GraphBubbleUp):
    """Blocking would stop the event loop, so the branch waits outside its node and starts again."""


@dataclass(eq=False)
class Branch:
    parent: "Branch | None"
    step: str  # the outermost graph's checkpoint
    event_loop: asyncio.AbstractEventLoop | None
    is_call: bool  # of a @task, whose caller goes on running
    is_nested: bool
    vacate: Callable[[], None] = lambda: None  # gives up its share of max_concurrency
    task: asyncio.Task[Any] | None = None
    is_ended: bool = False
    is_answered: bool = False
    has_pass: bool = False  # it waited before it was run again
    dependants: int = 0  # its live children and its waiters: while it has any, it is not busy
    followers: list["_Waiter"] = field(default_factory=list)


@dataclass(eq=False)
class _Waiter:
    branch: Branch | None
    step: str
    awaited: int = 0
    is_clear: bool = True
    is_waiting: bool = True
    woken: Future[None] = field(default_factory=Future)


current_branch: ContextVar[Branch | None] = ContextVar("effectgate_branch", default=None)


class Barrier:
    def __init__(self, patience: float) -> None:
        self.limit: int | None = None  # max_concurrency
        self._seconds = patience * _PATIENCES
        self._lock = threading.RLock()
        self._live = 0
        self._busy: set[Branch] = set()
        self._gathered: list[_Waiter] = []
        self._ready = deque[_Waiter]()
        self._waiters: set[_Waiter] = set()
        self._paused: dict[str, dict[str, Any]] = {}  # by step, what its @tasks asked
        self._spawning_until = 0.0
        self._failures: dict[int, tuple[str, set[Any]]] = {}
        self._is_closed = False
        self.sends: dict[Any, dict[int, Branch]] = {}  # by loop, then position

    def add(self, branch: Branch) -> None:
        with self._lock:
            self._live += 1
            self._busy.add(branch)
            self._depend(branch.parent, 1)

    def note_call(self, step: str, failed: set[Any], is_blocking: bool) -> None:
        """`failed` is where LangGraph lists the caller of a @task if it pauses."""
        with self._lock:
            self._failures[id(failed)] = step, failed
            if is_blocking:
                self._spawning_until = time.monotonic() + _SPAWN_SECONDS

    def end(self, branch: Branch, error: BaseException | None) -> None:
        with self._lock:
            if branch.is_ended:
                return
            branch.is_ended, branch.is_answered = True, error is None
            self._live -= 1
            self._busy.discard(branch)
            self._depend(branch.parent, -1)
            if isinstance(error, GraphInterrupt):
                questions = self._paused.setdefault(branch.step, {})
                if branch.is_call and not branch.is_nested:
                    questions.update((each.id, each) for each in error.args[0])
            for waiter in branch.followers:
                waiter.awaited -= 1
                if not waiter.awaited:
                    self._ready.append(waiter)
            self._advance()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for waiter in tuple(self._waiters):
                self._wake(waiter)

    def has_company(self, place: Place) -> bool:
        """Whether any other branch is running, or has paused."""
        own, branch = 0, current_branch.get()
        while branch is not None:
            if branch.is_call:
                return True
            own, branch = own + (not branch.is_ended), branch.parent
        return self._live > own or self.is_paused(place.step)

    def is_paused(self, step: str) -> bool:
        with self._lock:
            self._failures = {id: each for id, each in self._failures.items() if each[0] == step}
            failed = [future for _, each in self._failures.values() for future in tuple(each)]
        errors = (future.exception() for future in failed)
        return step in self._paused or any(isinstance(each, GraphInterrupt) for each in errors)

    def park(self, place: Place) -> NoReturn:
        """End a task with no result and no question of its own: a sibling has stopped the step.

        LangGraph shows what a @task asked only if its caller raises it, so that is passed on.
        """
        place.keep_answers()
        raise GraphInterrupt(tuple(self._paused.get(place.step, {}).values()))

    def gather(self, step: str) -> Steps[bool]:
        """Wait until no branch is busy. False if one has paused."""
        holder = _nearest_async(current_branch.get())
        if holder is not None and holder.has_pass:
            holder.has_pass = False
            return not self.is_paused(step)
        while True:
            waiter = _Waiter(current_branch.get(), step)
            yield from self._wait(waiter, partial(self._gathered.append, waiter))
            if (left := self._spawning_until - time.monotonic()) <= 0:
                return waiter.is_clear
            yield Step(partial(time.sleep, left), partial(asyncio.sleep, left))

    def wait_for_sends(self, place: Place, positions: Iterable[int]) -> Steps[bool]:
        """Wait for tasks of the same step to end. False if any has no answer."""
        sends = self.sends.get(place.loop, {})
        branches = [sends.get(position) for position in positions]
        waiter = _Waiter(current_branch.get(), place.step)

        def enlist() -> None:
            for branch in branches:
                if branch is not None and not branch.is_ended:
                    waiter.awaited += 1
                    branch.followers.append(waiter)
            if not waiter.awaited:
                self._ready.append(waiter)

        yield from self._wait(waiter, enlist, is_bounded=False)  # as LangGraph waits for them
        return all(branch is None or branch.is_answered for branch in branches)

    def _wait(
        self, waiter: _Waiter, enlist: Callable[[], None], *, is_bounded: bool = True
    ) -> Steps[None]:
        seconds = self._seconds if is_bounded else None

        def block() -> None:
            holder = _nearest_async(waiter.branch)
            if holder is not None and holder.event_loop and runs_event_loop(holder.event_loop):
                raise Rerun
            if self._join(waiter, enlist):
                block_on(waiter.woken, seconds)

        async def sleep() -> None:
            if self._join(waiter, enlist):
                with lending():
                    await asyncio.wait([asyncio.wrap_future(waiter.woken)], timeout=seconds)

        try:
            yield Step(block, sleep)
            is_late = waiter.is_waiting
        finally:
            with self._lock:
                self._wake(waiter)
        if self._is_closed:
            raise Refused("The call was not run: its invocation has ended.", "fenced")
        if is_late:
            raise Misuse(
                f"A call was not run: it waited {seconds:g} seconds to learn whether a sibling"
                " branch pauses. A branch must not wait for another's effect, or hold a lock around"
                " one. If the sibling is only slow, raise the Gate's patience."
            )

    def _join(self, waiter: _Waiter, enlist: Callable[[], None]) -> bool:
        """Whether there is anything to wait for."""
        with self._lock:
            if self._is_closed:
                return False
            self._waiters.add(waiter)
            self._depend(waiter.branch, 1)
            enlist()
            self._advance()
            branch = waiter.branch if waiter.is_waiting else None
            while branch is not None:
                branch.vacate()
                branch = branch.parent
            return waiter.is_waiting

    def _depend(self, branch: Branch | None, change: int) -> None:
        if branch is not None and not branch.is_ended:
            branch.dependants += change
            (self._busy.discard if branch.dependants else self._busy.add)(branch)

    def _wake(self, waiter: _Waiter) -> None:
        if waiter in self._waiters:
            self._waiters.remove(waiter)
            waiter.is_waiting = False
            self._depend(waiter.branch, -1)
            waiter.woken.set_result(None)

    def _advance(self) -> None:
        self._wake_ready()
        if not self._busy and self._gathered:
            is_clear = not self.is_paused(self._gathered[-1].step)
            for waiter in self._gathered:
                waiter.is_clear = is_clear
            self._ready.extend(self._gathered)
            self._gathered.clear()
            self._wake_ready()

    def _wake_ready(self) -> None:
        while self._ready and (self.limit is None or len(self._busy) < self.limit):
            self._wake(self._ready.popleft())


def is_abandoned() -> bool:
    """Whether this is a thread that outlives its branch. The fence may be a moment away yet."""
    branch = current_branch.get()
    while branch is not None:
        if branch.is_ended or (branch.task is not None and branch.task.cancelling()):
            return True
        branch = None if branch.is_call else branch.parent  # a @task may outlive its caller
    return False


def _nearest_async(branch: Branch | None) -> Branch | None:
    while branch is not None and branch.event_loop is None:
        branch = branch.parent
    return branch
