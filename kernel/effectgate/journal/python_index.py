"""The effect index in Python, for where the C one is not built."""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import starmap

from effectgate.core.index import Effect
from effectgate.core.table import Status
from effectgate.journal.recent import ENTRY, MARKS, Sieve, name_digest, pack_effect
from effectgate.journal.roster import Rostered


class _Sieve:
    def __init__(self, fingerprints: bytes) -> None:
        self._all = array("I", sorted(struct.unpack(f"<{len(fingerprints) // 4}I", fingerprints)))

    def may_hold(self, fingerprint: int) -> bool:
        at = bisect_left(self._all, fingerprint)
        return at < len(self._all) and self._all[at] == fingerprint


class PythonIndex(Rostered):
    """A `Recent`."""

    applied = 0

    def __init__(self, first_slot: int = 0, first_run: int = 0) -> None:
        super().__init__()
        self._first_slot = first_slot
        self._names: dict[tuple[int, int, bytes], int] = {}
        self._effects: dict[int, Effect] = {}
        self._running: set[int] = set()

    def __len__(self) -> int:
        return self._first_slot + len(self._effects)

    def find(self, space: int, scope: int, name: bytes) -> int | None:
        return self._names.get((space, scope, name))

    def bind(self, space: int, scope: int, name: bytes, value: int) -> None:
        self._names[space, scope, name] = value

    def read(self, slot: int) -> Effect:
        return self._effects[slot]

    def write(self, slot: int, effect: Effect) -> None:
        self._enrol(slot, effect)
        self._effects[slot] = effect
        if effect.status is Status.RUNNING:
            self._running.add(slot)
        else:
            self._running.discard(slot)

    def running(self) -> Iterable[int]:
        return list(self._running)

    def running_among(self, slots: list[int], /) -> list[int]:
        return [*self._running.intersection(slots)]

    def packed_effects(self) -> bytes:
        return b"".join(map(pack_effect, self._effects.values()))

    def packed_names(self) -> bytes:
        kept = (each for each in self._names.items() if each[0][0] not in MARKS)
        return b"".join(ENTRY.pack(name_digest(*name), value) for name, value in kept)

    @staticmethod
    def sort(entries: bytes, shared_bits: int) -> bytes:
        first = dict(reversed([*ENTRY.iter_unpack(entries)]))
        return b"".join(starmap(ENTRY.pack, sorted(first.items())))

    @staticmethod
    def sieve(fingerprints: bytes) -> Sieve:
        return _Sieve(fingerprints)

    def take_sieves(self, node: int, sieves: Sequence[Sieve | None]) -> None:
        """With no batch loop, it is as quick to ask each in turn."""

    def may_be_shelved(self, digest: bytes) -> bool:
        return True
