"""Notices when a SQLite journal has lost commits from its end.

SQLite takes a log that is cut or damaged for one whose writer died, and drops the rest without a
word. What is left is a sound journal in which keys that have run are free. So a small file beside
it names each namespace's last row. It is written after the commit, and so is never ahead of a
journal that has lost nothing. It is never synced: after a power cut it may be behind, or blank.
"""

import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

from effectgate.errors import JournalDamaged

SUFFIX = "-highwater"
# A row's id and its checksum, in the place of its namespace's number.
_SLOT = struct.Struct("<QI4x")


def _slot(row: int) -> bytes:
    return _SLOT.pack(row, zlib.crc32(row.to_bytes(8)))


class HighWater:
    """Not thread-safe. Any number of them can share a file."""

    def __init__(self, journal: Path) -> None:
        # SQLite too keeps its files beside a link's target.
        self._path = Path(os.path.realpath(journal) + SUFFIX)
        self._descriptor: int | None = None

    def forget(self) -> None:
        """For a journal that does not exist: whoever deleted it wants a new gate."""
        if self._path.exists():
            os.truncate(self._path, 0)

    def check(self, name: str, reaches: Callable[[int], bool]) -> None:
        """`reaches` looks in the journal now, for a row of that namespace at or past this id."""
        try:
            slots = self._path.read_bytes()
        except FileNotFoundError:
            return
        for start in range(0, len(slots) - _SLOT.size + 1, _SLOT.size):
            row, _ = _SLOT.unpack_from(slots, start)
            if slots.startswith(_slot(row), start) and not reaches(row):
                raise JournalDamaged(
                    f"{name} is damaged: it has lost its last commits, so effects that have run"
                    " could run again. Its -wal file was cut short, damaged or left behind, or an"
                    " older backup took its place. Put the whole files back if you have them."
                    " Otherwise stop the agents and find out what ran since. Then delete"
                    f" {self._path}, which accepts the loss and lets the gate open."
                )

    def open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        return self._descriptor

    def note(self, namespace: int, row: int) -> None:
        """After the commit of this row, and before anyone hears of it."""
        os.pwrite(self.open(), _slot(row), namespace * _SLOT.size)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
