"""Changes of an effect's status, and the upkeep of the indexes that depend on it."""

from heapq import heappush

from effectgate.core.facts import (
    ENDED,
    MAY_HAVE_HAPPENED,
    WAITING,
    calls_of,
    can_be_original,
    lookalikes,
)
from effectgate.core.index import ALIKE, PLAIN_TREE, Effect
from effectgate.core.state import Detail, HoldChange, State, Tree
from effectgate.core.table import SETTLE, Outcome, Phase, Reason, Status


def move(state: State, slot: int, effect: Effect, status: Status) -> None:
    """The only way in which a status changes outside the C loop."""
    before, effect.status = effect.status, status
    state.index.write(slot, effect)
    run, detail = state.runs_by_number[effect.run], state.detail(slot)
    _set_member(run.waiting, slot, status in WAITING)
    if status is Status.READY:
        state.unswept.add(slot)
    if before in ENDED and status not in ENDED:
        enqueue(slot, effect, detail)
    if Status.HELD in (before, status):
        _track_hold(state, run.tree, slot, detail, status is Status.HELD)
    if can_be_original(effect) and (status is Status.RUNNING or before not in MAY_HAVE_HAPPENED):
        _track_release(state, run.tree, slot, effect)
    if Status.DOUBT in (before, status):
        _track_doubt(state, run.tree, slot, effect)


def enqueue(slot: int, effect: Effect, detail: Detail) -> None:
    if detail.group is not None and effect.ordered:
        heappush(detail.group.queues.setdefault(detail.parent, []), slot)


def refuse(state: State, slot: int, effect: Effect, reason: Reason) -> None:
    detail = state.writable_detail(slot)
    detail.reason = reason
    move(state, slot, effect, Status.REFUSED)
    if detail.holds == 0 or reason is Reason.GROUP:
        return
    # A hold has fallen: the next sweep refuses what followed it without an approval of its own.
    for follower in detail.followers:
        state.details[follower].behind_fallen = True
    state.unswept |= detail.followers
    if detail.group is not None and not detail.group.fallen:
        detail.group.fallen = True
        state.unswept.update(detail.group.members)


def take_outcome(state: State, slot: int, effect: Effect, phase: Phase, outcome: Outcome) -> bool:
    status = SETTLE[phase, outcome, effect.kind]
    if status is None:
        return False
    effect.outcome, effect.result_at = outcome, state.record
    move(state, slot, effect, status)
    return True


def _set_member(slots: set[int], slot: int, is_member: bool) -> None:
    (slots.add if is_member else slots.discard)(slot)


def _track_hold(state: State, tree: Tree, slot: int, detail: Detail, undecided: bool) -> None:
    _set_member(state.undecided, slot, undecided)
    _set_member(tree.undecided, slot, undecided)
    state.index.bind(PLAIN_TREE, tree.root, b"", not tree.undecided)
    ending = detail.reason if detail.answer is None else detail.answer
    state.hold_changes.append(HoldChange(slot, detail.holds, None if undecided else ending))


def _track_release(state: State, tree: Tree, slot: int, effect: Effect) -> None:
    for call in calls_of(state, slot, effect):
        if (alike := lookalikes(state, tree.root, call)) is None:
            state.index.bind(ALIKE, tree.root, call, slot)
        else:
            alike.released.append(slot)


def _track_doubt(state: State, tree: Tree, slot: int, effect: Effect) -> None:
    in_doubt = effect.status is Status.DOUBT
    _set_member(state.doubts, slot, in_doubt)
    for call in calls_of(state, slot, effect):
        if (alike := lookalikes(state, tree.root, call)) is not None:
            _set_member(alike.doubts, slot, in_doubt and can_be_original(effect))
