"""The C index and batch loop, where they were built and are not switched off."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from effectgate.core.index import Effect
from effectgate.journal.recent import EFFECT, ENTRY, Sieve, pack_effect, unpack_effect
from effectgate.journal.records import VERDICT
from effectgate.journal.roster import Rostered

# Is given a run's number, packed charges and a new effect's slot. False leaves it to Python.
Pay = Callable[[int, bytes, int], bool]
IS_BUILT = find_spec("effectgate._native") is not None
if IS_BUILT:
    from effectgate._native import ffi, lib

_OUT_OF_MEMORY = "the effect index cannot grow"
_NAMES_PER_BLOCK = 21  # 24 bits each, which lets about one absent name in 10,000 through


def is_enabled() -> bool:
    return IS_BUILT and os.environ.get("EFFECTGATE_NATIVE") != "0"


class _Sieve:
    def __init__(self, fingerprints: bytes) -> None:
        count = len(fingerprints) // 4
        blocks = count // _NAMES_PER_BLOCK + 1
        self.fields = ffi.new("uint64_t[]", 8 * (blocks + 1)), blocks
        sieve = ffi.new("eg_sieve *", self.fields)
        lib.eg_fill(sieve, fingerprints, count)
        self._may_hold = partial(lib.eg_may_hold, sieve)

    def may_hold(self, fingerprint: int) -> bool:
        return bool(self._may_hold(fingerprint))


class NativeIndex(Rostered):
    """A `Recent`."""

    def __init__(self, first_slot: int = 0, first_run: int = 0) -> None:
        super().__init__()
        self._first_slot = first_slot
        self.applied = 0
        # C only reads the trie. These keep its parts alive.
        self._nodes: dict[int, Any] = {1: ffi.new("eg_node *")}
        self._sieves: dict[int, object] = {}
        index = lib.eg_new(os.urandom(16), first_slot, first_run, self._nodes[1])
        if not index:
            raise MemoryError(_OUT_OF_MEMORY)
        self._index = ffi.gc(index, lib.eg_free)
        self._cursor = ffi.new("eg_cursor *")

    def __len__(self) -> int:
        return int(lib.eg_count(self._index))

    def find(self, space: int, scope: int, name: bytes) -> int | None:
        value: int = lib.eg_find(self._index, space, scope, name, len(name))
        return None if value < 0 else value

    def bind(self, space: int, scope: int, name: bytes, value: int) -> None:
        if not lib.eg_bind(self._index, space, scope, name, len(name), value):
            raise MemoryError(_OUT_OF_MEMORY)

    def read(self, slot: int) -> Effect:
        found = lib.eg_read(self._index, slot)
        if not found:
            raise IndexError(slot)
        return unpack_effect(ffi.buffer(found))

    def write(self, slot: int, effect: Effect, /) -> None:
        self._enrol(slot, effect)
        if not lib.eg_write(self._index, slot, pack_effect(effect)):
            raise MemoryError(_OUT_OF_MEMORY)

    def running(self) -> Iterable[int]:
        count = lib.eg_running_count(self._index)
        return list(ffi.unpack(lib.eg_running(self._index), count)) if count else []

    def running_among(self, slots: list[int], /) -> list[int]:
        array = ffi.new("uint32_t[]", slots)
        kept: list[int] = ffi.unpack(array, lib.eg_running_among(self._index, array, len(slots)))
        return kept

    def run(
        self, commands: bytes, offset: int, record: int, verdicts: bytearray, at: int, pay: Pay
    ) -> tuple[int, int]:
        """Apply plain commands until another comes, with their verdicts from number `at` on.

        Returns their count and the next offset.
        """
        limit = len(verdicts) // VERDICT.size - at
        index, cursor, size = self._index, self._cursor, len(commands)
        cursor.offset, cursor.is_paid = offset, False
        # Not of a memoryview: CPython can crash if it collects one in a traceback while it is lent.
        start = ffi.from_buffer(verdicts)
        out = start + at * VERDICT.size
        done = lib.eg_run(index, commands, size, cursor, record, limit, out)
        while (end := cursor.charges_end) and pay(
            cursor.run, commands[cursor.charges_start : end], lib.eg_count(index)
        ):
            cursor.is_paid, rest = True, out + done * VERDICT.size
            done += lib.eg_run(index, commands, size, cursor, record + done, limit - done, rest)
            if cursor.is_paid:
                raise MemoryError(_OUT_OF_MEMORY)
        self.applied += done
        return done, cursor.offset

    def packed_effects(self) -> bytes:
        size = (len(self) - self._first_slot) * EFFECT.size
        return bytes(ffi.buffer(lib.eg_read(self._index, self._first_slot), size))

    def packed_names(self) -> bytes:
        size = lib.eg_name_count(self._index) * ENTRY.size
        return bytes(ffi.buffer(lib.eg_names(self._index), size))

    @staticmethod
    def sort(entries: bytes, shared_bits: int) -> bytes:
        ordered = bytearray(entries)
        kept = lib.eg_sort(ffi.from_buffer(ordered), len(entries) // ENTRY.size, shared_bits)
        if kept < 0:
            raise MemoryError(_OUT_OF_MEMORY)
        return bytes(memoryview(ordered)[: kept * ENTRY.size])

    @staticmethod
    def sieve(fingerprints: bytes) -> Sieve:
        return _Sieve(fingerprints)

    def take_sieves(self, node: int, sieves: Sequence[Sieve | None]) -> None:
        fields = [each.fields if isinstance(each, _Sieve) else () for each in sieves]
        array, known = ffi.new("eg_sieve[]", fields), self._node(node)
        known.sieves, known.count = array, len(fields)
        self._sieves[node] = array, fields

    def _node(self, node: int) -> Any:
        if node not in self._nodes:
            self._nodes[node] = self._node(node >> 3).children[node & 7] = ffi.new("eg_node *")
        return self._nodes[node]

    def may_be_shelved(self, digest: bytes) -> bool:
        return bool(lib.eg_may_be_shelved(self._nodes[1], digest))
