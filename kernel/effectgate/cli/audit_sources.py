"""A checked journal, from a file, a sidecar or an export. The checking is always done here."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from effectgate.cli.audit_formats import COLUMNS, format_of
from effectgate.cli.connection import Connection, is_sidecar
from effectgate.client.deciding import ask
from effectgate.engine import audit, transcript
from effectgate.engine.book import Book
from effectgate.errors import InvalidValue, JournalDamaged
from effectgate.journal import records
from effectgate.journal.store import explaining, open_store


class _Fault(NamedTuple):
    record: int
    what: str
    row: int  # the first record of its row


@contextmanager
def opened(path: str | Path, namespace: str, *, create: bool) -> Iterator[Book]:
    store = open_store(path, namespace, create=create, even_moved=True)
    try:
        with explaining(store):
            yield Book(store, namespace)
    finally:
        store.disconnect()


@contextmanager
def _copy(name: str, namespace: str) -> Iterator[Book]:
    """An empty journal to fill, which errors call `name`."""
    with (
        tempfile.TemporaryDirectory(prefix="effectgate-") as folder,
        opened(Path(folder, "copy.db"), namespace, create=True) as book,
    ):
        book.store.name = name
        book.store.begin()
        yield book


@contextmanager
def checked_gate(connection: Connection) -> Iterator[Book]:
    """The journal as it is now. Later writes do not show until the book commits."""
    if not is_sidecar(connection.url) and not any(connection.sidecar_options().values()):
        with opened(connection.url, connection.namespace or "default", create=False) as book:
            book.store.snapshot()
            with audit.from_the_start(book):
                audit.check(book)
                audit.check_checkpoint(book, book.store.blobs)
                yield book
        return
    with connection.open() as gate, _copy(connection.shown, gate.namespace) as book:

        def fetch(function: Callable[..., Any], *args: int) -> Any:
            return gate._session.drive(ask(function, *args))

        after = 0
        while True:
            page = fetch(audit.stored_rows, after)
            for row, values in page.rows:
                book.store.append(row.first, row.time, row.commands, row.verdicts, row.hash, values)
                after = row.first + max(1, row.size)
            if page.is_last:
                break
        with audit.from_the_start(book):
            audit.check(book)
            audit.check_checkpoint(book, partial(fetch, audit.stored_blobs))
            yield book


@contextmanager
def checked_export(path: Path) -> Iterator[Book]:
    first = next(format_of(path).read(path), None)
    if first is None:
        raise InvalidValue(f"{path} has no records, so it shows nothing.")
    stored = transcript.stored_in(first)
    with _copy(str(path), stored.namespace if stored else "") as book, audit.from_the_start(book):
        fault = _load(book, path)
        try:
            audit.check(book)
        except JournalDamaged:
            # A line that is out of place breaks its whole row, and says more than the row can.
            if fault is None or book.sound_records < fault.row:
                _compare_columns(book, path)
                raise
        _compare_columns(book, path, fault)
        if fault is not None:
            raise book.damaged(fault.record, fault.what)
        yield book


def _load(book: Book, path: Path) -> _Fault | None:
    """It reads on after a fault, since an earlier record may rest on a later erasure."""
    fault, count = None, 0
    row: list[transcript.Stored] = []
    for count, cells in enumerate(format_of(path).read(path), 1):
        stored, at = transcript.stored_in(cells), count - 1
        if stored is None:
            fault = fault or _Fault(at, "cannot be read", at - len(row))
            continue
        if stored.number != at:
            what = f"is not in its place, which record {stored.number} has"
            fault = fault or _Fault(at, what, at - len(row))
        row.append(stored)
        if stored.hash:
            commands = records.pack([each.command for each in row])
            verdicts = b"".join(each.verdict for each in row)
            values = records.pack([each.value for each in row])
            first = row[0]
            try:
                book.store.append(first.number, first.time, commands, verdicts, stored.hash, values)
            except (sqlite3.IntegrityError, OverflowError):
                fault = fault or _Fault(first.number, "cannot be read", first.number)
            row = []
    if fault is None and row:
        return _Fault(count, "is missing: the file was cut short", count - len(row))
    return fault


def _compare_columns(book: Book, path: Path, fault: _Fault | None = None) -> None:
    form = format_of(path)
    lines = transcript.lines(book, book.sound_records if fault is None else fault.row)
    for line, found in zip(lines, form.read(path), strict=False):
        if (expected := form.cells(line)) != found:
            pairs = zip(COLUMNS, expected, found, strict=False)
            column = next((name for name, ours, theirs in pairs if ours != theirs), "extra")
            raise book.damaged(line.record, f"has a column {column!r} that the chain does not give")
