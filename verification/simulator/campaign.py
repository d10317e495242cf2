"""Runs many seeds, on several cores if asked."""

import gc
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from verification.simulator.patching import patched
from verification.simulator.planted import Bug
from verification.simulator.simulation import Result, simulate

_SEEDS_PER_TASK = 250


@dataclass
class Tally:
    seeds: int = 0
    requests: int = 0
    cpu_seconds: float = 0
    reached: Counter[str] = field(default_factory=Counter)  # by how many seeds
    failures: list[str] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.seeds += other.seeds
        self.requests += other.requests
        self.cpu_seconds += other.cpu_seconds
        self.reached += other.reached
        self.failures += other.failures


def failure_of(result: Result) -> str | None:
    cause = result.broken or (result.error and result.error.splitlines()[-1])
    return f"seed {result.seed}: {cause}" if cause else None


def _tally(seeds: range, steps: int) -> Tally:
    # Each seed leaves cycles behind, and collecting them less often saves a sixth of the time.
    gc.set_threshold(50_000)
    tally, start = Tally(len(seeds)), time.process_time()
    for seed in seeds:
        result = simulate(seed, steps)
        tally.requests += result.requests
        tally.reached.update(result.reached)
        tally.failures += filter(None, [failure_of(result)])
    tally.cpu_seconds = time.process_time() - start
    return tally


def run(seeds: range, steps: int, jobs: int) -> Iterator[Tally]:
    """A tally for each stretch of the seeds, in order."""
    stretches = [seeds[at : at + _SEEDS_PER_TASK] for at in range(0, len(seeds), _SEEDS_PER_TASK)]
    if jobs == 1:
        yield from map(partial(_tally, steps=steps), stretches)
        return
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(partial(_tally, steps=steps), stretches)


def hunt(bug: Bug, seeds: range, steps: int) -> Result | None:
    """The first seed that the checker fails only with the bug. The kernel's alarms do not count."""
    for seed in seeds:
        with patched(bug.patches):
            result = simulate(seed, steps)
        if result.broken and not simulate(seed, steps).broken:
            return result
    return None
