"""The commands about shared memory. Each answers as its namesake in proofs/Spec/Memory."""

from collections.abc import Iterable

from effectgate.core import premises
from effectgate.core.cells import ABSENT, CELLS, Cells, Flaw, Retraction, Txn, Version, taint
from effectgate.core.commands import Commit, Lock, Read, Reclaim, Retract, Verdict
from effectgate.core.facts import MAY_HAVE_HAPPENED, WAITING, lives
from effectgate.core.runs import CONFLICT, OK, UNCHANGED
from effectgate.core.state import Life, State
from effectgate.core.table import EXCLUDES, Anomaly, Code, Reason

_ANOMALIES = {
    Reason.STALE: Anomaly.STALE_GENERATION,
    Reason.RETRACTED: Anomaly.CAUSAL_CASCADE,
    Reason.PHANTOM: Anomaly.PHANTOM_TOOL,
}


def _flaw_of(cells: Cells, command: Commit) -> Flaw | None:
    """The lowest anomaly that the commit would bring about and that its level excludes."""
    checked, level, snapshot = command.reads, command.level, command.snapshot
    if snapshot is not None:
        if snapshot < cells.horizon:
            return Flaw(Reason.STALE, CELLS, snapshot, cells.latest)
        written = (Read(key, snapshot) for key, _ in command.writes)
        checked = (*written, *(read for read in checked if not read.key.startswith(CELLS)))
    tainted = taint(cells.sources(command.reads)) if cells.retractions else None
    flaws = *map(cells.change, checked), tainted
    if not any(flaws):
        return None
    return min((f for f in flaws if f and EXCLUDES[level, _ANOMALIES[f.reason]]), default=None)


def obstacle(state: State, command: Commit) -> tuple[Verdict | None, Flaw | None]:
    """The verdict of a commit that is to change nothing."""
    if (earlier := state.cells.txns.get(command.txn)) is not None:
        return Verdict(Code.UNCHANGED, number=earlier.number), None
    if command.run is not None and command.run in state.runs and state.runs[command.run].cancelled:
        return Verdict(Code.REFUSED, Reason.CANCELLED), None
    if command.attempt is not None and not lives(state, command.attempt, Life.ACTIVE):
        return Verdict(Code.REFUSED, Reason.FENCED), None
    if flaw := _flaw_of(state.cells, command):
        return Verdict(Code.REFUSED, flaw.reason), flaw
    if not state.cells.leases:
        return None, None
    return contention(state, command.holder, [key for key, _ in command.writes], False), None


def contention(state: State, holder: int | None, keys: list[str], prefix: bool) -> Verdict | None:
    """Only the older of two lease holders waits for the other, so waits form no cycle."""
    leases, verdict = state.cells.leases, None
    for dead in [each for each in leases if not lives(state, each, Life.ACTIVE)]:
        del leases[dead]
    may_wait = holder not in leases
    for other, (theirs, prefixes) in leases.items():
        if other == holder:
            may_wait = True
        elif any(
            key in theirs
            or key.startswith(tuple(prefixes))
            or (prefix and any(name.startswith(key) for name in theirs | prefixes))
            for key in keys
        ):
            if not may_wait:
                return Verdict(Code.REFUSED, Reason.LEASED)
            verdict = Verdict(Code.WAITING, Reason.LEASED)
    return verdict


def lock(state: State, command: Lock) -> Verdict:
    if not lives(state, command.holder, Life.ACTIVE):
        return Verdict(Code.REFUSED, Reason.FENCED)
    if verdict := contention(state, command.holder, [command.key], command.is_prefix):
        return verdict
    held = state.cells.leases.setdefault(command.holder, (set(), set()))
    held[command.is_prefix].add(command.key)
    return OK


def commit(state: State, command: Commit) -> Verdict:
    cells, keys = state.cells, tuple(key for key, _ in command.writes)
    if verdict := obstacle(state, command)[0]:
        return verdict
    siblings = premises.fresh_siblings(state, command.within) if command.within else ()
    cascades = EXCLUDES[command.level, Anomaly.CAUSAL_CASCADE]
    number = _next_number(state, command.txn, keys)
    txn = cells.txns[command.txn] = Txn(command.txn, number, state.record, cascades, keys)
    for source in cells.sources(command.reads):
        txn.tainted |= source.tainted
        if source.number > cells.horizon:
            source.readers.append(txn)
    for position, (key, has_value) in enumerate(command.writes):
        cells.add(key, Version(number, txn, position if has_value else None))
    for basis in siblings:
        basis.reads = {name: read._replace(at=number) for name, read in basis.reads.items()}
    for name in command.effects:
        if (slot := state.slot(*name)) is not None:
            premises.rest_on(state, slot, {txn: CELLS})
    return Verdict(Code.OK, number=number)


def _next_number(state: State, txn: int | None, keys: tuple[str, ...]) -> int:
    state.cells.latest += 1
    state.cells.log.append((state.now, txn, keys))
    return state.cells.latest


def retract(state: State, command: Retract) -> Verdict:
    cells = state.cells
    if (root := cells.txns.get(command.txn)) is None:
        return CONFLICT
    if root.retracted:
        return UNCHANGED
    reached, todo = {root}, [root]
    while todo:
        readers = set(todo.pop().readers) - reached
        reached |= readers
        todo += readers
    gone = [txn for txn in reached if (txn is root or txn.cascades) and not txn.retracted]
    gone.sort(key=lambda txn: txn.number)
    for txn in reached:
        txn.tainted = True
    for txn in gone:
        txn.retracted = True
    keys = {key for txn in gone for key in txn.keys if not _survives(cells.current(key))}
    number = _next_number(state, None, tuple(keys))
    for key in keys:
        # Under a new number, so that whoever read the retracted value finds it changed.
        restored = next(filter(_survives, reversed(cells.versions[key])), ABSENT)
        cells.add(key, restored._replace(number=number))
    refused, performed = _stop_effects(state, (slot for txn in reached for slot in txn.effects))
    cells.retractions.append(Retraction(state.record, [t.id for t in gone], refused, performed))
    return Verdict(Code.OK, number=len(gone))


def _survives(version: Version) -> bool:
    return version.writer is None or not version.writer.retracted


def _stop_effects(state: State, slots: Iterable[int]) -> tuple[list[int], list[int]]:
    refused, performed = [], []
    for slot in sorted(set(slots)):
        effect = state.index.read(slot)
        if effect.status in WAITING and (flaw := taint(state.bases[slot].sources)):
            premises.refuse_for(state, slot, effect, flaw)
            refused.append(slot)
        elif effect.status in MAY_HAVE_HAPPENED:
            performed.append(slot)
    return refused, performed


def reclaim(state: State, command: Reclaim) -> Verdict:
    cells, touched = state.cells, set[str]()
    while cells.horizon < min(command.horizon, cells.latest):
        cells.horizon += 1
        _, txn_id, keys = cells.log.popleft()
        touched.update(keys)
        if txn_id is not None:
            txn = cells.txns.pop(txn_id)
            txn.readers, txn.effects, txn.keys = [], [], ()
            if txn.tainted:
                cells.spoiled[txn.number] = txn
    for key in touched & cells.versions.keys():
        versions = cells.versions[key]
        # What a retraction past the horizon could roll back to stays, and all that came after.
        for at in range(cells.count_up_to(key, cells.horizon) - 1, -1, -1):
            if _survives(versions[at]):
                del versions[:at]
                break
        last = versions[-1]
        if last.number <= cells.horizon and last.position is None and key.startswith(CELLS):
            cells.forget(key)
    return Verdict(Code.OK, number=cells.horizon)
