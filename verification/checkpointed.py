"""Checks that checkpoints change no verdict, and that their bytes follow from the records alone.

One kernel never writes any. One stays in step with its own, on the C path. One starts afresh from
each, on the Python path, and looks at random parts of it, as queries do.
"""

import random
from collections.abc import Iterable
from typing import Any
from unittest.mock import patch

import click

from effectgate.core.facts import lookalikes
from effectgate.core.state import State
from effectgate.engine.model import entry_of
from effectgate.journal import machine, records
from effectgate.journal.checkpoint import index, names, resident
from effectgate.journal.checkpoint.base import Base, latest
from effectgate.journal.machine import default_kit
from effectgate.journal.python_index import PythonIndex
from effectgate_conformance.vectors import Step
from verification import oracle


class _Blobs(dict[int, bytes]):
    name = "The checkpoint"

    def blobs(self, first: int, count: int) -> list[tuple[int, bytes]]:
        return [(number, self[number]) for number in range(first, first + count) if number in self]

    def put_blobs(self, blobs: Iterable[tuple[int, bytes]]) -> None:
        self.update(blobs)

    def delete_blobs(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            del self[number]


def _look_around(state: State, rng: random.Random) -> None:
    for slot in rng.sample(range(len(state.index)), min(2, len(state.index))):
        effect = state.index.read(slot)
        run = state.runs_by_number[effect.run]
        lookalikes(state, run.tree.root, effect.proposed)
        _ = state.detail(slot), state.bases.get(slot), state.attempts.get(effect.attempt)
        _ = [*run.with_descendants()], state.hold_changes[:3]
        _ = [state.accounts.get((n, str(bucket))) for n in (-1, run.number) for bucket in range(4)]


# So small that a short trace has many pages, and a trie of several levels.
@patch.multiple(names, _PAGE_NAMES=2, _NODE_NAMES=6)
@patch.object(resident, "_PART_ITEMS", 3)
@patch.object(index, "_PAGE_EFFECTS", 3)
def check(trace: Iterable[Step], seed: int) -> int:
    """Returns the number of checkpoints."""
    rng, made = random.Random(seed), 0
    chance = rng.choice([0.03, 0.1, 0.5])
    stores: tuple[Any, Any] = _Blobs(), _Blobs()
    whole = State(PythonIndex())
    steady, forgetful = Base(stores[0], default_kit()), Base(stores[1], PythonIndex)
    for at, (time, command, _) in enumerate(trace):
        row = records.pack([records.tagged(entry_of(command).command)])
        states = whole, steady.state, forgetful.state
        if len({machine.apply(state, time, row, 1) for state in states}) > 1:
            raise AssertionError(f"Seed {seed}, step {at}: the verdicts of {command} differ")
        if rng.random() < chance:
            _look_around(forgetful.state, rng)
            if steady.advance(b"") != forgetful.advance(b"") or stores[0] != stores[1]:
                raise AssertionError(f"Seed {seed}, step {at}: the checkpoints differ")
            forgetful = Base(stores[1], PythonIndex)
            forgetful.resume(latest(stores[1]))
            made += 1
    return made


@click.command()
@click.option("--seeds", default=40, help="For each family.")
@click.option("--first-seed", default=0)
def main(seeds: int, first_seed: int) -> None:
    chosen = range(first_seed, first_seed + seeds)
    for family in "json", "memory", "claims", "changes", "limits":
        traces = oracle.mixed_traces(family, chosen)
        made = sum(map(check, traces, chosen))
        name = "effects" if family == "json" else family
        print(f"{name}: {sum(map(len, traces)):,} steps, {made:,} checkpoints, no difference")


if __name__ == "__main__":
    main()
