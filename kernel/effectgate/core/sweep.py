"""What follows by itself from the passing of time, a cancel or a fallen hold."""

from heapq import heappop

from effectgate.core import claims
from effectgate.core.facts import WAITING, approved, doomed
from effectgate.core.guards import is_due
from effectgate.core.moves import refuse, take_outcome
from effectgate.core.runs import fence
from effectgate.core.state import Alarm, State
from effectgate.core.table import Outcome, Phase, Reason, Status


def alarm_is_due(state: State, time: int) -> bool:
    return bool(state.alarms) and is_due(state.alarms[0][0], time)


def sweep(state: State) -> None:
    due = []
    while alarm_is_due(state, state.now):
        _, alarm, subject = heappop(state.alarms)
        if alarm is Alarm.LEASE:
            _lapse(state, subject)
        elif alarm is Alarm.ATTEMPT:
            fence(state, state.attempts[subject])
        elif alarm is Alarm.INTENT:
            due.append(subject)
        else:
            state.unswept.add(subject)
    if due:
        claims.expire(state, due)
    if state.intents.unsettled:
        claims.admit_waiters(state)
    if state.unswept:
        for slot in sorted(state.unswept):
            _close(state, slot)
        # Closing a hold adds its followers. Refusing those adds nobody.
        for slot in sorted(state.unswept):
            _refuse_follower(state, slot)
        state.unswept.clear()


def _lapse(state: State, client: int) -> None:
    lease = state.leases.get(client)
    if lease is None or not is_due(lease.until, state.now):
        return
    for attempt in list(lease.attempts):
        fence(state, attempt)
    del state.leases[client]
    index, attempts = state.index, state.attempts
    for slot in index.running_by("client", lambda it: attempts[it.attempt].client, {client}):
        take_outcome(state, slot, index.read(slot), Phase.RUNNING, Outcome.LAPSED)


def _close(state: State, slot: int) -> None:
    effect, detail = state.index.read(slot), state.detail(slot)
    if effect.status not in WAITING:
        return
    if state.runs_by_number[effect.run].cancelled:
        refuse(state, slot, effect, Reason.CANCELLED)
    elif detail.holds > 0 and is_due(detail.expires, state.now):
        refuse(state, slot, effect, Reason.EXPIRED)


def _refuse_follower(state: State, slot: int) -> None:
    """Undecided holds stay: each is still its approver's to answer."""
    effect, detail = state.index.read(slot), state.detail(slot)
    if effect.status is Status.READY and not approved(state, detail) and doomed(detail):
        refuse(state, slot, effect, Reason.GROUP)
