"""The journal in PostgreSQL, which any number of machines may share.

A write is two round trips: the lock, the time and what others appended; then the row and commit.
A process that has long been the only writer presumes what the first would bring, and has the
server check that as part of the second.
"""

import os
import select
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import islice
from typing import Self

from effectgate.errors import JournalDamaged, JournalError
from effectgate.journal import catalog
from effectgate.journal.catalog import LOCK_WAIT_SECONDS, PAGE_BYTES, Interrupted
from effectgate.journal.postgres_catalog import PostgresCatalog
from effectgate.journal.postgres_session import LOCK_TIMED_OUT, Session
from effectgate.journal.postgres_wire import Rejected, Rows, bytes_array, numbers_array
from effectgate.journal.records import VERDICT, Row

_ROWS_AT_ONCE = 256
_NUMBERS_AT_ONCE = 65_536
_RELISTEN_SECONDS = 1.0
# Commits in a row, with no other writer, before one is presumed. A wrong presumption costs a replay
# from the checkpoint, which takes about as long as the second number of right ones saves.
CALM_COMMITS, CALM_COMMITS_AFTER_A_MISS = 8, 4096
MICROSECONDS_PER_LOOK = 1_000_000  # at the server's clock
# A reading of that clock is as uncertain as its round trip was long.
LOOK_MICROSECONDS = 5_000
SLACK_MICROSECONDS = 100_000
_TIME = "(extract(epoch from clock_timestamp()) * 1000000)::bigint"
_COLUMNS = "first, time, commands, verdicts, hash"
_FROM = "from journal where namespace = $1 and first >= $2 order by first"
# The time comes first, as a row of its own.
_NEWS = f"""
select -1, {_TIME}, null, null, null union all (select {_COLUMNS} {_FROM} limit {_ROWS_AT_ONCE})
order by 1"""
_ROW_HOLDING = f"""
select {_COLUMNS}, vals from journal where namespace = $1 and first <= $2
order by first desc limit 1"""
_PAGE = f"""
select {_COLUMNS}, vals from (
    select *, sum(length(commands) + length(vals))
        over (order by first rows between unbounded preceding and 1 preceding) as before
    {_FROM} limit 1024
) as sized where coalesce(before, 0) <= {PAGE_BYTES} order by first"""
_AS_PRESUMED = f"""
select where 1 / coalesce(
    (select hash from journal where namespace = $1 order by first desc limit 1) = $2
        and abs({_TIME} - $3) <= $4,
    false
)::int = 0"""
_APPEND = "insert into journal values ($1, $2, $3, $4, $5, $6, $7)"
_HAS_ROW = "select from journal where namespace = $1 and first = $2 and hash = $3"
_BLOBS = "from blobs where namespace = $1 and number >= $2"
_PUT_BLOBS = """
insert into blobs select $1, * from unnest($2::bigint[], $3::bytea[])
on conflict (namespace, number) do update set data = excluded.data"""
_NOTIFY = "select pg_notify($1, encode($2, 'hex'))"
_OLDER_READERS = """
select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()
    and backend_type is distinct from 'autovacuum worker'
    and greatest(age(backend_xmin), age(backend_xid)) > age($1::bigint::text::xid8::xid)"""
_MAY_REWRITE = "select pg_has_role(relowner, 'usage') from pg_class where oid = 'journal'::regclass"


class PostgresStore(PostgresCatalog):
    """A `Store`. Until `open`, it has no connection."""

    errors = Interrupted, Rejected

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._url = url
        self._clock_offset: int | None = None  # the server's clock, less the monotonic one here
        self._next: int | None = None  # the record from which the ledger will ask for rows
        self._ahead: list[Row] | None = None  # those rows, as `begin` brought them
        self._clock_is_good_until = 0
        self._calm_needed = CALM_COMMITS

    def open(self, namespace: str | None, *, create: bool) -> Self:
        try:
            self._session.connect()
            self._prepare(namespace, create)
        except BaseException as error:
            self.disconnect()
            if isinstance(error, self.errors):
                raise self.explain(error) from None
            raise
        return self

    def open_draft(self) -> Self:
        self._session.connect()
        self.begin_draft()
        return self

    def drop(self) -> None:
        """Delete the whole schema."""
        self._aside(f'drop schema if exists "{self._session.schema}" cascade')

    def server_version(self) -> str:
        return str(self._aside("show server_version")[0][0])

    def _aside(self, sql: str) -> Rows:
        session = Session(self._url)
        try:
            session.reconnect()
            return session.read(sql)
        except self.errors as error:
            raise self.explain(error) from None
        finally:
            session.disconnect()

    def explain(self, error: Exception) -> JournalError:
        cause = str(error)
        match error.code if isinstance(error, Rejected) else None:
            case "23514":
                return catalog.moved(self.name, self._destination())
            case "XX001" | "XX002":
                return JournalDamaged(f"{self.name} is damaged: {error}. Restore it from a backup.")
            case "53100":
                cause = "the disk is full. Free some space and try again"
            case code if code == LOCK_TIMED_OUT:
                cause = "another process has kept it locked"
        return JournalError(f"The journal {self.name} cannot be used: {cause}")

    def _destination(self) -> str | None:
        with suppress(JournalError):
            for [destination] in self._aside("select moved_to from gate where moved_to > ''"):
                return os.fsdecode(destination)
        return None

    @property
    def is_connected(self) -> bool:
        return self._session.is_connected

    def another(self) -> Self:
        other = copy(self)
        other._session, other._next, other._ahead = Session(self._url), None, None
        other._calm_needed = CALM_COMMITS
        return other

    def connect(self) -> None:
        self._session.reconnect()

    def disconnect(self) -> None:
        self._ahead, self._calm_needed = None, max(self._calm_needed, CALM_COMMITS)
        self._session.disconnect()

    def turn_to(self, number: int) -> None:
        super().turn_to(number)
        self._next = self._ahead = None

    def now(self) -> int:
        """The server's time at the last look, plus what has passed here since."""
        if self._clock_offset is None:
            return self._set_clock(self._session.read(f"select {_TIME}")[0][0])
        return self._clock_offset + time.monotonic_ns() // 1000

    def _set_clock(self, now: int) -> int:
        self._clock_offset = now - time.monotonic_ns() // 1000
        return now

    def _take_news(self, news: Rows, asked: int) -> list[Row]:
        now = self._set_clock(news[0][1])
        is_sharp = (time.monotonic_ns() - asked) // 1000 <= LOOK_MICROSECONDS
        self._clock_is_good_until = now + MICROSECONDS_PER_LOOK if is_sharp else 0
        if len(news) > 1:
            self._calm_needed = max(self._calm_needed, CALM_COMMITS)
        return [Row._make(row) for row in news[1:]]

    def begin(self) -> None:
        self._ahead, lock = None, self._number + 1
        if self._next is None:
            self._clock_offset, self._clock_is_good_until = None, 0
            self._session.begin(lock)
        else:
            asked = time.monotonic_ns()
            [news] = self._session.begin(lock, (_NEWS, self._number, self._next))
            self._ahead = self._take_news(news, asked)

    def presume(self, head: bytes) -> bool:
        if self._calm_needed or not self._clock_is_good_until:
            return False
        if (now := self.now()) > self._clock_is_good_until:
            return False
        check = _AS_PRESUMED, self._number, head, now, SLACK_MICROSECONDS
        if not self._session.presume(self._number + 1, check):
            return False
        self._calm_needed = CALM_COMMITS_AFTER_A_MISS  # unless it commits
        return True

    def snapshot(self) -> None:
        self._session.snapshot()

    def commit(self) -> None:
        self._ahead, was_presumed = None, self._session.is_presumed
        self._session.commit()
        self._calm_needed = 0 if was_presumed else max(self._calm_needed - 1, 0)

    def rows_from(self, first: int) -> Iterator[Row]:
        rows, self._ahead = self._ahead if first == self._next else None, None
        self._next = first
        while True:
            if rows is None:
                asked = time.monotonic_ns()
                rows = self._take_news(self._session.read(_NEWS, self._number, first), asked)
            if rows:
                self._next, first = rows[-1].first + rows[-1].size, rows[-1].first + 1
            yield from rows
            if len(rows) < _ROWS_AT_ONCE:
                return
            rows = None

    def _with_values(self, sql: str, record: int) -> list[tuple[Row, bytes]]:
        rows = self._session.read(sql, self._number, record)
        return [(Row._make(row), values) for *row, values in rows]

    def row_holding(self, record: int) -> tuple[Row, bytes] | None:
        return next(iter(self._with_values(_ROW_HOLDING, record)), None)

    def page(self, first: int) -> list[tuple[Row, bytes]]:
        return self._with_values(_PAGE, first)

    def append(
        self, first: int, time: int, commands: bytes, verdicts: bytes, hash: bytes, values: bytes
    ) -> None:
        self._next, self._ahead = first + len(verdicts) // VERDICT.size, None
        # The hash covers every row before it.
        self._session.witness = _HAS_ROW, self._number, first, hash
        self._session.write(
            (_APPEND, self._number, first, time, hash, commands, verdicts, values),
            len(commands) + len(values),
        )

    def replace_values(self, first: int, values: bytes) -> None:
        sql = "update journal set vals = $3 where namespace = $1 and first = $2"
        self._session.write((sql, self._number, first, values), len(values))

    def delete_rows(self, firsts: Iterable[int]) -> None:
        self._ahead = None
        self._delete("delete from journal where namespace = $1 and first = any($2)", firsts)

    def delete_blobs(self, numbers: Iterable[int]) -> None:
        self._delete("delete from blobs where namespace = $1 and number = any($2)", numbers)

    def _delete(self, sql: str, numbers: Iterable[int]) -> None:
        numbers = iter(numbers)
        while some := list(islice(numbers, _NUMBERS_AT_ONCE)):
            packed = numbers_array(some)
            self._session.write((sql, self._number, packed), len(packed))

    def blobs(self, first: int, count: int) -> list[tuple[int, bytes]]:
        sql = f"select number, data {_BLOBS} and number < $3 order by number"
        rows = self._session.read(sql, self._number, first, first + count)
        return [(number, data) for number, data in rows]

    def blob_numbers(self, first: int, limit: int) -> list[int]:
        sql = f"select number {_BLOBS} order by number limit $3"
        return [number for [number] in self._session.read(sql, self._number, first, limit)]

    def put_blobs(self, blobs: Iterable[tuple[int, bytes]]) -> None:
        blobs = iter(blobs)
        while True:
            some, size = {}, 0
            for number, data in blobs:
                some[number] = data
                if (size := size + len(data) + 16) > PAGE_BYTES:
                    break
            if not some:
                return
            arrays = numbers_array(some), bytes_array(some.values())
            self._session.write((_PUT_BLOBS, self._number, *arrays), size)

    def scrub(self) -> None:
        """Rewrite the tables. The server's log, its standbys and backups are out of reach."""
        session = self._session
        if not session.read(_MAY_REWRITE)[0][0]:  # VACUUM would skip them with a mere warning
            raise JournalError(
                f"The erasure is on record, but only the owner of the tables of {self.name} can"
                " clear the old values from the disk. Erase again as that role."
            )
        [[erased]] = session.read("select pg_snapshot_xmax(pg_current_snapshot())::text::bigint")
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            # A rewrite keeps whatever an older snapshot could still see.
            if not session.read(_OLDER_READERS, erased):
                try:
                    session.wire.run([("vacuum full journal, blobs",)], is_slow=True)
                    return
                except Rejected as error:
                    if error.code != LOCK_TIMED_OUT:
                        raise
                    time.sleep(1)  # writers queued behind the attempt, and get their turn
            time.sleep(0.01)
        raise catalog.still_read(self.name)

    @property
    def _channel(self) -> str:
        return f"effectgate_{self._session.key}_{self._number}"

    def announce(self, news: bytes) -> None:
        self._session.write((_NOTIFY, self._channel.encode(), news))

    def listen(self, ring: Callable[[bytes | None], object], stop: socket.socket) -> None:
        while True:
            session, poller = Session(self._url), select.poll()
            poller.register(stop, select.POLLIN)
            try:
                with suppress(JournalError, ValueError, *self.errors):
                    session.connect()
                    session.read(f"listen {self._channel}")
                    session.wire.notifications()
                    ring(None)  # for whatever was announced while nobody listened
                    poller.register(session.wire.socket, select.POLLIN)
                    while stop.fileno() not in dict(poller.poll()):
                        for news in session.wire.notifications():
                            ring(bytes.fromhex(news.decode()))
            finally:
                session.disconnect()
            stop.settimeout(_RELISTEN_SECONDS)
            with suppress(TimeoutError):
                stop.recv(1)
                return
