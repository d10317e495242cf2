"""One connection to PostgreSQL, on which several statements make one round trip.

It drives libpq's pipeline directly: psycopg's cursors would cost more than the server's work, and
would wait without end for a server that has fallen silent.
"""

import itertools
import select
import struct
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from effectgate.errors import InvalidValue
from effectgate.journal.catalog import Interrupted
from effectgate.journal.postgres_url import why_invalid

ANSWER_SECONDS = 60.0
# The URL may set each of these.
_DEFAULTS = {
    "fallback_application_name": "effectgate",
    "target_session_attrs": "primary",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
# The connection failed, the server is stopping or ended the session, or it has become a standby.
_BROKEN = ("08", "57P", "25P03", "25006")
_BOOLEAN, _BYTEA, _BIGINT, _INTEGER, _TEXT = 16, 17, 20, 23, 25
_DECODERS: dict[int, Callable[[bytes], object]] = {
    _BOOLEAN: b"\1".__eq__,
    _BIGINT: lambda data: int.from_bytes(data, signed=True),
    _INTEGER: lambda data: int.from_bytes(data, signed=True),
    _TEXT: bytes.decode,
}
_ARRAY_HEAD, _LENGTH, _NUMBER = struct.Struct(">5i"), struct.Struct(">i"), struct.Struct(">iq")

# SQL, then its parameters. Bytes are sent in the binary form of whatever type the SQL gives them.
Statement = tuple[str, *tuple[int | bytes | None, ...]]
Rows = list[list[Any]]


class Rejected(Exception):
    """The server answered a statement with an error."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def numbers_array(numbers: Collection[int]) -> bytes:
    head = _ARRAY_HEAD.pack(1, 0, _BIGINT, len(numbers), 1)
    return head + b"".join([_NUMBER.pack(8, number) for number in numbers])


def bytes_array(items: Collection[bytes]) -> bytes:
    parts = [_ARRAY_HEAD.pack(1, 0, _BYTEA, len(items), 1)]
    for item in items:
        parts += _LENGTH.pack(len(item)), item
    return b"".join(parts)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class Wire:
    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = (
                _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
            )
        except (psycopg.Error, UnicodeError):
            known = [option.keyword.decode() for option in Conninfo.parse(b"")]
            raise InvalidValue(why_invalid(url, known)) from None  # libpq's message quotes the URL
        try:
            self._connection = psycopg.connect(**options)
        except psycopg.Error as error:
            raise Interrupted(_one_line(error)) from None
        self._pq = self._connection.pgconn
        self._pq.enter_pipeline_mode()
        self.socket, self.backend = self._pq.socket, self._pq.backend_pid
        self._poller = select.poll()
        self._names: dict[str, bytes] = {}
        self._serial = itertools.count()
        self.last_run = time.monotonic()

    def close(self) -> None:
        self._connection.close()

    def run(self, statements: Sequence[Statement], *, is_slow: bool = False) -> list[Rows]:
        """Each statement's rows. After an error the rest are skipped."""
        try:
            preparing = self._send(statements)
            return self._receive(preparing, None if is_slow else ANSWER_SECONDS * 1000)
        except psycopg.OperationalError as error:
            raise Interrupted(_one_line(error)) from None
        finally:
            self.last_run = time.monotonic()

    def _send(self, statements: Sequence[Statement]) -> list[tuple[str, bytes] | None]:
        """For each result to come, the statement that it prepares, if it does."""
        pq, fresh = self._pq, dict[str, bytes]()
        preparing: list[tuple[str, bytes] | None] = []
        for statement in statements:
            sql, parameters = statement[0], statement[1:]
            if (name := self._names.get(sql) or fresh.get(sql)) is None:
                name = fresh[sql] = b"s%d" % next(self._serial)
                pq.send_prepare(name, sql.encode())
                preparing.append((sql, name))
            values = [b"%d" % each if isinstance(each, int) else each for each in parameters]
            formats = [0 if isinstance(each, int) else 1 for each in parameters]
            pq.send_query_prepared(name, values, formats, 1)
            preparing.append(None)
        pq.pipeline_sync()
        return preparing

    def _receive(self, preparing: list[tuple[str, bytes] | None], wait: float | None) -> list[Rows]:
        pq, answers, failure = self._pq, [], None
        while pq.flush():
            self._wait(select.POLLIN | select.POLLOUT, wait)
        for prepared in preparing:
            result = self._result(wait)
            if result.status == ExecStatus.FATAL_ERROR:
                failure = _failure(result)
            elif failure is not None:
                pass
            elif prepared is not None:
                self._names[prepared[0]] = prepared[1]
            else:
                answers.append(_rows(result) if result.ntuples else [])
        # Statements outside `begin` and `commit` are committed here, and that can fail too.
        while (result := self._result(wait)).status != ExecStatus.PIPELINE_SYNC:
            failure = _failure(result)
        if failure is not None:
            raise failure
        return answers

    def _result(self, wait: float | None) -> PGresult:
        for _ in range(2):  # None stands between two statements' results
            while self._pq.is_busy():
                self._wait(select.POLLIN, wait)
            if (result := self._pq.get_result()) is not None:
                return result
        raise Interrupted("the server closed the connection")

    def _wait(self, events: int, milliseconds: float | None) -> None:
        self._poller.register(self.socket, events)
        if not self._poller.poll(milliseconds):
            raise Interrupted(f"the server has not answered for {ANSWER_SECONDS:g} seconds")
        self._pq.consume_input()

    def notifications(self) -> list[bytes]:
        """The payloads that have come since the last call. It does not wait."""
        try:
            self._pq.consume_input()
        except psycopg.OperationalError as error:
            raise Interrupted(_one_line(error)) from None
        return [each.extra for each in iter(self._pq.notifies, None)]


def _rows(result: PGresult) -> Rows:
    decoders = [_DECODERS.get(result.ftype(column), bytes) for column in range(result.nfields)]
    value = result.get_value
    return [
        [
            None if (data := value(row, column)) is None else decode(data)
            for column, decode in enumerate(decoders)
        ]
        for row in range(result.ntuples)
    ]


def _failure(result: PGresult) -> Rejected:
    """Without the error's detail, which can quote a row."""
    code = (result.error_field(DiagnosticField.SQLSTATE) or b"08").decode()
    message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"the connection was lost"
    is_fatal = result.error_field(DiagnosticField.SEVERITY_NONLOCALIZED) in (b"FATAL", b"PANIC")
    if is_fatal or code.startswith(_BROKEN):
        raise Interrupted(message.decode(errors="replace"))
    return Rejected(message.decode(errors="replace"), code)
