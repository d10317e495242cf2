"""A transactional store in memory, whose connections fail on request."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from effectgate.errors import JournalError
from effectgate.journal.catalog import Interrupted
from effectgate.journal.checkpoint.base import MARKER_START
from effectgate.journal.checkpoint.shelf import FIRST_NUMBER
from effectgate.journal.records import Row

_PAGE_ROWS = 16


class InjectedError(Exception):
    pass


class Contents(NamedTuple):
    rows: list[tuple[Row, bytes]]
    blobs: dict[int, bytes]


class Disk:
    """What the connections share. A commit replaces `contents`, which is never changed in place."""

    def __init__(self) -> None:
        self.contents = Contents([], {})
        self.clock = 0
        self.is_locked = False


def _first(stored: tuple[Row, bytes]) -> int:
    return stored[0].first


class MemoryStore:
    name = "the simulated store"
    errors = InjectedError, Interrupted

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._own: Contents | None = None  # in a transaction or a snapshot
        self.is_connected = self._has_lock = False
        self.failing: str | None = None  # the method whose next call fails
        self.is_only_cut_off = False  # so that the engine makes its transaction again
        self.meanwhile: Callable[[], None] | None = None  # another writer, let in between two reads
        self.calls_before_meanwhile = 0
        self.seen: dict[str, None] = {}  # what has come of checkpoints, in order
        self.on_catching_up: Callable[[], None] = lambda: None
        self.uncommitted = 0  # writes, including those that were rolled back
        self.appended = 0  # rows that move the time on, which a checkpoint's does not

    def _reach(self, method: str) -> Contents:
        if not self.is_connected:
            raise AssertionError(f"{method} was called with no connection")
        if self.failing == method:
            self.failing = None
            raise Interrupted(method) if self.is_only_cut_off else InjectedError(method)
        return self._own or self._disk.contents

    def _let_another_write(self) -> None:
        if self.meanwhile is None or self._has_lock:
            return
        self.calls_before_meanwhile -= 1
        if self.calls_before_meanwhile < 0:
            meanwhile, self.meanwhile = self.meanwhile, None
            meanwhile()

    def _write(self, method: str) -> Contents:
        if not self._has_lock:
            raise AssertionError(f"{method} was called without the lock")
        self.uncommitted += 1
        return self._reach(method)

    def explain(self, error: Exception) -> JournalError:
        return JournalError(f"{self.name} failed in {error}.")

    def another(self) -> Self:
        return type(self)(self._disk)

    def connect(self) -> None:
        self.is_connected = True

    def disconnect(self) -> None:
        self._end()
        self.is_connected = False

    def _end(self) -> None:
        if self._has_lock:
            self._disk.is_locked = False
        self._own, self._has_lock = None, False

    def now(self) -> int:
        return self._disk.clock

    def begin(self) -> None:
        self._let_another_write()
        rows, blobs = self._reach("begin")
        if self._disk.is_locked:
            raise AssertionError("the write lock was never given up")
        self._own = Contents(rows.copy(), blobs.copy())
        self._disk.is_locked = self._has_lock = True

    def presume(self, head: bytes) -> bool:
        return False

    def snapshot(self) -> None:
        self._own = self._reach("snapshot")

    def commit(self) -> None:
        contents = self._reach("commit")
        if self._has_lock:
            self._disk.contents, self.uncommitted = contents, 0
        self._end()

    def rows_from(self, first: int) -> Iterator[Row]:
        rows = self._reach("rows_from").rows
        self.on_catching_up()
        return (row for row, _ in rows[bisect_left(rows, first, key=_first) :])

    def row_holding(self, record: int) -> tuple[Row, bytes] | None:
        self._let_another_write()
        rows = self._reach("row_holding").rows
        count = bisect_right(rows, record, key=_first)
        return rows[count - 1] if count else None

    def page(self, first: int) -> list[tuple[Row, bytes]]:
        rows = self._reach("page").rows
        start = bisect_left(rows, first, key=_first)
        return rows[start : start + _PAGE_ROWS]

    def append(
        self, first: int, time: int, commands: bytes, verdicts: bytes, hash: bytes, values: bytes
    ) -> None:
        rows = self._write("append").rows
        if rows and _first(rows[-1]) >= first:
            raise AssertionError(f"record {first} was appended twice")
        self.appended += not commands.startswith(MARKER_START)
        rows.append((Row(first, time, commands, verdicts, hash), values))

    def replace_values(self, first: int, values: bytes) -> None:
        rows = self._write("replace_values").rows
        at = bisect_left(rows, first, key=_first)
        rows[at] = rows[at][0], values

    def delete_rows(self, firsts: Iterable[int]) -> None:
        rows, gone = self._write("delete_rows").rows, set(firsts)
        rows[:] = [stored for stored in rows if _first(stored) not in gone]

    def announce(self, news: bytes) -> None:
        """Simulated waiters poll."""

    def scrub(self) -> None:
        """Memory keeps no trace."""

    def blobs(self, first: int, count: int) -> list[tuple[int, bytes]]:
        self._let_another_write()
        blobs = self._reach("blobs").blobs
        found = [(n, blobs[n]) for n in range(first, first + count) if n in blobs]
        if first >= FIRST_NUMBER:
            self.seen["state loaded" if len(found) == count else "blob superseded"] = None
        return found

    def blob_numbers(self, first: int, limit: int) -> list[int]:
        return sorted(n for n in self._reach("blob_numbers").blobs if n >= first)[:limit]

    def put_blobs(self, blobs: Iterable[tuple[int, bytes]]) -> None:
        self._write("put_blobs").blobs.update([(number, bytes(data)) for number, data in blobs])
        self.seen["checkpoint"] = None

    def delete_blobs(self, numbers: Iterable[int]) -> None:
        blobs = self._write("delete_blobs").blobs
        for number in list(numbers):
            blobs.pop(number, None)
