"""Takes asyncio callers' requests to the engine in batches, so that no loop waits on the disk."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from effectgate.engine.requests import Request

_Parcel = list[tuple[Sequence[Request], asyncio.Future[list[Any]]]]
_Chore = Callable[[], object]
_IDLE_SECONDS = 5.0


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
            parcel = self._gathering[loop] = []
            loop.call_soon(self._dispatch, loop)
        future: asyncio.Future[list[Any]] = asyncio.Future(loop=loop)
        parcel.append((requests, future))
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
            if parcels := [item for item in items if isinstance(item, list)]:
                self._carry(parcels)
            for chore in filter(callable, items):
                chore()

    def _carry(self, parcels: list[_Parcel]) -> None:
        requests = [request for parcel in parcels for some, _ in parcel for request in some]
        outcome: list[Any] | Exception
        try:
            outcome = self._execute(requests)
        except Exception as error:
            outcome = error
        start = 0
        for parcel in parcels:
            with suppress(RuntimeError):  # its loop has closed
                parcel[0][1].get_loop().call_soon_threadsafe(_deliver, parcel, outcome, start)
            if parcel is not parcels[-1]:
                start += sum(len(some) for some, _ in parcel)


def _deliver(parcel: _Parcel, outcome: list[Any] | Exception, start: int) -> None:
    for requests, future in parcel:
        end = start + len(requests)
        if future.cancelled():
            pass
        elif isinstance(outcome, list):
            future.set_result(outcome[start:end])
        else:
            future.set_exception(outcome)
        start = end
