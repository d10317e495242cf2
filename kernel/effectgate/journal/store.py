"""What a ledger needs of a database: one namespace's rows, and its numbered blobs."""

import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from effectgate.errors import InvalidValue, JournalError
from effectgate.extras import needing
from effectgate.journal.catalog import Catalog, Interrupted, moved
from effectgate.journal.postgres_url import is_postgres
from effectgate.journal.records import Row
from effectgate.journal.sqlite import SqliteStore

if TYPE_CHECKING:
    from effectgate.journal.postgres import PostgresStore

T = TypeVar("T")
_TRIES = 5
# A mistyped address must not open an empty local gate, which would release everything again.
_NOT_A_FILE = re.compile(
    r"[a-z][a-z0-9+.-]*://|(?:unix|grpcs?|postgres(?:ql)?):|[^/]*:\d+/?$|:memory:$|$"
    r"|(?:host|dbname|user|password|service)=",
    re.I,
)


class Store(Catalog, Protocol):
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

    def presume(self, head: bytes) -> bool:
        """In place of `begin`, if the row with this hash is likely to be the last one still.

        The lock is taken, and that is checked, before anything is read or committed. If it was
        wrong, that read or commit raises `Interrupted`. False means that nothing has begun.
        """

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

    def announce(self, news: bytes) -> None:
        """Have this transaction's commit tell the namespace's listeners. Up to 256 bytes."""

    def listen(self, ring: Callable[[bytes | None], object], stop: socket.socket) -> None:
        """Ring with each announcement, or None if some may be lost, until `stop` can be read.

        It has a connection of its own, and runs on a thread of its own.
        """


def is_store(url: str | os.PathLike[str]) -> bool:
    return is_postgres(url) or not _NOT_A_FILE.match(os.fspath(url))


def check_store(url: str | os.PathLike[str]) -> None:
    """The message does not quote the address, which may hold a password in any form."""
    if not is_store(url):
        raise InvalidValue("A journal is the path of a SQLite file, or a postgresql:// URL.")


def postgres_store(url: str) -> "PostgresStore":
    with needing("postgres"):
        from effectgate.journal.postgres import PostgresStore
    return PostgresStore(url)


@contextmanager
def explaining(store: Store) -> Iterator[None]:
    try:
        yield
    except store.errors as error:
        raise store.explain(error) from error


def persistently(transaction: Callable[[], T], reset: Callable[[], object]) -> T:
    """Make a transaction again if a broken connection undid it."""
    for _ in range(_TRIES - 1):
        try:
            return transaction()
        except Interrupted:
            reset()
    return transaction()


def open_store(
    url: str | os.PathLike[str], namespace: str | None, *, create: bool, even_moved: bool = False
) -> Store:
    """With no namespace it has no rows, and serves as the gate's catalog."""
    check_store(url)
    store: Store
    if is_postgres(url):
        store = postgres_store(os.fspath(url)).open(namespace, create=create)
    else:
        store = SqliteStore(url, namespace, create=create)
    try:
        with explaining(store):
            if not even_moved and (destination := store.moved_to()) is not None:
                raise moved(store.name, destination)
    except BaseException:
        store.disconnect()
        raise
    return store
