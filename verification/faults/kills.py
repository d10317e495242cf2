"""SIGKILL for a process that has a SQLite gate open. Each process is a fork, and so is cheap."""

import itertools
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from effectgate import Gate
from verification.faults.diary import Broken, Diary, summary
from verification.faults.workload import POLICY, Workload

_STALL_SECONDS = 60
_ENTRY_BYTES = 45


def fork(work: Callable[[], object]) -> int:
    """The child exits without closing anything."""
    if pid := os.fork():
        return pid
    threading.excepthook = lambda failure: _fail()
    try:
        work()
    except BaseException:
        _fail()
    os._exit(0)


def _fail() -> None:
    traceback.print_exc()
    os._exit(1)


def expect_exit(pid: int, code: int, what: str) -> None:
    if (found := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) != code:
        raise Broken(f"{what} ended with status {found}")


def _work(path: Path, diary: Diary, first: int) -> None:
    # A short lease, so that what the dead left running falls into doubt during the campaign.
    gate = Gate(path, POLICY, lease=1, patience=0)
    workload, numbers = Workload(gate, gate, diary), itertools.count(first)

    def tell() -> None:
        for number in numbers:
            workload.tell(number)

    threading.Thread(target=tell).start()
    tell()


def _restart(path: Path, diary: Diary, start: int, *, closes: bool) -> None:
    gate = Gate(path, POLICY, patience=0)
    Workload(gate, gate, diary).check(start)
    if closes:
        gate.close()


def _await_size(diary: Diary, size: int, pid: int) -> None:
    deadline = time.monotonic() + _STALL_SECONDS
    while diary.size < size and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() > deadline:
            raise Broken("the workload makes no progress")
        time.sleep(0.0002)


def campaign(folder: Path, count: int, seed: int) -> str:
    path, diary, random = folder / "gate.db", Diary(folder / "diary"), Random(seed)
    first = early = 0
    for kill in range(count):
        start, pid = diary.size, fork(partial(_work, path, diary, first))
        try:
            if random.random() < 0.15:  # while it opens the gate
                time.sleep(random.uniform(0, 0.015))
            else:
                _await_size(diary, start + random.randint(1, 40 * _ENTRY_BYTES), pid)
                time.sleep(random.uniform(0, 0.002))
        finally:
            os.kill(pid, signal.SIGKILL)
        expect_exit(pid, -signal.SIGKILL, f"the workload before kill {kill}")
        events = diary.events(start)
        early += not events
        # The next process begins with the stories that this one was in the middle of.
        first = max([first, *(int(event.run.removeprefix("run")) - 1 for event in events)])
        for closes in False, random.random() < 0.3:
            restart = partial(_restart, path, diary, start, closes=closes)
            expect_exit(fork(restart), 0, f"a restart after kill {kill}")
    events = diary.events()
    with Gate(path, patience=0) as gate:
        Workload(gate, gate, diary).check()
        records, doubts = gate.verify().records, len(gate.doubts())
    return (
        f"{count:,} kills ({early} before any answer), {2 * count:,} restarts: {summary(events)};"
        f" {doubts} left in doubt; {records:,} records verify"
    )
