"""The state machine's one entry point, and the commands about an effect that already exists."""

from collections.abc import Callable
from heapq import heappush
from typing import Any

from effectgate.core import changes, claims, limits, memory, premises, runs
from effectgate.core import commands as c
from effectgate.core.commands import Verdict
from effectgate.core.facts import FINISHED, WAITING, phase, stage
from effectgate.core.guards import at_least_one, deadline_after, later
from effectgate.core.index import Effect
from effectgate.core.moves import move, refuse, take_outcome
from effectgate.core.runs import CONFLICT
from effectgate.core.state import Alarm, State
from effectgate.core.sweep import sweep
from effectgate.core.table import HEAR, Code, Hear, Reason, Status


def advance(state: State, time: int) -> None:
    state.now = later(state.now, time)
    sweep(state)


def step(state: State, command: c.Command) -> Verdict:
    """Apply one command at the time of the last `advance`."""
    verdict = _HANDLERS[type(command)](state, command)
    sweep(state)
    state.record += 1
    return verdict


def _on_effect(handler: Callable[[State, int, Effect, Any], Verdict]) -> Callable[..., Verdict]:
    def find(state: State, command: c.Report | c.Decide | c.Withdraw) -> Verdict:
        slot = state.slot(command.run, command.key)
        return CONFLICT if slot is None else handler(state, slot, state.index.read(slot), command)

    return find


def _report(state: State, slot: int, effect: Effect, command: c.Report) -> Verdict:
    taken = take_outcome(state, slot, effect, phase(state, slot, effect, command), command.outcome)
    return Verdict(Code.OK if taken else Code.UNCHANGED, subject=slot)


_UNHEARD = {
    Hear.UNCHANGED: (Code.UNCHANGED, Reason.NONE),
    Hear.CONFLICT: (Code.CONFLICT, Reason.NONE),
    Hear.EDIT_DENIED: (Code.CONFLICT, Reason.DENIED),
    Hear.NO_RESULT: (Code.CONFLICT, Reason.NO_RESULT),
}


def _decide(state: State, slot: int, effect: Effect, command: c.Decide) -> Verdict:
    detail = state.detail(slot)
    earlier = effect if detail.original is None else state.index.read(detail.original)
    result_known = detail.original is not None and earlier.status in FINISHED
    hear = HEAR[stage(effect, detail, command), command.answer, command.edit_denied, result_known]
    if hear in _UNHEARD:
        return Verdict(*_UNHEARD[hear], subject=slot)
    detail.answer, detail.answered_at = command.answer, state.record
    if hear is Hear.APPROVE:
        if command.call != (detail.edit or effect.proposed):
            detail.edit = command.call
            state.edited_at[command.run, command.key] = state.record
        detail.expires = deadline_after(state.now, command.hold_time or state.hold_time)
        heappush(state.alarms, (detail.expires, Alarm.HOLD, slot))
        move(state, slot, effect, Status.READY)
    elif hear is Hear.REJECT:
        refuse(state, slot, effect, Reason.REJECTED)
    else:
        effect.result_at = earlier.result_at
        move(state, slot, effect, earlier.status)
    return Verdict(Code.OK, subject=slot)


def _withdraw(state: State, slot: int, effect: Effect, command: c.Withdraw) -> Verdict:
    if effect.status not in WAITING:
        return Verdict(Code.UNCHANGED, subject=slot)
    refuse(state, slot, effect, Reason.WITHDRAWN)
    return Verdict(Code.OK, subject=slot)


def _configure(state: State, command: c.Configure) -> Verdict:
    state.hold_time = at_least_one(command.hold_time)
    state.configured_at.append(state.record)
    return runs.OK


_HANDLERS: dict[type[c.Command], Callable[[State, Any], Verdict]] = {
    c.Submit: premises.submit,
    c.Report: _on_effect(_report),
    c.Decide: _on_effect(_decide),
    c.Withdraw: _on_effect(_withdraw),
    c.Enter: runs.enter,
    c.Cancel: runs.cancel,
    c.Begin: runs.begin,
    c.Finish: runs.finish,
    c.Renew: runs.renew,
    c.Configure: _configure,
    c.Tick: lambda state, command: runs.OK,
    c.Commit: memory.commit,
    c.Lock: memory.lock,
    c.Retract: memory.retract,
    c.Reclaim: memory.reclaim,
    c.Declare: claims.declare,
    c.Extend: claims.extend,
    c.End: claims.end,
    c.Apply: changes.apply,
    c.Undo: changes.undo,
    c.Grant: limits.grant,
}
