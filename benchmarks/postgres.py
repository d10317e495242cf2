"""Whole gated calls on PostgreSQL, beside DBOS steps on the same server."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import islice, repeat
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from uuid import uuid4

from dbos import DBOS

from benchmarks.harness import (
    ALLOW,
    Contender,
    Figure,
    Figures,
    gated_calls,
    refund,
    refunds,
    take_turns,
    timed,
)
from benchmarks.whole_call import dbos_steps
from effectgate import Gate
from effectgate.journal.postgres_wire import Wire

CALLERS = 128


async def refund_async(order_id: object, amount: object, reason: object) -> dict[str, object]:
    return refund(order_id, amount, reason)


dbos_async_step = DBOS.step()(refund_async)


@DBOS.workflow()
async def dbos_async_steps(count: int) -> None:
    for _, _, args in refunds(count):
        await dbos_async_step(**args)


@contextmanager
def _server() -> Iterator[Any]:
    """The tests' private cluster. It syncs each commit, in the folder for temporary files."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    with import_module("postgres.cluster").Cluster(shared_buffers="256MB") as cluster:
        yield cluster


@contextmanager
def _dbos_on(url: str, pool: int) -> Iterator[None]:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "sys_db_pool_size": pool,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def _in_threads(pool: ThreadPoolExecutor, caller: Callable[[int], object]) -> Contender:
    return lambda count: timed(lambda: list(pool.map(caller, [count // CALLERS] * CALLERS)))


def _in_tasks(runner: asyncio.Runner, caller: Callable[[int], Any]) -> Contender:
    async def together(count: int) -> None:
        await asyncio.gather(*(caller(count // CALLERS) for _ in range(CALLERS)))

    return lambda count: timed(lambda: runner.run(together(count)))


def _gated_threads(gate: Gate, pool: ThreadPoolExecutor) -> Contender:
    calls = gated_calls(gate)

    def caller(count: int) -> None:
        with gate.run(uuid4().hex):
            calls(count)

    return _in_threads(pool, caller)


def _gated_tasks(gate: Gate, runner: asyncio.Runner) -> Contender:
    gated = gate.effect(refund_async)

    async def caller(count: int) -> None:
        async with gate.run(uuid4().hex):
            for _, _, args in refunds(count):
                await gated(**args)

    return _in_tasks(runner, caller)


@contextmanager
def _bare_inserts(url: str) -> Iterator[Contender]:
    """Prepared, each committed and synced by itself, over the connection that a gate uses."""
    numbers = iter(range(sys.maxsize))
    with closing(Wire(url)) as wire:
        wire.run([("create table rows (number bigint primary key, data bytea not null)",)])

        def insert(count: int) -> None:
            for number in islice(numbers, count):
                wire.run([("insert into rows values ($1, $2)", number, bytes(200))])

        yield lambda count: timed(lambda: insert(count))


def lone(folder: Path) -> Figures:
    """A whole gated call on PostgreSQL, beside a DBOS step on the same server"""
    with (
        _server() as cluster,
        Gate(cluster.database(), ALLOW) as gate,
        gate.run("run"),
        _dbos_on(cluster.database(), pool=20),
        _bare_inserts(cluster.database()) as inserts,
    ):
        contenders = (gated_calls(gate), 500), (dbos_steps, 200), (inserts, 500)
        ours, theirs, floor = take_turns(11, *contenders)
    yield Figure("one bare insert, committed", floor, "µs")
    yield Figure("@gate.effect call (two commits)", ours, "µs")
    yield Figure("DBOS step", theirs, "µs")
    yield Figure("DBOS step / gated call", theirs / ours, "x", at_least=2)
    yield Figure("DBOS step / two bare inserts", theirs / (2 * floor), "x")


def concurrent(folder: Path) -> Figures:
    """128 callers on PostgreSQL, each with a run or a workflow of its own"""
    with (
        _server() as cluster,
        Gate(cluster.database(), ALLOW) as gate,
        _dbos_on(cluster.database(), pool=CALLERS + 8),
        ThreadPoolExecutor(CALLERS) as pool,
        asyncio.Runner() as runner,
    ):
        times = take_turns(
            3,
            (_gated_threads(gate, pool), CALLERS * 25),
            (_gated_tasks(gate, runner), CALLERS * 25),
            (_in_threads(pool, dbos_steps), CALLERS * 25),
            (_in_tasks(runner, dbos_async_steps), CALLERS * 25),
        )
    names = "gated calls, threads", "gated calls, tasks", "DBOS steps, threads", "DBOS steps, tasks"
    for name, microseconds in zip(names, times, strict=True):
        yield Figure(name, 1e6 / microseconds, "/s")
    yield Figure("the better of each", min(times[2:]) / min(times[:2]), "x", at_least=10)


def _load(url: str, namespace: str, count: int) -> None:
    with Gate(url, ALLOW, namespace=namespace) as gate, asyncio.Runner() as runner:
        _gated_tasks(gate, runner)(count)


def namespaces(folder: Path) -> Figures:
    """Processes of 128 tasks each on one PostgreSQL, opening the gate included"""
    with _server() as cluster, ProcessPoolExecutor(4, get_context("spawn")) as pool:
        url = cluster.database()

        def processes(names: str) -> tuple[Contender, int]:
            def work(count: int) -> float:
                fresh = uuid4().hex
                shares = repeat(url), [fresh + name for name in names], repeat(count // len(names))
                return timed(lambda: list(pool.map(_load, *shares)))

            return work, CALLERS * 100 * len(names)

        layouts = {
            "1 process": "a",
            "2 processes in one namespace": "aa",
            "2 processes, a namespace each": "ab",
            "4 processes, a namespace each": "abcd",
        }
        times = take_turns(3, *map(processes, layouts.values()))
    for name, microseconds in zip(layouts, times, strict=True):
        yield Figure(name, 1e6 / microseconds, "/s")
