"""Puts the simulation in place of the kernel's clocks and randomness, from the outside."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

from effectgate.client import deciding, leasing, session, sharing, submitting
from effectgate.engine import cells
from effectgate.journal import follower
from effectgate.journal.checkpoint import index, names
from effectgate.policy import Policy
from verification.simulator.world import World

Patch = tuple[Any, Any, Any]  # an object or a dict, the name of what is in it, and what replaces it
# Parsing a policy anew after each crash would be most of a seed's time.
_parse_once = cache(Policy.parse)

# Small enough for a short history to fill pages, and to merge and split the trie's nodes.
_SMALL_PAGES: list[Patch] = [
    (index, "_PAGE_EFFECTS", 4),
    (names, "_MAX_SEGMENTS", 3),
    (names, "_PAGE_NAMES", 16),
    (names, "_NODE_NAMES", 64),
]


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


def surroundings(world: World, checkpoint_work: int) -> list[Patch]:
    clock = SimpleNamespace(monotonic=lambda: world.seconds)
    randomness = SimpleNamespace(randbits=world.random.getrandbits)
    return [
        *((module, "time", clock) for module in (deciding, leasing, sharing, submitting)),
        *((module, "secrets", randomness) for module in (session, cells)),
        (Policy, "parse", _parse_once),
        (follower, "CHECKPOINT_WORK", checkpoint_work),
        (follower, "_BYTES_PER_WORK", 10**9),
        *(_SMALL_PAGES if world.chance(0.3) else ()),
    ]
