"""Public views of effects and holds, put together from the state and the journal's values."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256

from effectgate.core import commands as c
from effectgate.core.cells import OUTSIDE, TOOLS, Flaw
from effectgate.core.premises import failed_premise
from effectgate.core.state import Detail, Run
from effectgate.core.table import Answer, Outcome, Reason, Status
from effectgate.engine import controls
from effectgate.engine.book import Book
from effectgate.journal.erasures import ERASED_ARGS, ERASED_EDIT, ERASED_ERROR
from effectgate.journal.ledger import ARCHIVED
from effectgate.policy.people import distinct
from effectgate.values import decode_result
from effectgate.views import Drift, Effect, Hold, KindName, RunStatus

KIND_NAMES: tuple[KindName, ...] = ("once", "idempotent", "read")
_EPOCH = datetime.fromtimestamp(0, UTC)
_ANSWERED = {Answer.APPROVE: "approved", Answer.REJECT: "rejected", Answer.REUSE: "reused"}
_REPEATABLE_AFTER = {
    Outcome.DONE: "done",
    Outcome.NOT_PERFORMED: "not_performed",
    Outcome.DID_NOT_HAPPEN: "not_performed",
}


def moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def run_status(run: Run) -> RunStatus:
    return RunStatus(run.id, run.parent.id if run.parent else None, run.cancelled, run.closed)


def hold_id(slot: int, submit: c.Submit, hold: int) -> str:
    """The suffix keeps a slip of the finger, or an id from another gate, from naming a hold."""
    check = sha256(b"%d %d %d %b" % (slot, hold, submit.attempt, submit.call)).hexdigest()
    return f"h{slot}-{check[:8]}"


def ending_name(ending: Answer | Reason | None) -> str:
    if ending is None:
        return "pending"
    return _ANSWERED[ending] if isinstance(ending, Answer) else ending.name.lower()


def change(flaw: Flaw) -> Drift:
    space, name = flaw.key[0], flaw.key[1:]
    if flaw.reason is Reason.RETRACTED:
        return Drift("retracted", name, flaw.was, flaw.now)
    kind = {TOOLS: "tool", OUTSIDE: "outside"}.get(space, "cell" if name else "history")
    return Drift(kind, name, flaw.was, flaw.now)


def _edit(book: Book, slot: int, submit: c.Submit) -> bytes | None:
    """An effect whose key has passed to a fresh proposal does not show that one's edit."""
    return (
        book.edit_of(submit.run, submit.key)
        if book.state.slot(submit.run, submit.key) == slot
        else None
    )


def effect(book: Book, slot: int) -> Effect:
    record, detail = book.state.index.read(slot), book.state.detail(slot)
    submit, proposed = book.submit_of(slot)
    state, reason = record.status.name.lower(), None
    if record.status in (Status.HELD, Status.REFUSED):
        reason = detail.reason.name.lower()
    elif record.status is Status.DOUBT:
        state, reason = "in_doubt", record.outcome.name.lower()
    elif record.status is Status.REPEATABLE:
        state = _REPEATABLE_AFTER.get(record.outcome, "failed")
    elif record.status is Status.READY and detail.answer is Answer.APPROVE:
        state = "approved"
    # No record stands for a lapse, so it has no value.
    has_value = state in ("done", "failed", "not_performed", "in_doubt") and not (
        record.outcome is Outcome.LAPSED and record.status in (Status.DOUBT, Status.REPEATABLE)
    )
    report = book.record(record.result_at) if has_value else None
    value = report.value if report else b""
    if report and report.erased_by == ARCHIVED and state != "done":
        value = ERASED_ERROR
    basis = book.state.bases.get(slot)
    return Effect(
        run=submit.run,
        key=submit.key,
        tool=submit.tool,
        args_json=_edit(book, slot, submit) or proposed,
        proposed_json=proposed,
        kind=KIND_NAMES[record.kind],
        state=state,
        reason=reason,
        permits=record.permits,
        hold=hold(book, slot) if detail.holds else None,
        result_json=value if value and state == "done" else None,
        error=decode_result(value) if value and state != "done" else None,
        change=change(basis.flaw) if basis and basis.flaw else None,
        result_erased=state == "done" and report is not None and report.erased_by is not None,
    )


def hold(book: Book, slot: int) -> Hold:
    """An effect's latest hold."""
    state, detail = book.state, book.state.details[slot]
    submit, args = book.submit_of(slot)
    if state.edited_at.get((submit.run, submit.key), detail.held_at) < detail.held_at:
        args = _edit(book, slot, submit) or args
    decide = None if detail.answered_at is None else book.record(detail.answered_at).command
    by, note = (decide.by, decide.note) if isinstance(decide, c.Decide) else (None, None)
    original = None if detail.original is None else book.submit_of(detail.original)[0]
    ending = detail.reason if detail.answer is None else detail.answer
    flaw = failed_premise(state, slot) if slot in state.undecided else None
    ballot = controls.ballot(book, slot)
    people, edit, missing = ballot.people if ballot else [], None, 0
    if slot in state.undecided:
        edit = ballot.edit_json if ballot else None
        # If a laxer policy has come since, it still takes someone to answer under it.
        missing = max(1, book.policy().quorum(submit.tool, args, edit or args).missing(people))
    elif by is not None and not people and detail.answer is not Answer.REJECT:
        people = [by]
    people = distinct(people)
    return Hold(
        id=hold_id(slot, submit, detail.holds),
        run=submit.run,
        key=submit.key,
        tool=submit.tool,
        args_json=args,
        reason=_why_held(book, detail, submit, args),
        state=ending_name(None if slot in state.undecided else ending),
        created=moment(book.record(detail.held_at).time),
        expires=moment(detail.expires),
        by=by,
        note=note,
        twin_of=None if original is None else (original.run, original.key),
        change=change(flaw) if flaw else None,
        approvals_needed=max(1, len(people) + missing),
        approved_by=people,
        edit_json=edit,
    )


def _why_held(book: Book, detail: Detail, submit: c.Submit, args: bytes) -> str:
    if detail.original is None:
        if args in (ERASED_ARGS, ERASED_EDIT):
            return "the policy (the arguments have since been erased)"
        return book.policy(detail.held_at).judge(submit.tool, args, submit.kind).reason
    fate = {Status.DOUBT: "is in doubt", Status.RUNNING: "is still running"}.get(
        book.state.index.read(detail.original).status, "was already made"
    )
    return f"possible repeat: an identical call {fate}, and the caller had not seen its result"
