"""Where a gate is kept, and the ways in which callers reach it."""

import asyncio
import itertools
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.harness import ALLOW
from benchmarks.sidecar import free_address, running, wait_for
from effectgate import Gate
from effectgate.sidecar.tokens import TokenStore

CALLERS = 8
FILLERS = 128
PATIENT = 600  # seconds: what is slow has to show as a figure, not as an error
# Takes `gate` or `gate.aio`, and yields each call that it makes, to be sent that call's result.
Job = Callable[[Any], Generator[Any, Any, object]]


def in_turn(gate: Gate, jobs: Sequence[Job]) -> None:
    for job in jobs:
        calls, result = job(gate), None
        with suppress(StopIteration):
            while True:
                result = calls.send(result)


def on_threads(gate: Gate, jobs: Sequence[Job]) -> None:
    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(lambda n: in_turn(gate, jobs[n::CALLERS]), range(min(CALLERS, len(jobs)))))


def as_tasks(gate: Gate, jobs: Sequence[Job], callers: int = CALLERS) -> None:
    async def caller(share: Sequence[Job]) -> None:
        for job in share:
            calls, result = job(gate.aio), None
            with suppress(StopIteration):
                while True:
                    result = await calls.send(result)

    async def everyone() -> None:
        await asyncio.gather(*(caller(jobs[n::callers]) for n in range(callers)))

    asyncio.run(everyone())


@dataclass
class Place:
    """A new, empty gate, and a folder for whatever else the work needs."""

    gate: Gate
    folder: Path
    url: str
    journal: str  # differs from `url` behind a sidecar
    token: str = ""

    def fill(self, jobs: Sequence[Job]) -> None:
        as_tasks(self.gate, jobs, FILLERS)

    def checkpoint(self) -> None:
        """Off the clock. The gate sheds its state when it next writes."""
        words = "checkpoint", "--gate", self.journal
        subprocess.run(effectgate(*words), check=True, stdout=subprocess.DEVNULL)
        self.gate.end_attempt(self.gate.open_attempt("after the checkpoint"))


def effectgate(*words: object) -> list[str]:
    return [sys.executable, "-m", "effectgate", *map(str, words)]


class Places(ExitStack):
    """Starts each server when it is first needed."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._serial = folder, itertools.count()

    @cached_property
    def _cluster(self) -> Any:
        sys.path.append(str(Path(__file__).parents[2] / "tests"))
        return self.enter_context(import_module("postgres.cluster").Cluster())

    @contextmanager
    def new(self, kind: str) -> Iterator[Place]:
        (folder := self._folder / str(next(self._serial))).mkdir()
        url = journal = self._cluster.database() if kind == "PostgreSQL" else f"{folder}/gate.db"
        with ExitStack() as stack:
            token = None
            if kind == "sidecar":
                with closing(TokenStore(journal)) as tokens:
                    token = tokens.create("bench", "admin")
                url = f"grpc://{(address := free_address())}"
                serve = effectgate("serve", "--gate", journal, "--listen", address)
                stack.enter_context(running(*serve))
                wait_for(address)
            gate = stack.enter_context(
                Gate(url, ALLOW, lease=PATIENT, token=token, deadline=PATIENT)
            )
            yield Place(gate, folder, url, journal, token=token or "")


INTERFACES: dict[str, Callable[[Gate, Sequence[Job]], None]] = {
    "sync": in_turn,
    "threads": on_threads,
    "asyncio": as_tasks,
    "sidecar": in_turn,
    "PostgreSQL": in_turn,
}
