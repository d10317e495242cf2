"""Takes asyncio callers' requests to the engine in batches, so that no loop waits on the disk."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from queue import Empty, SimpleQueue
from typing import Any

from effectgate.engine.requests import Request

_Chore = Callable[[], object]
_IDLE_SECONDS = 5.0


class _Parcel:
    """What one loop's callers sent in one turn."""

    __slots__ = ("ends", "futures", "loop", "requests")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.requests: list[Request] = []
        self.futures: list[asyncio.Future[list[Any]]] = []
        self.ends: list[int] = []  # where each caller's requests end

    def deliver(self, outcome: list[Any] | Exception) -> None:
        start = 0
        for future, end in zip(self.futures, self.ends, strict=True):
            if future.cancelled():
                pass
            elif isinstance(outcome, list):
                future.set_result(outcome[start:end])
            else:
                future.set_exception(outcome)
            start = end


class Courier:
    def __init__(self, execute: Callable[[Sequence[Request]], list[Any]]) -> None:
        self._execute = execute
        self._gathering: dict[asyncio.AbstractEventLoop, _Parcel] = {}
        self._outbox: SimpleQueue[_Parcel | _Chore] = SimpleQueue()
        self._started = threading.Lock()

    def send(self, requests: Sequence[Request]) -> asyncio.Future[list[Any]]:
        """Everything sent in one turn of a loop travels together. No timer delays a lone caller."""
        loop = asyncio.get_running_loop()
        parcel = self._gathering.get(loop)
        if parcel is None:
            parcel = self._gathering[loop] = _Parcel(loop)
            loop.call_soon(self._dispatch, loop)
        future: asyncio.Future[list[Any]] = asyncio.Future(loop=loop)
        parcel.requests += requests
        parcel.futures.append(future)
        parcel.ends.append(len(parcel.requests))
        return future

    def afterwards(self, chore: _Chore) -> None:
        """Do this once everything that has left its loop has been carried.

        A cancelled caller's request has: its parcel's turn on the loop comes before its own.
        """
        self._post(chore)

    def wait(self) -> None:
        if self._started.locked():
            carried = threading.Event()
            self.afterwards(carried.set)
            carried.wait()

    def _dispatch(self, loop: asyncio.AbstractEventLoop) -> None:
        self._post(self._gathering.pop(loop))

    def _post(self, item: _Parcel | _Chore) -> None:
        self._outbox.put(item)
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._work, name="effectgate-courier", daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                first = self._outbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                self._started.release()
                # What came just before the release started no thread of its own.
                if self._outbox.empty() or not self._started.acquire(blocking=False):
                    return
                continue
            items = [first, *(self._outbox.get() for _ in range(self._outbox.qsize()))]
            if parcels := [item for item in items if isinstance(item, _Parcel)]:
                self._carry(parcels)
            for chore in filter(callable, items):
                chore()

    def _carry(self, parcels: list[_Parcel]) -> None:
        outcome: list[Any] | Exception
        try:
            outcome = self._execute([*chain.from_iterable(parcel.requests for parcel in parcels)])
        except Exception as error:
            outcome = error
        start = 0
        for parcel in parcels:
            end = start + len(parcel.requests)
            share = outcome[start:end] if isinstance(outcome, list) else outcome
            with suppress(RuntimeError):  # its loop has closed
                parcel.loop.call_soon_threadsafe(parcel.deliver, share)
            start = end
