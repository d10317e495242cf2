"""The server's end of a stream whose client has several sidecars to choose from.

A sidecar that the client has given up on may only be slow, and apply an old batch after newer ones
have gone through another. So each stream has a name. The next stream fences that name in the
journal before it takes a batch, and a batch counts only if, under the write lock, its stream is not
fenced. To the rules a fenced stream is an attempt that began with no lease.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from effectgate.core import commands as c
from effectgate.engine.book import Book
from effectgate.engine.requests import Query, Request, Skip
from effectgate.errors import Conflict, InvalidValue, Unreachable
from effectgate.journal import archives
from effectgate.sidecar.tokens import Role

if TYPE_CHECKING:  # clients import this module, and need none of the server's checks
    from effectgate.sidecar.access import Inspector

HEADER = "effectgate-stream-bin"


class Position(NamedTuple):
    """How many records a journal had, and its hash then. It ends each answer on a named stream."""

    records: Annotated[int, Meta(ge=0, lt=2**44)] = 0
    head: bytes = b""


class Hello(NamedTuple):
    name: int
    replaces: int | None
    seen: Position


def position(book: Book) -> Position:
    return Position(book.state.record, book.head)


def _has_been_at(book: Book, seen: Position) -> bool:
    if seen.records == 0:
        return True
    if seen.records >= book.state.record:
        return seen == position(book)
    found = book.store.row_holding(last := seen.records - 1)
    if found is None or not archives.holds(found, last):
        return book.is_archived(last)
    return found[0].hash == seen.head


def _greet(book: Book, seen: Position, fenced: int | None) -> Position:
    if not _has_been_at(book, seen):
        raise Conflict(
            f"its journal lacks the {seen.records} records that this client has seen. It is"
            " a copy of the gate, or was restored from a backup"
        )
    if fenced is not None:
        book.write(c.Begin(fenced, fenced, None, 0, None))
    return position(book)


def _unless_fenced(book: Book, stream: int, count: int) -> Skip | None:
    return Skip(count) if stream in book.state.attempts else None


class NamedStream:
    def __init__(self, inspector: "Inspector", header: Any) -> None:
        """Checks the journal against what the client has seen, and fences its last stream."""
        try:
            hello = msgspec.msgpack.decode(header, type=Hello)
        except msgspec.DecodeError as error:
            raise InvalidValue(f"The header {HEADER} is malformed: {error}") from None
        self._engine, self._caller = inspector.engine, inspector.caller
        self._id = self._id_of(hello.name)
        # An auditor's batches write nothing, and neither may its greeting.
        is_moot = hello.replaces is None or self._caller.role is Role.AUDITOR
        fenced = None if is_moot else self._id_of(hello.replaces)
        [reply] = self._engine.execute([Query(_greet, (hello.seen, fenced), not is_moot)])
        if isinstance(reply, Conflict):
            raise reply
        self.position: Position = reply

    def _id_of(self, name: int | None) -> int:
        """Hashed, so that a client can name no attempt, lease or stream of another's."""
        return int.from_bytes(sha256(f"{self._caller.number} {name}".encode()).digest()[:8]) >> 1

    def execute(self, requests: Sequence[Request]) -> list[Any]:
        guard = Query(_unless_fenced, (self._id, len(requests)))
        skip, *replies, self.position = self._engine.execute(
            [guard, *requests, Query(position, ())]
        )
        if skip is not None:
            raise Unreachable("The client has left this stream for another.")
        return replies
