"""The C index and batch loop, where they were built and are not switched off."""

import os
import struct
from collections.abc import Iterable
from importlib.util import find_spec

from effectgate.core.index import Effect
from effectgate.core.table import Kind, Outcome, Status

IS_BUILT = find_spec("effectgate._native") is not None
if IS_BUILT:
    from effectgate._native import ffi, lib

# eg_effect, padded to its alignment.
_EFFECT = struct.Struct("32sQQQQII??BBB0Q")
_KINDS, _STATUSES, _OUTCOMES = list(Kind), list(Status), list(Outcome)
_OUT_OF_MEMORY = "the effect index cannot grow"


def is_enabled() -> bool:
    return IS_BUILT and os.environ.get("EFFECTGATE_NATIVE") != "0"


class NativeIndex:
    def __init__(self) -> None:
        index = lib.eg_new(os.urandom(16))
        if not index:
            raise MemoryError(_OUT_OF_MEMORY)
        self._index = ffi.gc(index, lib.eg_free)
        self._offset = ffi.new("size_t *")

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
        (proposed, submitted_at, result_at, attempt, ticket, run, permits,
         business, ordered, kind, status, outcome) = _EFFECT.unpack(ffi.buffer(found))  # fmt: skip
        return Effect(
            proposed, run, submitted_at, business, ordered, _KINDS[kind], _STATUSES[status],
            _OUTCOMES[outcome], permits, attempt, ticket, result_at,
        )  # fmt: skip

    def write(self, slot: int, e: Effect, /) -> None:
        packed = _EFFECT.pack(
            e.proposed, e.submitted_at, e.result_at, e.attempt, e.ticket, e.run, e.permits,
            e.business, e.ordered, e.kind, e.status, e.outcome,
        )  # fmt: skip
        if not lib.eg_write(self._index, slot, packed):
            raise MemoryError(_OUT_OF_MEMORY)

    def running(self) -> Iterable[int]:
        count = lib.eg_running_count(self._index)
        return list(ffi.unpack(lib.eg_running(self._index), count)) if count else []

    def run(
        self, commands: bytes, offset: int, record: int, limit: int, verdicts: memoryview
    ) -> tuple[int, int]:
        """Apply plain commands until another comes. Returns their count and the next offset."""
        self._offset[0] = offset
        out = ffi.from_buffer(verdicts)
        done = lib.eg_run(self._index, commands, len(commands), self._offset, record, limit, out)
        return done, self._offset[0]
