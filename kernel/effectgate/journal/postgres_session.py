"""Transactions on PostgreSQL: the lock, writes that travel with the commit, and its outcome."""

import os
import time
import zlib

from effectgate.errors import JournalError
from effectgate.journal import postgres_url
from effectgate.journal.catalog import LOCK_WAIT_SECONDS, Interrupted
from effectgate.journal.postgres_wire import Rejected, Rows, Statement, Wire

# Less than a client's usual deadline, so that a sidecar gets to tell it the cause.
RECONNECT_SECONDS = 8.0
# A lock's holder that has kept the server waiting this long is cut off by whoever waits for it.
STALL_SECONDS = 5.0
_LOCK_ROUND_MILLISECONDS = 500
# For a holder that the waiter may not signal, because it logged in under another role.
_IDLE_MILLISECONDS = 15_000
_MAX_QUEUED_BYTES = 4 * 1024 * 1024
LOCK_TIMED_OUT, NO_SUCH_TABLE = "55P03", "42P01"

# Without the last three, a plan that was made while a table was small would go on scanning it.
_SETTINGS = f"""
select current_setting('fsync') = 'on', pg_is_in_recovery(), count(set_config(name, value, false))
from (values
    ('search_path', $1::text),
    ('synchronous_commit', case current_setting('synchronous_commit')
        when 'remote_apply' then 'remote_apply' else 'on' end),
    ('default_transaction_isolation', 'read committed'),
    ('lock_timeout', '{_LOCK_ROUND_MILLISECONDS}'),
    ('idle_in_transaction_session_timeout', '{_IDLE_MILLISECONDS}'),
    ('statement_timeout', '0'),
    ('jit', 'off'),
    ('plan_cache_mode', 'force_generic_plan'),
    ('enable_seqscan', 'off'),
    ('enable_bitmapscan', 'off')
) as wanted (name, value)"""
# Once it has the lock, a transaction waits out a rewrite of the tables.
_LOCK = "select pg_advisory_xact_lock($1::int, $2::int), set_config('lock_timeout', '50s', true)"
# "Client" covers a holder that is idle, halfway through sending, or not reading its answer.
_CUT_OFF = """
select pg_terminate_backend(pid) from pg_locks join pg_stat_activity using (pid)
where locktype = 'advisory' and granted and (classid, objid, objsubid) = ($1::oid, $2::oid, 2)
    and datname = current_database() and wait_event_type = 'Client'
    and (pid = $3 or state_change < clock_timestamp() - $4::int * interval '1 ms')"""
_NOT_PERMITTED = "42501"
_MAY_IDLE: Statement = ("set local idle_in_transaction_session_timeout = 0",)
_BEGIN: Statement = ("begin",)
_COMMIT: Statement = ("commit",)
# SQL has no statement that raises an error, so a presumption fails by dividing by zero.
_TRY_LOCK = "select where 1 / pg_try_advisory_xact_lock($1::int, $2::int)::int = 0"
_PRESUMED_WRONGLY = "22012", LOCK_TIMED_OUT
# The start tells a session from a later one with its pid. It is hidden after `set role`.
_IDENTITY = """
select pid, (extract(epoch from backend_start) * 1000000)::bigint
from pg_stat_get_activity(pg_backend_pid()) where backend_start is not null"""
_END = """
select pg_terminate_backend(pid) from pg_stat_get_activity($1)
where (extract(epoch from backend_start) * 1000000)::bigint = $2 and pid <> pg_backend_pid()"""
_RECEIPT = """
with old as (
    delete from receipts where id in (
        select id from receipts where written < now() - interval '7 days' for update skip locked
    )
)
insert into receipts values ($1, now())"""
_HAS_RECEIPT = "select from receipts where id = $1"


class _Overtaken(Interrupted):
    """The server has turned a presumed transaction down."""


class Session:
    """Not thread-safe. `Interrupted` from any method says that nothing was committed."""

    def __init__(self, url: str) -> None:
        self._url, self.schema = postgres_url.split(url)
        self.name = postgres_url.shown(url)
        # Locks and channels are the whole database's, and other schemas may hold other gates.
        self.key = zlib.crc32(self.schema.encode()) >> 1
        self._wire: Wire | None = None
        self._identity: Rows = []
        self._outage = (-RECONNECT_SECONDS, -RECONNECT_SECONDS)  # the first and last failed try
        self._forget_transaction()

    def _forget_transaction(self) -> None:
        self._lock: int | None = None
        self._in_transaction = self._has_written = self.is_presumed = False
        self._queued: list[Statement] = []
        self._queued_bytes = 0
        self.witness: Statement | None = None  # finds a row only if this transaction committed

    @property
    def is_connected(self) -> bool:
        return self._wire is not None

    @property
    def wire(self) -> Wire:
        if self._wire is None:
            raise JournalError(f"The journal {self.name} cannot be used: it is closed")
        return self._wire

    def connect(self) -> None:
        self.disconnect()
        self._wire = Wire(self._url)
        try:
            [[[syncs, is_standby, _]], self._identity] = self._wire.run(
                [(_SETTINGS, f'"{self.schema}", pg_temp'.encode()), (_IDENTITY,)]
            )
            if is_standby:
                raise Interrupted("the server is a standby. Name the primary in the URL")
            if not syncs:
                raise JournalError(
                    f"The server of {self.name} runs with fsync = off, so a crash could make the"
                    " gate forget a permit and give it again. Set fsync = on."
                )
        except BaseException:
            self.disconnect()
            raise

    def reconnect(self) -> None:
        """Wait out a restart. Once an outage has outlasted that, callers are refused at once."""
        while True:
            try:
                self.connect()
            except Interrupted as error:
                (began, last), now = self._outage, time.monotonic()
                began = now if now - last >= RECONNECT_SECONDS else began
                self._outage = began, now
                if now - began >= RECONNECT_SECONDS:
                    raise JournalError(f"The journal {self.name} is unreachable: {error}") from None
                time.sleep(min(0.01 + (now - began) / 10, 0.25))
            else:
                self._outage = (-RECONNECT_SECONDS, -RECONNECT_SECONDS)
                return

    def disconnect(self) -> None:
        wire, self._wire = self._wire, None
        self._forget_transaction()
        if wire is not None:
            wire.close()

    def begin(self, lock: int, *then: Statement) -> list[Rows]:
        """Take a lock. The reads see all that its earlier holders committed."""
        answers = self._patiently([_BEGIN, (_LOCK, self.key, lock), *then], lock)
        self._lock, self._in_transaction = lock, True
        return answers[2:]

    def presume(self, lock: int, check: Statement) -> bool:
        """Begin with no round trip. `check` divides by zero if the transaction must not go on."""
        if self._wire is None or not self._identity:
            return False
        # Two statements, since one sees only what was committed before it started.
        self._queued = [_BEGIN, (_TRY_LOCK, self.key, lock), check]
        self._lock, self._in_transaction, self.is_presumed = lock, True, True
        return True

    def _run(self, statements: list[Statement]) -> list[Rows]:
        try:
            return self.wire.run(statements)
        except Rejected as error:
            if self.is_presumed and error.code in _PRESUMED_WRONGLY:
                self.disconnect()
                raise _Overtaken("another process was first") from None
            raise

    def begin_alone(self, lock: int, tables: str) -> None:
        """Lock whole tables too. In short tries, since everyone queues behind each."""
        briefly: Statement = (f"set local lock_timeout = {_LOCK_ROUND_MILLISECONDS}",)
        self.begin(lock, briefly, (f"lock table {tables}",))

    def snapshot(self) -> None:
        begin: Statement = ("begin isolation level repeatable read read only",)
        # Locked before the snapshot is taken, so that no later read has to wait.
        tables: Statement = ("lock table journal, blobs, tokens, gate in access share mode",)
        self._patiently([begin, _MAY_IDLE, tables, ("select",)])
        self._in_transaction = True

    def allow_pauses(self) -> None:
        """For a transaction whose lock nobody should be waiting for."""
        self.read(*_MAY_IDLE)

    def _patiently(self, statements: list[Statement], lock: int | None = None) -> list[Rows]:
        """Run statements that may have to wait for another process, outside any transaction."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                return self.wire.run(statements)
            except Rejected as error:
                if error.code != LOCK_TIMED_OUT or time.monotonic() > deadline:
                    raise
            self.wire.run([("rollback",)])
            if lock is not None:
                self._cut_off(lock)

    def _cut_off(self, lock: int, backend: int = 0) -> None:
        """End the session of a holder that has stalled, or that is this `backend`."""
        try:
            self.wire.run([(_CUT_OFF, self.key, lock, backend, int(STALL_SECONDS * 1000))])
        except Rejected as error:
            if error.code != _NOT_PERMITTED:
                raise

    def read(self, sql: str, *parameters: int | bytes | None) -> Rows:
        if not self._in_transaction:
            return self._patiently([(sql, *parameters)])[0]
        return self._run([*self._take_queued(), (sql, *parameters)])[-1]

    def write(self, statement: Statement, size: int = 0) -> None:
        """It travels with the next read, or with the commit."""
        assert self._lock is not None, "a write needs the lock"
        self._has_written = True
        self._queued.append(statement)
        self._queued_bytes += size + 1024
        # A long checkpoint shows in this way that it has not stalled.
        is_quiet = time.monotonic() - self.wire.last_run > STALL_SECONDS / 5
        if self._queued_bytes > _MAX_QUEUED_BYTES or is_quiet:
            self._run(self._take_queued())

    def _take_queued(self) -> list[Statement]:
        queued, self._queued, self._queued_bytes = self._queued, [], 0
        return queued

    def commit(self) -> None:
        if self._has_written and self.witness is None:
            # A transaction's id is no witness: after a crash the server may give it out again.
            receipt = os.urandom(16)
            self.write((_RECEIPT, receipt))
            self.witness = _HAS_RECEIPT, receipt
        backend, statements = self.wire.backend, self._queued
        lock, witness = self._lock, self.witness
        is_whole = bool(statements) and statements[0] is _BEGIN  # nothing of it has been sent
        try:
            # One round trip is a transaction by itself.
            self._run(statements[1:] if is_whole else [*statements, _COMMIT])
        except _Overtaken:
            raise
        except Interrupted:
            if lock is not None and witness is not None:
                if not self._has_committed(lock, witness, backend, is_whole):
                    raise
            elif is_whole:
                raise  # what it presumed has not been checked
            else:
                self.disconnect()  # it only read
        finally:
            self._forget_transaction()

    def _has_committed(self, lock: int, witness: Statement, backend: int, is_whole: bool) -> bool:
        """A transaction that held this lock can no longer commit once we have it.

        One that was sent whole may not have asked for it yet, so its session has to be gone.
        """
        sender = self._identity[0] if is_whole else None
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            try:
                self.reconnect()
                while sender and self.read(_END, *sender):
                    if time.monotonic() > deadline:
                        raise Interrupted("Its session on the server does not end.")
                    time.sleep(0.01)
                self._cut_off(lock, backend)
                if self._is_witnessed(lock, witness):
                    return True
                self.disconnect()
                return False
            except (Interrupted, Rejected, JournalError) as error:
                self.disconnect()
                if not isinstance(error, Interrupted) or time.monotonic() > deadline:
                    raise JournalError(
                        f"The connection to {self.name} broke during a commit, and whether that"
                        f" took effect could not be looked up. Nothing was released. {error}"
                    ) from None

    def _is_witnessed(self, lock: int, witness: Statement) -> bool:
        try:
            [found] = self.begin(lock, witness)
        except Rejected as error:
            if error.code == NO_SUCH_TABLE:  # the transaction would have created it
                return False
            raise
        self._forget_transaction()
        if found:
            # It may not have reached a synchronous standby. A later commit waits until it has.
            self.wire.run([(_RECEIPT, os.urandom(16)), _COMMIT])
        return bool(found)
