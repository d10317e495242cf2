"""A submit: carry out what the recall, judge and schedule tables say, in that order."""

from collections.abc import Iterable
from heapq import heappush

from effectgate.core import limits
from effectgate.core.commands import Verdict
from effectgate.core.facts import FINISHED, Proposal
from effectgate.core.guards import deadline_after
from effectgate.core.index import EFFECT, OWNER
from effectgate.core.moves import enqueue, move, refuse
from effectgate.core.state import NO_DETAIL, Alarm, Group, State
from effectgate.core.table import Code, Judge, Outcome, Reason, Recall, Schedule, Status

_TURNED_AWAY = {
    Recall.MISMATCH: Reason.MISMATCH,
    Recall.CANCELLED: Reason.CANCELLED,
    Recall.FENCED: Reason.FENCED,
}
_WAITS_FOR = {
    Schedule.STOP: Reason.BARRIER,
    Schedule.QUEUE: Reason.ORDER,
    Schedule.ADMIT: Reason.ADMITTED,
}


def submit(state: State, proposal: Proposal) -> Verdict:
    command, recall = proposal.command, proposal.recall()
    if recall is Recall.PROCEED:
        if command.seen:
            _witness(state, command.attempt, (state.slot(*name) for name in command.seen))
        return _judge(state, proposal)
    slot, effect = proposal.subject()
    match recall:
        case Recall.REPLAY:
            _witness(state, command.attempt, [slot])
            return Verdict(Code.REPLAYED, subject=slot)
        case Recall.REFUSED_BEFORE:
            return Verdict(Code.REFUSED, proposal.detail.reason, subject=slot)
        case Recall.AWAIT:
            return Verdict(Code.RUNNING, subject=slot)
        case Recall.RESEND:
            return Verdict(Code.RESENT, number=effect.permits, subject=slot)
        case Recall.DOUBT:
            return Verdict(Code.IN_DOUBT, subject=slot)
        case Recall.TAKEN:
            return Verdict(Code.WAITING, Reason.TAKEN, subject=slot)
        case _:
            return Verdict(Code.REFUSED, _TURNED_AWAY[recall])


def _witness(state: State, attempt: int, slots: Iterable[int | None]) -> None:
    if attempt in state.attempts:
        state.attempts[attempt].saw.update(
            slot for slot in slots if slot is not None and state.index.read(slot).status in FINISHED
        )


def _judge(state: State, proposal: Proposal) -> Verdict:
    judge, original = proposal.judge()
    match judge:
        case Judge.PROCEED:
            return _schedule(state, proposal)
        case Judge.DENY | Judge.REFUSE_WITH_GROUP:
            reason = Reason.DENIED if judge is Judge.DENY else Reason.GROUP
            admit(state, proposal)
            refuse(state, proposal.slot, proposal.effect, reason)
            return Verdict(Code.REFUSED, reason, subject=proposal.slot)
        case Judge.HOLD_TWIN:
            _raise_hold(state, proposal, Reason.TWIN, original)
        case Judge.HOLD_FOR_POLICY:
            _raise_hold(state, proposal, Reason.POLICY, original)
    detail = state.detail(proposal.slot)
    return Verdict(Code.HELD, detail.reason, detail.holds, proposal.slot)


def _raise_hold(state: State, proposal: Proposal, reason: Reason, original: int | None) -> None:
    admit(state, proposal)
    detail = state.writable_detail(proposal.slot)
    detail.reason, detail.original = reason, original
    detail.holds += 1
    detail.answer = detail.answered_at = None
    detail.held_at = state.record
    detail.expires = deadline_after(state.now, proposal.command.hold_time or state.hold_time)
    heappush(state.alarms, (detail.expires, Alarm.HOLD, proposal.slot))
    _keep(state, proposal, Status.HELD)


def _schedule(state: State, proposal: Proposal) -> Verdict:
    schedule, blocker = proposal.schedule()
    slot, effect, command = proposal.slot, proposal.effect, proposal.command
    is_charged = schedule is Schedule.RELEASE and command.charges
    if is_charged and (toll := limits.pay(state, proposal.run, command.charges, slot, effect)):
        return _not_now(state, proposal, toll[0], toll[2])
    admit(state, proposal)
    if schedule is Schedule.RELEASE:
        effect.permits += 1
        effect.kind, effect.outcome = command.kind, Outcome.PENDING
        effect.attempt, effect.ticket = command.attempt, command.ticket
        _keep(state, proposal, Status.RUNNING)
        return Verdict(Code.RELEASED, number=effect.permits, subject=slot)
    if schedule is Schedule.STOP:
        _stand_behind_holds(state, proposal)
    if proposal.is_new:
        _keep(state, proposal, Status.READY)
    return Verdict(Code.WAITING, _WAITS_FOR[schedule], subject=slot if blocker is None else blocker)


def _not_now(state: State, proposal: Proposal, reason: Reason, blocker: int) -> Verdict:
    """A new call leaves no trace, and may be made again. An admitted one must not block others."""
    if reason is Reason.BUSY:
        return Verdict(Code.WAITING, reason, subject=blocker)
    if proposal.is_new or reason is Reason.FROZEN:
        return Verdict(Code.REFUSED, reason)
    refuse(state, proposal.slot, proposal.effect, reason)
    return Verdict(Code.REFUSED, reason, subject=proposal.slot)


def _stand_behind_holds(state: State, proposal: Proposal) -> None:
    detail = state.writable_detail(proposal.slot)
    for hold in proposal.run.tree.undecided:
        ahead = state.details[hold]
        if detail.group is None or detail.group is not ahead.group:
            detail.behind.add(hold)
            ahead.followers.add(proposal.slot)


def admit(state: State, proposal: Proposal) -> None:
    """Give a new effect its key and its place in its group."""
    if not proposal.is_new:
        return
    command, slot, detail = proposal.command, proposal.slot, proposal.detail
    state.index.bind(EFFECT, proposal.run.number, command.key.encode(), slot)
    state.edited_at.pop((command.run, command.key), None)
    if detail is not NO_DETAIL:
        state.details[slot] = detail
    if command.group is not None:
        detail.group = state.groups.setdefault((proposal.run.number, command.group), Group())
        detail.group.members.append(slot)
        enqueue(slot, proposal.effect, detail)


def _keep(state: State, proposal: Proposal, status: Status) -> None:
    if proposal.command.business:
        state.index.bind(OWNER, 0, proposal.command.key.encode(), proposal.slot)
    move(state, proposal.slot, proposal.effect, status)
