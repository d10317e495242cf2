"""Judges a history against the promises. It imports nothing from effectgate.

Each family keeps its own account of what was asked and answered. A release has to be allowed by
all of them, and any other reply has to agree with them.
"""

from collections.abc import Iterable

from verification.simulator.checker.changes import Changes
from verification.simulator.checker.claims import Claims
from verification.simulator.checker.effects import Effects
from verification.simulator.checker.limits import Limits
from verification.simulator.checker.memory import Memory
from verification.simulator.checker.outside import Outside
from verification.simulator.checker.promises import DURABLE, Broken, require
from verification.simulator.checker.runs import Runs
from verification.simulator.checker.submits import Submits
from verification.simulator.history import Batch, Entry, Event

__all__ = ["Broken", "check"]


def check(history: Iterable[Entry], reached: set[str]) -> Broken | None:
    """The first broken promise. Adds the name of each situation that it meets to `reached`."""
    runs = Runs(reached)
    memory, claims, limits = Memory(runs), Claims(runs), Limits(runs)
    effects = Effects(runs, memory)
    parts = (
        runs, memory, claims, limits, effects, Changes(effects, memory), Outside(effects),
        Submits(effects, memory, claims, limits),
    )  # fmt: skip
    handlers = {
        name[3:]: getattr(part, name)
        for part in parts
        for name in vars(type(part))
        if name.startswith("on_")
    }

    def follow(batch: Batch) -> None:
        require(batch.is_durable, DURABLE, "replies were handed out for a write that was lost")
        if batch.has_rows:
            runs.now = max(runs.now, batch.clock)
            effects.sweep()
            claims.sweep()
        for event in batch.events:
            if event.name not in ("query", "misuse"):
                handlers[event.name](**event.fields)
                effects.sweep()

    for position, entry in enumerate(history):
        try:
            if isinstance(entry, Batch):
                follow(entry)
            elif isinstance(entry, Event):
                handlers[entry.name](**entry.fields)
        except Broken as broken:
            broken.position = position
            return broken
    return None
