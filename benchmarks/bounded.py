"""A gate with ten million effects behind it, beside a new one."""

import asyncio
import os
import resource
import secrets
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import ALLOW, Contender, Figure, Figures, refunds, take_turns, timed
from effectgate import Gate

EFFECTS = int(os.environ.get("EFFECTS", "10000000"))
CALLERS, CALLS_PER_RUN = 128, 25
ROUND = CALLERS * CALLS_PER_RUN * 20
ROUNDS = 16  # about a million effects, so that every kind of merge falls inside them
_PROCESS = secrets.token_hex(4)


@cache
def _gate(path: Path) -> Gate:
    return Gate(path, ALLOW)


async def _calls(gate: Gate, run: str, count: int, *, business: bool) -> None:
    async with gate.run(run):
        attempt = gate.current_attempt()
        for key, tool, args in refunds(count):
            args["till"] = _PROCESS
            verdict = await gate.aio.submit(
                run, _PROCESS + key, tool, args, attempt=attempt, business=business
            )
            assert verdict.permit is not None, verdict
            await gate.aio.finish(verdict.permit, {"refunded": args["amount"]})


async def _short_runs(gate: Gate, count: int) -> None:
    for _ in range(count // CALLS_PER_RUN):
        await _calls(gate, secrets.token_hex(8), CALLS_PER_RUN, business=False)


async def _one_run(gate: Gate, count: int) -> None:
    await _calls(gate, "payments", count, business=True)


SHAPES = {"runs of 25 calls": _short_runs, "one run, business keys": _one_run}


def _work(path: Path, shape: str) -> float:
    async def everyone() -> None:
        await asyncio.gather(
            *(SHAPES[shape](_gate(path), ROUND // CALLERS) for _ in range(CALLERS))
        )

    return timed(lambda: asyncio.run(everyone()))


def _close(path: Path) -> float:
    """Returns the process's peak memory, in MB."""
    _gate(path).close()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def _repeated(work: Callable[[], object]) -> Contender:
    return lambda count: timed(lambda: [work() for _ in range(count)])


def _starting(paths: tuple[Path, Path]) -> Figures:
    def pending(path: Path) -> None:
        command = [sys.executable, "-m", "effectgate", "pending", "--gate", str(path)]
        subprocess.run(command, check=True, capture_output=True)

    def opening(path: Path) -> None:
        Gate(path).close()

    for what, work in ("opening", opening), ("`effectgate pending`", pending):
        full, empty = take_turns(9, *((_repeated(partial(work, path)), 1) for path in paths))
        yield Figure(f"{what}, empty", empty / 1000, "ms")
        yield Figure(f"{what}, full / empty", full / empty, "x", at_most=2)


def at_scale(folder: Path) -> Figures:
    """Ten million effects, from 128 asyncio callers that admit and finish, beside a new gate"""
    full, empty = folder / "full.db", folder / "empty.db"
    Gate(empty, ALLOW).close()
    with _process() as old:
        for _ in range(-(-EFFECTS // ROUND // len(SHAPES))):
            for shape in SHAPES:
                old.submit(_work, full, shape).result()
        for number, shape in enumerate(SHAPES):
            fresh, seconds = folder / f"new-{number}.db", [0.0, 0.0]
            with _process() as new:
                for _ in range(ROUNDS):
                    seconds[0] += old.submit(_work, full, shape).result()
                    seconds[1] += new.submit(_work, fresh, shape).result()
                new.submit(_close, fresh).result()
            yield Figure(f"{shape}: a new gate", ROUND * ROUNDS / seconds[1], "/s")
            yield Figure(f"{shape}: full / new", seconds[1] / seconds[0], "x", at_least=0.8)
        yield Figure("peak memory, all along", old.submit(_close, full).result(), "MB", at_most=300)
    yield from _starting((full, empty))
    effects = EFFECTS + len(SHAPES) * ROUNDS * ROUND
    yield Figure("disk for each effect", full.stat().st_size / effects, "bytes")
