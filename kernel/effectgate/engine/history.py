"""A run's timeline, read from the journal."""

from collections.abc import Iterator
from typing import Any

import msgspec

from effectgate.core import commands as c
from effectgate.core.state import Run
from effectgate.core.table import Code, Outcome
from effectgate.engine import controls, describe
from effectgate.engine.book import Book
from effectgate.errors import NotFound
from effectgate.journal.follower import MALFORMED
from effectgate.journal.ledger import Record
from effectgate.journal.records import pack, split, unpack_command
from effectgate.views import Event, Timeline

_MAX_SOUGHT = 20  # past this many names, it is quicker to unpack every command


def timeline(book: Book, run: str) -> Timeline:
    if run not in book.state.runs:
        raise NotFound(f"There is no run {run!r} in this gate.")
    runs = {each.id for each in book.state.runs[run].with_descendants()}
    attempts: dict[int, str] = {}
    events: list[Event] = []
    slots = set()
    for record in _records(book, book.state.runs[run], runs):
        command = record.command
        if (vote := _vote(book, record)) and vote.run in runs:
            events.append(vote)
        if isinstance(command, c.Begin) and command.run in runs:
            attempts[command.attempt] = command.run
        if isinstance(command, c.Finish):
            of_run = attempts.get(command.attempt)
        else:
            is_shown = not isinstance(command, c.Enter | c.Commit | c.Apply | c.Grant)
            of_run = getattr(command, "run", None) if is_shown else None
        if of_run in runs:
            fields = {"answer": record.verdict.code.name.lower(), **_fields(book, record)}
            time = describe.moment(record.time)
            event = Event(record=record.number, time=time, run=of_run, **fields)
            if events and _settles(event, events[-1]):
                events.pop()
            events.append(event)
            if isinstance(command, c.Submit):
                slots.add(book.state.slot(command.run, command.key))
    effects = [describe.effect(book, slot) for slot in sorted(s for s in slots if s is not None)]
    return Timeline(describe.run_status(book.state.runs[run]), events, effects)


def _records(book: Book, run: Run, runs: set[str]) -> Iterator[Record]:
    """Those that name one of the runs, one of their attempts or a ballot."""
    # Only a tree that is over has records in the archives.
    book.reads_archives = book.state.runs_by_number[run.tree.root].cancelled
    ballots, attempts = controls.BALLOTS.encode(), set[int]()
    names = [*map(pack, runs), ballots]

    def may_be_named(packed: bytes) -> bool:
        return len(names) > _MAX_SOUGHT or any(map(packed.__contains__, names))

    def is_named(number: int, raw: msgspec.Raw) -> bool:
        try:
            command = unpack_command(raw)
        except MALFORMED as error:
            raise book.damaged(number, f"is malformed: {error}") from error
        if isinstance(command, c.Begin) and command.run in runs:
            attempts.add(command.attempt)
            names.append(pack(command.attempt))
        if isinstance(command, c.Finish):
            return command.attempt in attempts
        return getattr(command, "run", None) in runs or ballots in bytes(raw)

    for row, _ in book.stored_rows(book.state.record, book.base.objects.since(run)):
        if may_be_named(row.commands):
            for number, raw in enumerate(split(row.commands), row.first):
                if is_named(number, raw):
                    yield book.record(number)


def _vote(book: Book, record: Record) -> Event | None:
    if (vote := controls.vote_in(record)) is None:
        return None
    submit, _ = book.submit_of(vote.slot)
    return Event(
        record=record.number,
        time=describe.moment(record.time),
        action=vote.ballot.answer.name.lower(),
        run=submit.run,
        answer="pending",
        key=submit.key,
        tool=submit.tool,
        value_json=vote.ballot.edit_json,
        hold_id=describe.hold_id(vote.slot, submit, vote.hold),
        by=vote.by,
    )


def _settles(event: Event, last: Event) -> bool:
    """The answer that completes a quorum is two records, a vote and a decision, and one event."""
    is_same = (event.action, event.hold_id, event.by) == (last.action, last.hold_id, last.by)
    return is_same and last.answer == "pending" and event.record == last.record + 1


def _fields(book: Book, record: Record) -> dict[str, Any]:
    command, verdict = record.command, record.verdict
    match command:
        case c.Begin():
            return {"action": "enter"}
        case c.Finish():
            is_clean = command.clean and verdict.code is Code.OK
            return {"action": "leave", "answer": "clean" if is_clean else "unclean"}
        case c.Cancel():
            return {"action": "close" if command.closes else "cancel", "by": command.by}
    assert isinstance(command, c.Submit | c.Report | c.Decide | c.Withdraw)
    subject = None if verdict.subject == c.NO_EFFECT else book.submit_of(verdict.subject)[0]
    fields: dict[str, Any] = {
        "key": command.key,
        "tool": subject.tool if subject else None,
        "reason": verdict.reason.name.lower() if verdict.reason else None,
        "value_json": record.value or None,
        "by": getattr(command, "by", None),
    }
    match command:
        case c.Submit():
            fields.update(action="submit" if command.take else "propose", tool=command.tool)
            if subject and verdict.code is Code.HELD:
                fields["hold_id"] = describe.hold_id(verdict.subject, subject, verdict.number)
        case c.Report():
            by_person = command.outcome in (Outcome.HAPPENED, Outcome.DID_NOT_HAPPEN)
            fields["action"] = "resolve" if by_person else "report"
            fields["answer"] = command.outcome.name.lower()
            fields["reason"] = None if verdict.code is Code.OK else "ignored"
        case c.Decide():
            fields["action"] = command.answer.name.lower()
            fields["reason"] = fields["reason"] or command.note
            if subject:
                fields["hold_id"] = describe.hold_id(verdict.subject, subject, command.hold)
        case c.Withdraw():
            fields["action"] = "withdraw"
    return fields
