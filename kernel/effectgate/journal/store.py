"""What a ledger needs of a database: one namespace's rows, and its numbered blobs."""

import os
from collections.abc import Iterable, Iterator
from typing import Protocol, Self

from effectgate.errors import JournalError
from effectgate.journal.records import Row
from effectgate.journal.sqlite import SqliteStore


class Store(Protocol):
    """Not thread-safe. A method may raise one of `errors`; then `disconnect` before going on."""

    name: str  # for messages, so with no password

    @property
    def errors(self) -> tuple[type[Exception], ...]: ...

    @property
    def is_connected(self) -> bool: ...

    def explain(self, error: Exception) -> JournalError: ...

    def another(self) -> Self:
        """The same namespace, through a connection that is not made yet."""

    def connect(self) -> None: ...

    def disconnect(self) -> None:
        """Roll back what is not committed."""

    def now(self) -> int:
        """Microseconds since 1970, by the clock that all writers share."""

    def begin(self) -> None:
        """Take the namespace's write lock. Reads then see this transaction's own writes."""

    def snapshot(self) -> None:
        """Until `commit`, read the store as it is now. Writers are not held up."""

    def commit(self) -> None: ...

    def rows_from(self, first: int) -> Iterator[Row]:
        """The rows from this record on. Until they run out or are dropped, read blobs only."""

    def row_holding(self, record: int) -> tuple[Row, bytes] | None:
        """The last row that begins at or before this record, and its packed values."""

    def page(self, first: int) -> list[tuple[Row, bytes]]:
        """About a megabyte of rows from this record on, each with its packed values."""

    def append(
        self, first: int, time: int, commands: bytes, verdicts: bytes, hash: bytes, values: bytes
    ) -> None: ...

    def replace_values(self, first: int, values: bytes) -> None: ...

    def delete_rows(self, firsts: Iterable[int]) -> None: ...

    def scrub(self) -> None:
        """Leave no trace on the disk of what was replaced or deleted."""

    def blobs(self, first: int, count: int) -> list[tuple[int, bytes]]:
        """Those that exist of the `count` numbers from `first` on, in order."""

    def blob_numbers(self, first: int, limit: int) -> list[int]:
        """The next `limit` numbers in use, from `first` on."""

    def put_blobs(self, blobs: Iterable[tuple[int, bytes]]) -> None:
        """Each replaces any that has its number. Numbers are below 2**32."""

    def delete_blobs(self, numbers: Iterable[int]) -> None: ...


def open_store(url: str | os.PathLike[str], namespace: str, *, create: bool) -> Store:
    return SqliteStore(url, namespace, create=create)
