"""Files that old rows have moved to. A gate never reads them; an audit does."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from effectgate.errors import InvalidValue, NotFound
from effectgate.journal.checkpoint.shelf import ARCHIVES, seal, unseal
from effectgate.journal.records import FORMAT_VERSION, Row, pack
from effectgate.journal.store import Store

Stored = tuple[Row, bytes]  # with its packed values
ARCHIVE_ID = int.from_bytes(b"EfGa")
_SCHEMA = f"""
    pragma application_id = {ARCHIVE_ID};
    pragma user_version = {FORMAT_VERSION};
    create table archive (first integer primary key, time integer not null, commands blob not null,
        verdicts blob not null, hash blob not null, vals blob not null) strict;
"""
_PAGE_BYTES = 1024 * 1024


class Archive(NamedTuple):
    """It has some of the rows from record `first` up to `end`. The journal kept the others."""

    path: str
    first: int
    end: int

    @contextmanager
    def opened(self, mode: str = "ro") -> Iterator[sqlite3.Connection]:
        path = Path(self.path)
        if (folder := os.environ.get("EFFECTGATE_ARCHIVES")) and Path(folder, path.name).exists():
            path = Path(folder, path.name).absolute()
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise NotFound(
                f"Records {self.first} to {self.end - 1} are in the archive {path}, which cannot be"
                f" used: {error}. If it has moved, set EFFECTGATE_ARCHIVES to its folder."
            ) from None

    def create(self) -> None:
        try:
            Path(self.path).touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise InvalidValue(f"{self.path} cannot be made: {error.strerror}.") from None
        with self.opened("rw") as db:
            db.executescript(_SCHEMA)

    def add(self, rows: Iterable[Stored]) -> None:
        with self.opened("rw") as db:
            db.execute("pragma synchronous = extra")  # which syncs the folder too
            fields = ((*row, values) for row, values in rows)
            db.executemany("replace into archive values (?, ?, ?, ?, ?, ?)", fields)

    def rows(self, where: str, record: int) -> list[Stored]:
        rows, size = [], 0
        with self.opened() as db:
            for *row, values in db.execute(f"select * from archive where first {where}", [record]):
                rows.append((Row._make(row), values))
                if (size := size + len(row[2]) + len(values)) > _PAGE_BYTES:
                    break
        return rows


def listed(store: Store) -> list[Archive]:
    for blob in store.blobs(ARCHIVES, 1):
        return msgspec.msgpack.decode(unseal(store, *blob), type=list[Archive])
    return []


def enlist(store: Store, archive: Archive) -> None:
    others = [each for each in listed(store) if each.path != archive.path]
    store.put_blobs([seal(ARCHIVES, pack([*others, archive]))])


def covering(store: Store, record: int) -> list[Archive]:
    return [each for each in listed(store) if each.first <= record < each.end]


def holds(found: Stored | None, record: int) -> bool:
    return found is not None and record < found[0].first + found[0].size


def row_holding(store: Store, record: int) -> Stored | None:
    """As the store's, looking in the archives too."""
    if not holds(found := store.row_holding(record), record):
        for archive in covering(store, record):
            for row in archive.rows("<= ? order by first desc limit 1", record):
                if holds(row, record):
                    return row
    return found


def page(store: Store, first: int) -> list[Stored]:
    """As the store's, looking in the archives too. `first` is where a row begins."""
    pages = [store.page(first)]
    if archives := [each for each in listed(store) if each.end > first]:
        nearest = max(first, min(each.first for each in archives))
        pages += (it.rows(">= ? order by first", first) for it in archives if it.first <= nearest)
        rows = {each[0].first: each for rows in reversed(pages) for each in rows}
        # Past the first gap, one of the pages may have ended before its source did.
        joined, first = [], min(rows, default=first)
        while first in rows:
            joined.append(row := rows.pop(first))
            first += row[0].size
        return joined
    return pages[0]


def replace_values(store: Store, rows: list[tuple[int, bytes]]) -> None:
    """Each row is named by its first record. The old values leave no trace in the files."""
    for archive in listed(store) if rows else ():
        if own := [(values, at) for at, values in rows if archive.first <= at < archive.end]:
            with archive.opened("rw") as db:
                db.execute("pragma secure_delete = on")
                db.executemany("update archive set vals = ? where first = ?", own)
