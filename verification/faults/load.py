"""Clients that go on through faults, as an application that retries would."""

import asyncio
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

from effectgate import Gate, JournalDamaged, Unavailable
from verification.faults.diary import Broken, Diary
from verification.faults.workload import Workload

STALL_SECONDS = 60
_HASTY_SECONDS = 0.5
_TASKS = 4


class Load:
    """One client starts at each sidecar. The last of all gives up on a call early, and retries."""

    def __init__(self, urls: list[str], agent: str, approver: str, diary: Diary) -> None:
        self._stack, self._stop = ExitStack(), threading.Event()
        self._finished = Counter[int]()
        self.retries = 0
        lists = [",".join(urls[at:] + urls[:at]) for at in range(len(urls))]
        desk = self._open(lists[-1], approver, STALL_SECONDS)
        agents = [self._open(each, agent, 10) for each in lists]
        agents.append(self._open(lists[0], agent, _HASTY_SECONDS))
        workloads = [Workload(each, desk, diary) for each in agents]
        numbers, orders = itertools.count(), itertools.count()
        work = [partial(self._tell, each, numbers) for each in workloads]
        work += [partial(self._charge, each, orders) for each in (workloads[1], workloads[-1])]
        pool = self._stack.enter_context(ThreadPoolExecutor(len(work)))
        self._running = [pool.submit(each, caller) for caller, each in enumerate(work)]

    def _open(self, url: str, token: str, deadline: float) -> Gate:
        for _ in range(100):
            try:
                gate = Gate(url, token=token, deadline=deadline, patience=1)
            except Unavailable:
                continue
            self._stack.callback(self._close, gate)
            return gate
        raise Broken(f"no sidecar answers at {url}")

    @staticmethod
    def _close(gate: Gate) -> None:
        with suppress(Unavailable):  # the hasty one, on a busy machine
            gate.close()

    def _retrying(self, error: Unavailable) -> None:
        if isinstance(error, JournalDamaged):
            raise error
        self.retries += 1

    def _tell(self, workload: Workload, numbers: Iterator[int], caller: int) -> None:
        number = next(numbers)
        while not self._stop.is_set():
            try:
                workload.tell(number)
            except Unavailable as error:
                self._retrying(error)
            else:
                number = next(numbers)
                self._finished[caller] += 1

    def _charge(self, workload: Workload, numbers: Iterator[int], caller: int) -> None:
        async def task() -> None:
            number = next(numbers)
            while not self._stop.is_set():
                try:
                    await workload.charge_async(number)
                except Unavailable as error:
                    self._retrying(error)
                else:
                    number = next(numbers)
                    self._finished[caller] += 1

        async def main() -> None:
            await asyncio.gather(*(task() for _ in range(_TASKS)))

        asyncio.run(main())

    def await_progress(self) -> float:
        """Until each caller has finished two more stories. Returns the seconds."""
        before, callers = self._finished.copy(), range(len(self._running))
        return self.await_that(lambda: all(self._finished[n] > before[n] + 1 for n in callers))

    def await_that(self, is_so: Callable[[], bool]) -> float:
        start = time.monotonic()
        while not is_so():
            for each in self._running:
                if each.done():
                    each.result()
            if time.monotonic() > start + STALL_SECONDS:
                raise Broken(f"there was no progress for {STALL_SECONDS} seconds")
            time.sleep(0.005)
        return time.monotonic() - start

    def close(self) -> None:
        self._stop.set()
        with self._stack:
            for each in self._running:
                each.result()
