"""Files that old rows have moved to. A gate never reads them; an audit does."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from effectgate.errors import InvalidValue, JournalDamaged, NotFound
from effectgate.journal.checkpoint.shelf import ARCHIVES, seal, unseal
from effectgate.journal.records import FORMAT_VERSION, VERDICT, Row, pack
from effectgate.journal.store import Store

Stored = tuple[Row, bytes]  # with its packed values
ARCHIVE_ID = int.from_bytes(b"EfGa")
_SCHEMA = f"""
    pragma application_id = {ARCHIVE_ID};
    pragma user_version = {FORMAT_VERSION};
    create table archive (first integer primary key, time integer not null, commands blob not null,
        verdicts blob not null, hash blob not null, vals blob not null) strict;
"""
_RANGE = f"select min(first), max(first + length(verdicts) / {VERDICT.size}) from archive"
_PAGE_BYTES = 1024 * 1024
_ERASED = ".erased-"


class Archive(NamedTuple):
    """It has some of the rows from record `first` up to `end`. The journal kept the others."""

    path: str
    first: int
    end: int

    @classmethod
    def at(cls, path: Path) -> "Archive":
        found = cls(str(path.absolute()), 0, 0)
        try:
            with found.opened() as db:
                [(first, end)] = db.execute(_RANGE)
        except NotFound:
            raise InvalidValue(f"{path} is not an archive of a gate.") from None
        return found._replace(first=first or 0, end=end or 0)

    def location(self) -> Path:
        path = Path(self.path)
        moved = Path(os.environ.get("EFFECTGATE_ARCHIVES", path.parent), path.name)
        return moved.absolute() if moved.exists() else path

    @contextmanager
    def opened(self, mode: str = "ro") -> Iterator[sqlite3.Connection]:
        path = self.location()
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True)) as db, db:
                yield db
        except sqlite3.Error as error:
            folder = os.environ.get("EFFECTGATE_ARCHIVES")
            absent = f"is neither there nor in {folder}" if folder else "is not there"
            raise NotFound(
                f"Records {self.first} to {self.end - 1} are in the archive {path}, which"
                f" {f'cannot be used: {error}' if path.exists() else absent}. If it has moved, set"
                " EFFECTGATE_ARCHIVES to its folder, for the process that opens the journal."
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
        try:
            return msgspec.msgpack.decode(unseal(store, *blob), type=list[Archive])
        except (JournalDamaged, msgspec.DecodeError):
            raise JournalDamaged(
                f"{store.name} is damaged: its list of archives is garbled. Name each of them in"
                " `effectgate checkpoint --rebuild --archive FILE`."
            ) from None
    return []


def write_list(store: Store, archives: list[Archive]) -> None:
    store.put_blobs([seal(ARCHIVES, pack(archives))])


def enlist(store: Store, archive: Archive) -> None:
    write_list(store, [*(each for each in listed(store) if each.path != archive.path), archive])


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


class Redaction:
    """Replaces values in new copies of archives. Backups of the gate share the old files."""

    def __init__(self, store: Store, suffix: str) -> None:
        self._store, self._suffix = store, suffix
        self._copies: dict[Archive, Archive] = {}

    def replace_values(self, rows: list[tuple[int, bytes]]) -> None:
        """Each row is named by its first record."""
        for old in listed(self._store) if rows else ():
            near = ((values, at) for at, values in rows if old.first <= at < old.end)
            if own := [each for each in near if old.rows("= ?", each[1])]:
                with self._copy_of(old).opened("rw") as db:
                    db.execute("pragma secure_delete = on")
                    db.executemany("update archive set vals = ? where first = ?", own)

    def _copy_of(self, old: Archive) -> Archive:
        if old not in self._copies:
            path = old.location()
            name = f"{path.name.partition(_ERASED)[0]}{_ERASED}{self._suffix}"
            new = self._copies[old] = old._replace(path=str(path.with_name(name)))
            new.create()
            with old.opened() as source, new.opened("rw") as copy:
                source.backup(copy)
        return self._copies[old]

    def finish(self) -> dict[str, str]:
        """With the lock held. Returns each file that the gate no longer uses, with its copy."""
        if self._copies:
            write_list(self._store, [self._copies.get(it, it) for it in listed(self._store)])
        return {str(old.location()): new.path for old, new in self._copies.items()}
