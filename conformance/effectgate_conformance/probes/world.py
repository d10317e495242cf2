"""The outside world of one probe: a log, and the means to make a race come out one way."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from effectgate_conformance.probes.wiring import Effect

P = ParamSpec("P")
T = TypeVar("T")
# No event says that something will never happen, so a fault is given this long to show itself.
WINDOW_SECONDS = 1.0
_POLL_SECONDS = 0.002


class World:
    """The log has the effects that landed, and in brackets what the caller did."""

    def __init__(self) -> None:
        self.log: list[str] = []
        self._changed = threading.Condition()

    def record(self, entry: str) -> None:
        with self._changed:
            self.log.append(entry)
            self._changed.notify_all()

    def wait_for(self, entry: str, times: int = 1, seconds: float = WINDOW_SECONDS) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.log.count(entry) >= times, seconds)

    async def reach(self, entry: str, work: asyncio.Future[T]) -> None:
        """Return once `entry` is in the log, or `work` has ended without it."""
        while entry not in self.log and not work.done():
            await asyncio.wait([work], timeout=_POLL_SECONDS)

    def effect(
        self, name: str, *, before: Effect | None = None, after: Effect | None = None
    ) -> Effect:
        """A function that lands `name`. `before` and `after` make it slow."""

        def land() -> None:
            if before is not None:
                before()
            self.record(name)
            if after is not None:
                after()

        land.__name__ = land.__qualname__ = name
        return land


class Workers(ThreadPoolExecutor):
    """The event loop's threads, watched so that a log is judged only when nothing can add to it."""

    def __init__(self) -> None:
        super().__init__(max_workers=16)
        self._jobs: list[Callable[[], bool]] = []

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        job = super().submit(fn, *args, **kwargs)
        self._jobs.append(job.done)
        return job

    async def settle(self) -> None:
        """Wait for the tasks and threads that a framework has left behind."""
        while len(asyncio.all_tasks()) > 1 or not all(is_done() for is_done in self._jobs):
            await asyncio.sleep(_POLL_SECONDS)
