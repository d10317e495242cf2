"""The queries and decisions that need the state. Each runs with the engine's lock held."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from effectgate.core import commands as c
from effectgate.core import premises
from effectgate.core.facts import FINISHED, Proposal
from effectgate.core.state import State
from effectgate.core.table import (
    Answer,
    Code,
    Gauge,
    Judge,
    Kind,
    Outcome,
    Reason,
    Recall,
    Ruling,
    Status,
)
from effectgate.engine import (
    alterations,
    archiving,
    audit,
    budgets,
    cells,
    controls,
    describe,
    edits,
    egress,
    groups,
    intents,
    waiting,
)
from effectgate.engine.book import Book
from effectgate.engine.requests import Query, Submission
from effectgate.engine.rows import submit_fields
from effectgate.engine.verdicts import show_call
from effectgate.errors import Conflict, Forbidden, NotFound
from effectgate.journal.records import call_digest, value_digest
from effectgate.policy import Policy
from effectgate.policy.editing import check_spending_is_kept
from effectgate.views import Effect, Hold, HoldChange, RunStatus

MAX_CHANGES = 1000
_HOLD_ID = re.compile(r"h([0-9]{1,10})-[0-9a-f]{8}")


def configure(book: Book, text: str, hold_time: int) -> None:
    if text != book.policy().text:
        if book.policy().tariff.meters and len(book.state.index):  # else nothing can be spent
            check_spending_is_kept(book.policy().tariff, Policy.parse(text).tariff)
        book.write(c.Configure(hold_time, value_digest(text.encode())), text.encode())


def has_policy(book: Book, text: str) -> bool:
    return text == book.policy().text


def has_secrets(book: Book) -> bool:
    """In a gate that has any, `Secrets` answers instead."""
    return False


def conceal(book: Book, run: str, tools: list[str], keys: list[str]) -> list[str]:
    """In a gate that has secrets, `Secrets` answers instead."""
    return keys


def namespace_of(book: Book) -> str:
    return book.namespace


def kind_of(book: Book, tool: str, args: bytes, declared: Kind | None) -> Kind:
    return book.policy().judge(tool, args, declared).kind


def lookup(book: Book, run: str, key: str) -> Effect | None:
    slot = book.state.slot(run, key)
    # An archived effect no longer knows its key.
    return None if slot is None else replace(describe.effect(book, slot), key=key)


def lookup_run(book: Book, run: str) -> RunStatus | None:
    known = book.state.runs.get(run)
    return None if known is None else describe.run_status(known)


def lookup_hold(book: Book, hold_id: str) -> Hold:
    return describe.hold(book, _slot_of_hold(book, hold_id))


def _slot_of_hold(book: Book, hold_id: str) -> int:
    match = _HOLD_ID.fullmatch(hold_id)
    if match is not None and (holds := book.state.detail(slot := int(match[1])).holds):
        submit, _ = book.submit_of(slot)
        latest, *earlier = (describe.hold_id(slot, submit, n) for n in range(holds, 0, -1))
        if hold_id == latest:
            return slot
        if hold_id in earlier:
            raise Conflict(f"Hold {hold_id} is closed, and its call is held again as {latest}.")
    raise NotFound(f"There is no hold {hold_id!r} in this gate. List the pending ones for its id.")


def _under(state: State, run: str | None, slots: set[int]) -> list[int]:
    if run is None:
        return sorted(slots)
    if run not in state.runs:
        return []
    numbers = {each.number for each in state.runs[run].with_descendants()}
    return sorted(slot for slot in slots if state.index.read(slot).run in numbers)


def pending(book: Book, run: str | None) -> list[Hold]:
    state = book.state
    known = None if run is None else state.runs.get(run)
    slots = known.tree.undecided if known else state.undecided
    return [describe.hold(book, slot) for slot in _under(state, run, slots)]


def doubts(book: Book, run: str | None) -> list[Effect]:
    return [describe.effect(book, slot) for slot in _under(book.state, run, book.state.doubts)]


def hold_changes(book: Book, after: int) -> list[HoldChange]:
    changes = []
    for cursor, change in enumerate(
        book.state.hold_changes[after : after + MAX_CHANGES], after + 1
    ):
        submit, _ = book.submit_of(change.slot)
        hold_id = describe.hold_id(change.slot, submit, change.hold)
        ending = describe.ending_name(change.ending)
        changes.append(HoldChange(cursor, ending, submit.run, submit.key, hold_id))
    return changes


def obstacle(book: Book, request: Submission) -> tuple[str, str, bool] | None:
    """The run and key of what a resubmit would wait for, and whether that needs a person.

    Unlike a resubmit, this writes nothing.
    """
    if request.run not in book.state.runs:
        return None
    runs = book.edit_to_run(request.run, request.key) or request.args
    command = c.Submit(*submit_fields(book.policy(), request, runs, controls.is_frozen(book.state)))
    proposal = Proposal(book.state, book.state.runs[request.run], command)
    if premises.flaw_of(book.state, proposal):
        return None
    slot = proposal.obstacle()
    if slot is None and _needs_only_room(proposal):
        _, slot = budgets.crowd(book, request.run, request.tool, runs) or (None, None)
    if slot is None:
        return None
    submit, _ = book.submit_of(slot)
    return submit.run, submit.key, slot in book.state.undecided or slot in book.state.doubts


def _needs_only_room(proposal: Proposal) -> bool:
    return (
        proposal.command.charges not in ((), controls.FROZEN_CHARGES)
        and proposal.recall() is Recall.PROCEED
        and proposal.judge()[0] is Judge.PROCEED
    )


def decide(
    book: Book, hold_id: str, answer: Answer, by: str, edit: bytes | None, note: str | None
) -> Hold:
    slot = _slot_of_hold(book, hold_id)
    hold, denial = describe.hold(book, slot), None
    # A decision goes by key, and this one's may have passed to a call that was proposed afresh.
    if book.state.slot(hold.run, hold.key) != slot:
        raise Conflict(f"Hold {hold_id} is closed: its call went stale, and was proposed again.")
    # Whoever gives no arguments may have seen either version.
    if answer is Answer.APPROVE and edit is None and hold.edit_json is not None:
        raise Conflict(
            f"{hold.approved_by[0]!r} changed {hold_id} to {show_call(hold.tool, hold.edit_json)}."
            " Approve it with those arguments to agree, or with others to start the count again."
        )
    if edit == hold.args_json:
        edit = None
    if edit is not None:
        edits.check(book, hold, edit)
        judgement = book.policy().judge(hold.tool, edit, book.submit_of(slot)[0].kind)
        denial = judgement.reason if judgement.ruling is Ruling.DENY else None
    call = call_digest(hold.tool, edit or hold.args_json)
    number = book.state.detail(slot).holds
    quorum = book.policy().quorum(hold.tool, hold.args_json, edit or hold.args_json)
    if hold.state == "pending":
        _check_approver(book, hold, by, edit)
        if edit is not None and denial is None and book.state.index.read(slot).permits:
            _check_marks(book, hold, edit)
        if denial is None and _is_a_vote(book.state, slot, answer):
            earlier = controls.ballot(book, slot)
            ballot = controls.joined(earlier, answer, edit, by)
            is_short = quorum.missing(ballot.people) > 0
            if (is_short or earlier) and ballot != earlier:
                controls.write(book, {controls.ballot_key(slot, number): ballot})
            if is_short:
                return describe.hold(book, slot)
    command = c.Decide(
        hold.run, hold.key, number, answer, call, denial is not None, by, note, quorum.hold_time
    )
    verdict = book.write(command, edit or b"")
    if verdict.code is not Code.CONFLICT:
        return describe.hold(book, slot)
    if verdict.reason is Reason.DENIED:
        raise Conflict(
            f"The policy denies the edited call, by {denial}. {hold_id} is still pending."
        )
    if verdict.reason is Reason.NO_RESULT:
        if hold.twin_of is None:
            raise Conflict(f"{hold_id} repeats no earlier call, so there is no result to use.")
        run, key = hold.twin_of
        raise Conflict(
            f"The earlier call has no result yet. Wait for key {key!r} of run {run!r} to end, or"
            " resolve it if it is in doubt."
        )
    other = " with other arguments" if hold.state == "approved" and answer is Answer.APPROVE else ""
    decider = f" by {hold.by!r}" if hold.by else ""
    raise Conflict(f"Hold {hold_id} was already {hold.state}{other}{decider}.")


def _check_approver(book: Book, hold: Hold, by: str, edit: bytes | None) -> None:
    """An edit can bring in more approvers, but nobody can edit their own way in."""
    policy = book.policy()
    quorum = policy.quorum(hold.tool, hold.args_json)
    seconds = edit is not None and edit == hold.edit_json
    if not quorum.admits(by) and not (
        seconds and policy.quorum(hold.tool, hold.args_json, edit or b"").admits(by)
    ):
        raise Forbidden(f"{by!r} may not decide {hold.id}: {quorum}.")


def _check_marks(book: Book, hold: Hold, edit: bytes) -> None:
    """An earlier permit left its mark, which a success with other arguments would make good."""
    before, after = (
        {charge for charge in book.policy().terms(hold.tool, args)[0] if charge.gauge is Gauge.MARK}
        for args in (hold.args_json, edit)
    )
    if before - after:
        raise Conflict(
            f"The call of {hold.id} has been released before, so an edit cannot change an argument"
            " that a [[require]] compares. Reject it, and have a new call proposed."
        )


def _is_a_vote(state: State, slot: int, answer: Answer) -> bool:
    """One person can reject, and the rules turn down a reuse that has no result to use."""
    if answer is Answer.REUSE:
        original = state.detail(slot).original
        return original is not None and state.index.read(original).status in FINISHED
    return answer is Answer.APPROVE


def cancel(book: Book, run: str, by: str | None) -> list[Effect]:
    book.write(c.Cancel(run, by))
    running = archiving.running_under(book, book.state.runs[run])
    return [describe.effect(book, slot) for slot in running]


def resolve(book: Book, run: str, key: str, outcome: Outcome, by: str, result: bytes) -> Effect:
    slot = book.state.slot(run, key)
    if slot is None:
        raise NotFound(f"Run {run!r} has no effect with the key {key!r}.")
    effect = book.state.index.read(slot)
    if effect.status is Status.DOUBT:
        book.write(c.Report(run, key, effect.permits, outcome, value_digest(result), by), result)
    elif effect.outcome is not outcome or book.record(effect.result_at).value != result:
        state = describe.effect(book, slot).state.replace("_", " ")
        raise Conflict(f"Key {key!r} of run {run!r} is not in doubt: it is {state}.")
    return describe.effect(book, slot)


def hand_back(book: Book, run: str, key: str, attempt: int, ticket: int) -> None:
    """Return the permit that a submit was given, if it was, when its caller never got it."""
    slot = book.state.slot(run, key)
    if slot is None:
        return
    effect = book.state.index.read(slot)
    is_out = effect.status is Status.RUNNING or effect.outcome is Outcome.LAPSED
    if is_out and (effect.attempt, effect.ticket) == (attempt, ticket):
        book.write(c.Report(run, key, effect.permits, Outcome.PAUSED))


_Functions = set[Callable[..., Any]]
WRITES: _Functions = {
    configure, decide, cancel, archiving.close_run, resolve, hand_back,
    cells.commit, cells.lock, cells.declare, cells.retract, cells.reclaim,
    alterations.alter, intents.declare_intent, intents.check_claim, intents.end_intent,
    budgets.grant, budgets.spending, budgets.freeze, budgets.unfreeze,
}  # fmt: skip
READS: _Functions = {
    has_policy, namespace_of, kind_of, lookup, lookup_run, lookup_hold, pending, doubts,
    hold_changes, obstacle, cells.read_cells, cells.retractions, groups.first_outsider,
    intents.intent_status, intents.list_intents, intents.integrations,
    alterations.changes_above, audit.stored_rows, audit.stored_blobs,
    has_secrets, conceal,
    budgets.frozen, waiting.waiting, egress.egress,
}  # fmt: skip


def query(function: Callable[..., Any], *args: Any) -> Query:
    return Query(function, args, function in WRITES)
