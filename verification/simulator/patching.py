"""Puts the simulation in place of the kernel's clocks and randomness, from the outside."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

from effectgate.client import deciding, leasing, session, sharing, submitting
from effectgate.engine import cells
from effectgate.journal import ledger, native
from effectgate.policy import Policy
from verification.simulator.world import World

Patch = tuple[Any, Any, Any]  # an object or a dict, the name of what is in it, and what replaces it
# Parsing a policy anew after each crash would be most of a seed's time.
_parse_once = cache(Policy.parse)


@contextmanager
def patched(patches: list[Patch]) -> Iterator[None]:
    def swap(target: Any, name: Any, value: Any) -> Patch:
        if isinstance(target, dict):
            old, target[name] = target[name], value
        else:
            old = vars(target)[name]
            setattr(target, name, value)
        return target, name, old

    originals: list[Patch] = []
    try:
        originals.extend(swap(*patch) for patch in patches)
        yield
    finally:
        for original in reversed(originals):
            swap(*original)


def surroundings(world: World, checkpoint_work: int | None) -> list[Patch]:
    clock = SimpleNamespace(monotonic=lambda: world.seconds)
    randomness = SimpleNamespace(randbits=world.random.getrandbits)
    patches: list[Patch] = [
        *((module, "time", clock) for module in (deciding, leasing, sharing, submitting)),
        *((module, "secrets", randomness) for module in (session, cells)),
        (native, "is_enabled", lambda: native.IS_BUILT and world.has_native_index),
        (Policy, "parse", _parse_once),
    ]
    if checkpoint_work is not None and hasattr(ledger, "CHECKPOINT_WORK"):
        patches.append((ledger, "CHECKPOINT_WORK", checkpoint_work))
    return patches
