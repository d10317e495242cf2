"""What one admission costs: alone, among many callers, and in batches."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.harness import (
    ALLOW,
    APPEND,
    Contender,
    Figure,
    Figures,
    bare_log,
    refunds,
    take_turns,
    timed,
)
from effectgate import Gate, Verdict

BATCH = 1000


def check_released(verdict: Verdict) -> None:
    if verdict.kind != "released":
        raise AssertionError(verdict)


def submit_alone(gate: Gate, count: int) -> float:
    calls = refunds(count)

    def work() -> None:
        for call in calls:
            check_released(gate.submit("run", *call))

    return timed(work)


def submit_from_tasks(gate: Gate, callers: int, count: int) -> float:
    shares = [refunds(count // callers) for _ in range(callers)]

    async def caller(share: int) -> None:
        for call in shares[share]:
            check_released(await gate.aio.submit("run", *call))

    async def everyone() -> None:
        await asyncio.gather(*map(caller, range(callers)))

    return timed(lambda: asyncio.run(everyone()))


def submit_from_threads(gate: Gate, callers: int, count: int) -> float:
    with ThreadPoolExecutor(callers) as pool:
        return timed(
            lambda: list(pool.map(partial(submit_alone, gate), [count // callers] * callers))
        )


def submit_in_batches(gate: Gate, count: int) -> float:
    batches = [refunds(BATCH) for _ in range(count // BATCH)]

    def work() -> None:
        for batch in batches:
            check_released(gate.submit_many("run", batch)[-1])

    return timed(work)


@contextmanager
def bare_commits(folder: Path) -> Iterator[Contender]:
    with closing(bare_log(folder / "bare.db")) as bare:

        def commit(count: int) -> float:
            lines = [(repr(call),) for call in refunds(count)]
            return timed(lambda: [bare.execute(APPEND, x) for x in lines])

        yield commit


def lone(folder: Path) -> Figures:
    """A lone caller's admission, beside a bare SQLite commit"""
    with bare_commits(folder) as commit, Gate(folder / "gate.db", ALLOW) as gate:
        floor, ours = take_turns(15, (commit, 1000), (partial(submit_alone, gate), 1000))
    yield Figure("bare commit of one row (WAL, synchronous=FULL)", floor, "µs")
    yield Figure("gate.submit", ours, "µs")
    yield Figure("admission / bare commit", ours / floor, "x", at_most=1.4)


def concurrent(folder: Path) -> Figures:
    """Many callers sharing commits"""
    with Gate(folder / "gate.db", ALLOW) as gate:
        alone, one_task, tasks, threads = take_turns(
            9,
            (partial(submit_alone, gate), 1000),
            (partial(submit_from_tasks, gate, 1), 1000),
            (partial(submit_from_tasks, gate, 128), 128 * 200),
            (partial(submit_from_threads, gate, 32), 32 * 200),
        )
    yield Figure("one sync caller", 1e6 / alone, "/s")
    yield Figure("one asyncio caller", 1e6 / one_task, "/s")
    yield Figure("32 threads", 1e6 / threads, "/s")
    yield Figure("128 asyncio callers", 1e6 / tasks, "/s")
    yield Figure("128 asyncio callers / one asyncio caller", one_task / tasks, "x", at_least=15)
    yield Figure("128 asyncio callers / one sync caller", alone / tasks, "x")


def batch(folder: Path) -> Figures:
    """Batch admission (submit_many, 1,000 calls a batch) on the two paths"""
    with mock.patch.dict(os.environ, EFFECTGATE_NATIVE="0"):
        python_gate = Gate(folder / "python.db", ALLOW)
    with python_gate, Gate(folder / "c.db", ALLOW) as c_gate:
        in_c, in_python = take_turns(
            9, *((partial(submit_in_batches, gate), 20 * BATCH) for gate in (c_gate, python_gate))
        )
    yield Figure("C path", 1e6 / in_c, "/s")
    yield Figure("Python path", 1e6 / in_python, "/s")
    yield Figure("C path / Python path", in_python / in_c, "x", at_least=2)
    for name, flag, limit in (("C", "1", 200), ("Python", "0", None)):
        command = [sys.executable, "-m", "benchmarks.footprint", f"{folder}/memory-{flag}.db"]
        size = float(
            subprocess.check_output(command, env={**os.environ, "EFFECTGATE_NATIVE": flag})
        )
        yield Figure(f"memory per effect, {name} path", size, "bytes", at_most=limit)
