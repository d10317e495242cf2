"""The journal in one SQLite file, which several processes may share."""

import os
import socket
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from copy import copy
from pathlib import Path
from typing import Any, Self

from effectgate.errors import JournalDamaged, JournalError
from effectgate.journal import catalog, pinning
from effectgate.journal.catalog import LOCK_WAIT_SECONDS, NO_NAMESPACE, PAGE_BYTES, TokenRow
from effectgate.journal.highwater import HighWater
from effectgate.journal.records import FORMAT_VERSION, Row

APPLICATION_ID = int.from_bytes(b"EfGt")
KEY_SUFFIX = "-secret-key"
# SQLite's own waits grow to 100 ms, which lets a busy process starve the others.
_LOCK_ROUND_SECONDS = 0.02
# A row's id is its namespace's number, then its first record's. One b-tree makes a commit one page.
_RECORD_BITS = 44
_COLUMNS = "id - ?1, time, commands, verdicts, hash"
_ROWS_FROM = f"select {_COLUMNS} from journal where id between ?1 + ?2 and ?3 order by id"
_ROW_HOLDING = (
    f"select {_COLUMNS}, vals from journal where id between ?1 and ?1 + ?2 order by id desc limit 1"
)
_PAGE = f"select {_COLUMNS}, vals from journal where id between ?1 + ?2 and ?3 order by id"
_BLOBS = "select id - ?1, data from blobs where id >= ?1 + ?2 and id < ?1 + ?2 + ?3 order by id"
_BLOB_NUMBERS = "select id - ?1 from blobs where id between ?1 + ?2 and ?3 order by id limit ?4"
_TOKENS = "select number, hash, name, role, namespace, created, revoked from tokens"
_MOVED = "the gate was moved"


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class SqliteStore:
    """A `Store`."""

    errors = sqlite3.Error, OSError

    def __init__(
        self, path: str | os.PathLike[str], namespace: str | None, *, create: bool
    ) -> None:
        self.name = os.fspath(path)
        # Absolute, since the file is opened again after a fork, maybe from another directory.
        self._path = Path(path).absolute()
        self._db: sqlite3.Connection | None = None
        self._pinned: pinning.Identity | None = None
        self._highwater = HighWater(self._path)
        self._appended: int | None = None  # the last row of the transaction in progress
        try:
            if self._path.is_socket():
                raise JournalError(f"{self.name} is a socket. A sidecar's address is unix:PATH.")
            if create:
                if not self._path.exists():
                    self._highwater.forget()
                with suppress(FileExistsError):
                    self._path.touch(mode=0o600, exist_ok=False)
            elif not self._path.exists():
                raise JournalError(f"There is no gate at {self.name}. Check the path.")
            # Closing a writable connection would merge a leftover log into someone else's file.
            if Path(f"{self._path}-wal").exists():
                self.connect(mode="ro")
                self._format(create)
                self.disconnect()
            self.connect()
            self.turn_to(self._prepare(namespace, create))
            self._highwater.open()
        except BaseException as error:
            self.disconnect()
            if isinstance(error, sqlite3.Error | OSError):
                raise self.explain(error) from error
            raise

    def turn_to(self, number: int) -> None:
        self._base = number << _RECORD_BITS
        self._last = self._base + (1 << _RECORD_BITS) - 1

    @property
    def is_connected(self) -> bool:
        return self._db is not None

    def another(self) -> Self:
        other = copy(self)
        other._db = other._pinned = other._appended = None
        other._highwater = HighWater(self._path)
        return other

    def connect(self, mode: str = "rw") -> None:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=_LOCK_ROUND_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        self._db = connection
        self._execute = connection.cursor().execute
        with pinning.opening:
            self._patiently("pragma synchronous = full")
            self._patiently("pragma fullfsync = on")
            self._sync_log()
            self._pin()
        self._highwater.check(self.name, self._reaches)

    def _reaches(self, row: int) -> bool:
        last = row | (1 << _RECORD_BITS) - 1
        return bool(
            self.read("select 1 from sqlite_schema where name = 'journal'", ())
            and self.read("select 1 from journal where id between ? and ? limit 1", (row, last))
        )

    def _pin(self) -> None:
        if self._pinned is None and self._patiently("pragma journal_mode").fetchall() == [("wal",)]:
            [(_, _, path), *_] = self._patiently("pragma database_list").fetchall()
            self._pinned = pinning.pin(path)

    def _sync_log(self) -> None:
        """The first to read after a writer was killed may recover rows that were never synced."""
        [(_, _, path), *_] = self._patiently("pragma database_list").fetchall()
        self._patiently("pragma schema_version").fetchall()
        # SQLite keeps no lock on this file, so closing it releases none.
        with suppress(FileNotFoundError), Path(f"{path}-wal").open("r+b") as log:
            os.fsync(log.fileno())

    def disconnect(self) -> None:
        self._appended = None
        self._highwater.close()
        db, self._db = self._db, None
        pinned, self._pinned = self._pinned, None
        if db is not None:
            # While an exception holds a failed statement, closing alone would keep the lock.
            with suppress(sqlite3.Error):
                db.rollback()
            db.close() if pinned is None else pinning.unpin(pinned, db.close)

    @property
    def db(self) -> sqlite3.Connection:
        if self._db is None:
            raise sqlite3.ProgrammingError("the journal is closed")
        return self._db

    def _patiently(self, sql: str, parameters: tuple[object, ...] = ()) -> sqlite3.Cursor:
        """Run a statement that may have to wait for another process."""
        deadline = None
        while True:
            try:
                return self._execute(sql, parameters)
            except sqlite3.OperationalError as error:
                deadline = deadline or time.monotonic() + LOCK_WAIT_SECONDS
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)

    def _format(self, may_be_empty: bool) -> int:
        """The file's format version, 0 if it is empty. Someone else's file is never changed."""
        [(application, version, tables)] = self._patiently(
            "select application_id, user_version, (select count(*) from sqlite_schema)"
            " from pragma_application_id, pragma_user_version"
        )
        if may_be_empty and (application, version, tables) == (0, 0, 0):
            return 0
        if application != APPLICATION_ID:
            raise self._not_a_journal()
        catalog.check_format(self.name, version, FORMAT_VERSION, "file")
        return int(version)

    def _prepare(self, namespace: str | None, create: bool) -> int:
        # SQLite takes a file of one byte for an empty one.
        version = self._format(create and self._path.stat().st_size != 1)
        # A restored backup has the format, but neither the log nor the file mode.
        [(mode,)] = self._patiently("pragma journal_mode")
        if version < FORMAT_VERSION or mode != "wal":
            self._migrate()
            self._pin()
        self.begin()
        numbers = self.namespaces()
        if namespace is None:
            self._create_tables(of_tokens=True)
        elif namespace not in numbers:
            if not create:
                raise catalog.no_namespace(self.name, namespace)
            numbers[namespace] = len(numbers)
            self.add_namespace(namespace, numbers[namespace])
        self.commit()
        return NO_NAMESPACE if namespace is None else numbers[namespace]

    def _create_tables(self, *, of_tokens: bool) -> None:
        from effectgate.journal import sqlite_schema

        sqlite_schema.apply(self.db, of_tokens=of_tokens)

    def _migrate(self) -> None:
        self._path.chmod(0o600)
        [(mode,)] = self._patiently("pragma journal_mode = wal")
        if mode != "wal":
            raise JournalError(f"{self.name} is on a file system that cannot keep a SQLite WAL.")
        self.begin()
        if self._format(may_be_empty=True) < FORMAT_VERSION:  # unless another process was first
            self._create_tables(of_tokens=False)
            self.db.execute(f"pragma application_id = {APPLICATION_ID}")
            self.db.execute(f"pragma user_version = {FORMAT_VERSION}")
        self.commit()

    def _not_a_journal(self) -> JournalError:
        return JournalError(
            f"{self.name} is not an effectgate journal. The file was not changed. An export goes"
            " to `effectgate audit verify FILE`, with no --gate."
        )

    def explain(self, error: Exception) -> JournalError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                return self._not_a_journal()
            case sqlite3.SQLITE_CORRUPT:
                return JournalDamaged(f"{self.name} is damaged: {error}. Restore it from a backup.")
            case sqlite3.SQLITE_CONSTRAINT if str(error) == _MOVED:
                return catalog.moved(self.name, self._destination())
            case sqlite3.SQLITE_FULL:
                cause = "the disk is full. Free some space and try again"
            case sqlite3.SQLITE_BUSY:
                cause = f"another process has kept it locked for {LOCK_WAIT_SECONDS:g} seconds"
            case sqlite3.SQLITE_IOERR:
                cause = f"{error} ({error.sqlite_errorname}). Is the disk or a quota full?"  # type: ignore[attr-defined]
            case _:
                cause = str(error)
        return JournalError(f"The journal {self.name} cannot be used: {cause}")

    def _destination(self) -> str | None:
        other = self.another()
        try:
            other.connect()
            return other.moved_to()
        except (JournalError, sqlite3.Error, OSError):
            return None
        finally:
            other.disconnect()

    def now(self) -> int:
        return time.time_ns() // 1000

    def begin(self) -> None:
        self._patiently("begin immediate")

    def presume(self, head: bytes) -> bool:
        return False  # there is no round trip to save

    def commit(self) -> None:
        self._execute("commit")
        row, self._appended = self._appended, None
        if row is not None:
            self._highwater.note(row >> _RECORD_BITS, row)

    def read(self, sql: str, parameters: tuple[object, ...]) -> list[Any]:
        return self._patiently(sql, parameters).fetchall()

    def rows_from(self, first: int) -> Iterator[Row]:
        return map(Row._make, self._patiently(_ROWS_FROM, (self._base, first, self._last)))

    def row_holding(self, record: int) -> tuple[Row, bytes] | None:
        for *row, values in self._patiently(_ROW_HOLDING, (self._base, record)).fetchall():
            return Row._make(row), values
        return None

    def page(self, first: int) -> list[tuple[Row, bytes]]:
        rows, size = [], 0
        with closing(self.db.execute(_PAGE, (self._base, first, self._last))) as cursor:
            for *row, values in cursor:
                rows.append((Row._make(row), values))
                size += len(row[2]) + len(values)
                if size > PAGE_BYTES:
                    break
        return rows

    def snapshot(self) -> None:
        self._patiently("begin")

    def replace_values(self, first: int, values: bytes) -> None:
        self._execute("update journal set vals = ? where id = ?", (values, self._base + first))

    def delete_rows(self, firsts: Iterable[int]) -> None:
        ids = ((self._base + first,) for first in firsts)
        self.db.executemany("delete from journal where id = ?", ids)

    def blobs(self, first: int, count: int) -> list[tuple[int, bytes]]:
        # On a cursor of its own, since a replay reads blobs between rows.
        return self.db.execute(_BLOBS, (self._base, first, count)).fetchall()

    def blob_numbers(self, first: int, limit: int) -> list[int]:
        return [n for (n,) in self.read(_BLOB_NUMBERS, (self._base, first, self._last, limit))]

    def put_blobs(self, blobs: Iterable[tuple[int, bytes]]) -> None:
        self.db.executemany(f"replace into blobs values ({self._base} + ?, ?)", blobs)

    def delete_blobs(self, numbers: Iterable[int]) -> None:
        self.db.executemany(f"delete from blobs where id = {self._base} + ?", zip(numbers))

    def scrub(self) -> None:
        """Leave no trace of replaced values in free pages, in the slack of others or in the log."""
        self._patiently("vacuum")
        self.merge_log()

    def merge_log(self) -> None:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while self.read("pragma wal_checkpoint(truncate)", ())[0][0]:
            if time.monotonic() > deadline:
                raise catalog.still_read(self.name)
            time.sleep(0.01)

    def append(
        self, first: int, time: int, commands: bytes, verdicts: bytes, hash: bytes, values: bytes
    ) -> None:
        self._execute(
            "insert into journal (id, time, hash, commands, verdicts, vals) values (?,?,?,?,?,?)",
            (self._base + first, time, hash, commands, verdicts, values),
        )
        self._appended = self._base + first

    def announce(self, news: bytes) -> None:
        """SQLite cannot tell another process. Its waiters poll."""

    def listen(self, ring: Callable[[bytes | None], object], stop: socket.socket) -> None:
        pass

    def namespaces(self) -> dict[str, int]:
        return dict(self.read("select name, id from namespaces order by id", ()))

    def add_namespace(self, name: str, number: int) -> None:
        self._execute("insert into namespaces (id, name) values (?, ?)", (number, name))

    def tokens(self, hash: bytes | None = None) -> list[TokenRow]:
        if hash is None:
            return list(map(TokenRow._make, self.read(f"{_TOKENS} order by number", ())))
        return list(map(TokenRow._make, self.read(f"{_TOKENS} where hash = ?", (hash,))))

    def put_token(self, token: TokenRow) -> None:
        self._execute("replace into tokens values (?, ?, ?, ?, ?, ?, ?)", token)

    def key_path(self) -> str:
        # SQLite's name for the file has links resolved, so every process finds the same key.
        return f"{self.read('pragma database_list', ())[0][2]}{KEY_SUFFIX}"

    def _only_value(self, table: str) -> Any:
        """Of a table that is created when it gets its one row."""
        if not self.read("select 1 from sqlite_schema where name = ?", (table,)):
            return None
        return next((value for (value,) in self.read(f"select * from {table}", ())), None)

    def key_fingerprint(self) -> bytes | None:
        fingerprint: bytes | None = self._only_value("secret_key")
        return fingerprint

    def set_key_fingerprint(self, fingerprint: bytes) -> None:
        self._execute("create table if not exists secret_key (fingerprint blob not null) strict")
        if self.key_fingerprint() is None:
            self._execute("insert into secret_key values (?)", (fingerprint,))

    def seal(self, destination: str) -> None:
        self.begin()
        if self.moved_to() is None:
            self._execute("create table moved (destination blob not null) strict")
            self._execute("insert into moved values (?)", (os.fsencode(destination),))
            for table in "journal", "tokens":
                self._execute(
                    f"create trigger {table}_moved before insert on {table}"
                    f" begin select raise(abort, '{_MOVED}'); end"
                )
        self.commit()

    def moved_to(self) -> str | None:
        destination = self._only_value("moved")
        return None if destination is None else os.fsdecode(destination)
