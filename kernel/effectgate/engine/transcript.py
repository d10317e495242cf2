"""The journal as one readable line a record, from which it can be put together again."""

import base64
import json
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

import msgspec

from effectgate.core import commands as c
from effectgate.core.table import Code, Outcome
from effectgate.engine import controls
from effectgate.engine.book import Book
from effectgate.engine.describe import moment
from effectgate.journal import erasures, records
from effectgate.journal.ledger import Record
from effectgate.journal.records import VERDICT


class Line(NamedTuple):
    record: int
    time: str
    action: str
    run: str | None
    key: str | None
    tool: str | None
    verdict: str
    reason: str | None
    by: str | None
    value: str | None
    ran_with: str | None
    erased_by: int | None
    command: str
    stored: str  # every other column follows from this one


class Stored(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """A record's bytes."""

    number: int
    time: int
    command: msgspec.Raw
    verdict: bytes
    value: bytes | int
    hash: bytes  # on the last record of a row
    namespace: str  # on record 0


_unpack_stored = msgspec.msgpack.Decoder(Stored).decode


def stored_in(cells: tuple[Any, ...]) -> Stored | None:
    try:
        return _unpack_stored(base64.b64decode(cells[-1], validate=True))
    except (IndexError, TypeError, ValueError, RecursionError, msgspec.DecodeError):
        return None


def lines(book: Book, end: int) -> Iterator[Line]:
    edited_at: dict[int, int] = {}  # by slot. The state knows only the last edit under each key.
    for row, _ in book.stored_rows(end):
        for at, command in enumerate(records.split(row.commands)):
            record = book.record(row.first + at)
            is_ok = record.verdict.code is Code.OK
            if isinstance(record.command, c.Decide) and record.value and is_ok:
                edited_at[record.verdict.subject] = record.number
            stored = Stored(
                record.number,
                row.time,
                command,
                row.verdicts[at * VERDICT.size : (at + 1) * VERDICT.size],
                record.erased_by or record.value,
                row.hash if at == row.size - 1 else b"",
                "" if record.number else book.namespace,
            )
            packed = base64.b64encode(records.pack(stored)).decode()
            yield _line(book, record, edited_at.get(record.verdict.subject), packed)


def _line(book: Book, record: Record, edit_at: int | None, stored: str) -> Line:
    command, verdict = record.command, record.verdict
    is_erasure = erasures.is_erasure(command)
    fields = {"by": getattr(command, "by", None)} if is_erasure else _plain(command)
    tool = fields.get("tool")
    if isinstance(command, c.Report | c.Decide | c.Withdraw) and verdict.subject != c.NO_EFFECT:
        tool = book.submit_of(verdict.subject)[0].tool
    run, key, by = map(fields.get, ("run", "key", "by"))
    if vote := controls.vote_in(record):
        submit, _ = book.submit_of(vote.slot)
        run, key, tool, by = submit.run, submit.key, submit.tool, vote.by
    value, ran_with = _value(record), None
    if edit_at is not None and verdict.code in (Code.RELEASED, Code.RESENT):
        value = _value(book.record(edit_at))
    if _is_done_by(record):
        ran_with = _value(
            book.record(edit_at or book.state.index.read(verdict.subject).submitted_at)
        )
    return Line(
        record=record.number,
        time=moment(record.time).isoformat(timespec="microseconds"),
        action="erase" if is_erasure else type(command).__name__.lower(),
        run=run,
        key=key,
        tool=tool,
        verdict="ok" if is_erasure else verdict.code.name.lower(),
        reason=verdict.reason.name.lower() if verdict.reason else None,
        by=by,
        value=value,
        ran_with=ran_with,
        erased_by=record.erased_by,
        command=json.dumps(fields, ensure_ascii=False, separators=(",", ":")),
        stored=stored,
    )


def _is_done_by(record: Record) -> bool:
    return (
        isinstance(record.command, c.Report)
        and record.command.outcome in (Outcome.DONE, Outcome.HAPPENED)
        and record.verdict.code is Code.OK
    )


def _value(record: Record) -> str | None:
    value = b"" if record.erased_by else record.value
    if value and isinstance(record.command, c.Commit):
        value = b"[%b]" % b",".join(cell or b"null" for cell in records.unpack_values(value))
    return value.decode(errors="backslashreplace") or None


def _plain(field: Any) -> Any:
    if isinstance(field, Enum):
        return field.name.lower()
    if isinstance(field, bytes):
        return field.hex()
    if hasattr(field, "_fields"):
        # Without the defaults, a field that a later release adds leaves old exports as they are.
        defaults = field._field_defaults
        return {
            name: _plain(each)
            for name, each in field._asdict().items()
            if name not in defaults or each != defaults[name]
        }
    return list(map(_plain, field)) if isinstance(field, tuple) else field
