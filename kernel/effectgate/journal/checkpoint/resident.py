"""What always stays in memory, and is written whole: open work, cells, claims and changes."""

from typing import NamedTuple

import msgspec

from effectgate.core.cells import Cells, Retraction, Txn, Version
from effectgate.core.commands import Declare, Op
from effectgate.core.facts import FINISHED
from effectgate.core.index import OPEN_ATTEMPT
from effectgate.core.intents import LIVE, Intent, Intents
from effectgate.core.state import Alarm, Attempt, Lease, Life, State
from effectgate.core.table import Standing, Status, Touch
from effectgate.journal.records import pack

_FINAL = FINISHED | {Status.REFUSED}


class _Open(NamedTuple):
    now: int
    hold_time: int
    configured_at: list[int]
    leases: list[tuple[int, int]]
    attempts: list[tuple[int, int, list[int], set[int]]]  # id, client, inner, saw
    undecided: set[int]
    doubts: set[int]
    alarms: list[tuple[int, Alarm, int]]


class _Cells(NamedTuple):
    latest: int
    horizon: int
    forgotten: int
    # As `Txn`, with its readers' numbers.
    txns: list[tuple[int, int, int, bool, tuple[str, ...], bool, bool, list[int], list[int]]]
    versions: list[tuple[str, list[tuple[int, int | None, int | None]]]]
    log: list[tuple[int, int | None, tuple[str, ...]]]
    retractions: list[Retraction]
    leases: list[tuple[int, set[str], set[str]]]


class _Intent(NamedTuple):
    declared: Declare
    version: int
    place: int
    ops: list[Op]
    as_of: int
    standing: Standing
    token: int
    expires: int
    is_outdated: bool
    depends: list[int]
    ended_at: int | None


class _Intents(NamedTuple):
    declared: int
    intents: list[_Intent]
    integrated: list[tuple[int, tuple[Op, ...]]]
    bases: dict[str, int]


class _Families(NamedTuple):
    cells: _Cells
    intents: _Intents
    changes: dict[int, dict[str, Touch] | None]
    changed_by: dict[str, dict[int, None]]


_unpack_open = msgspec.msgpack.Decoder(_Open).decode
_unpack_families = msgspec.msgpack.Decoder(_Families).decode


def pack_open(state: State) -> bytes:
    leases = sorted(state.leases.items())
    attempts = sorted(
        (
            it.id,
            it.client,
            [each.id for each in it.inner if each.life is Life.ACTIVE],
            sorted(it.saw),
        )
        for _, lease in leases
        for it in lease.attempts
    )
    active = {attempt[0] for attempt in attempts}

    def can_matter(time: int, alarm: Alarm, subject: int) -> bool:
        match alarm:
            case Alarm.HOLD:
                return state.index.read(subject).status not in _FINAL
            case Alarm.ATTEMPT:
                return subject in active
            case Alarm.LEASE:
                return subject in state.leases and state.leases[subject].until == time
        return state.intents.by_token[subject - 1].expires == time

    return pack((
        state.now, state.hold_time, state.configured_at,
        [(client, lease.until) for client, lease in leases], attempts, sorted(state.undecided),
        sorted(state.doubts), sorted(alarm for alarm in set(state.alarms) if can_matter(*alarm)),
    ))  # fmt: skip


def restore_open(state: State, packed: bytes) -> None:
    kept = _unpack_open(packed)
    state.now, state.hold_time, state.configured_at = kept[:3]
    state.undecided, state.doubts, state.alarms = kept[-3:]
    state.leases = {client: Lease(until) for client, until in kept.leases}
    for number, client, _, saw in kept.attempts:
        state.attempts[number] = attempt = Attempt(number, client, saw=saw)
        state.leases[client].attempts.add(attempt)
        state.index.bind(OPEN_ATTEMPT, number, b"", 1)
    for number, _, inner, _ in kept.attempts:
        state.attempts[number].inner = [state.attempts[each] for each in inner]


def pack_families(state: State) -> bytes:
    cells, intents = _kept_cells(state), _kept_intents(state.intents)
    return pack((cells, intents, state.changes, state.changed_by))


def restore_families(state: State, packed: bytes) -> None:
    cells, intents, state.changes, state.changed_by = _unpack_families(packed)
    state.cells, state.intents = _cells_of(cells), _intents_of(intents)


def pass_families_on(old: State, new: State) -> None:
    new.cells, new.intents = old.cells, old.intents
    new.changes, new.changed_by = old.changes, old.changed_by


def _kept_cells(state: State) -> tuple[object, ...]:
    cells = state.cells
    txns = {txn.number: txn for txn in cells.txns.values()} | cells.spoiled
    versions = []
    for key, history in cells.versions.items():
        versions.append((key, [(number, by and by.number, at) for number, by, at in history]))
        for _, writer, _ in history:
            if writer is not None:
                txns[writer.number] = writer
    kept = [
        (t.id, t.number, t.record, t.cascades, t.keys, t.tainted, t.retracted,
         [reader.number for reader in t.readers] if t.readers else (), t.effects)
        for t in txns.values()
    ]  # fmt: skip
    log = [entry if entry[1] is not None else (*entry[:2], sorted(entry[2])) for entry in cells.log]
    active = {attempt.id for lease in state.leases.values() for attempt in lease.attempts}
    leases = [(it, *map(sorted, held)) for it, held in cells.leases.items() if it in active]
    ends = cells.latest, cells.horizon, cells.forgotten
    return (*ends, kept, versions, log, cells.retractions, leases)


def _cells_of(kept: _Cells) -> Cells:
    cells = Cells()
    cells.latest, cells.horizon, cells.forgotten = kept[:3]
    txns = {it[1]: Txn(*it[:7], [], it[8]) for it in kept.txns}
    for txn, fields in zip(txns.values(), kept.txns, strict=True):
        if txn.number > cells.horizon:
            cells.txns[txn.id], txn.readers = txn, [txns[number] for number in fields[7]]
        elif txn.tainted:
            cells.spoiled[txn.number] = txn
    for key, history in kept.versions:
        for number, writer, position in history:
            cells.add(key, Version(number, None if writer is None else txns[writer], position))
    cells.log.extend(kept.log)
    cells.retractions = kept.retractions
    cells.leases = {holder: (keys, prefixes) for holder, keys, prefixes in kept.leases}
    return cells


def _kept_intents(intents: Intents) -> tuple[object, ...]:
    known, todo = dict[int, Intent](), [*intents.by_id.values(), *intents.by_token]
    while todo:
        if (intent := todo.pop()).place not in known:
            known[intent.place] = intent
            todo += intent.depends
    kept = [
        (it.declared, it.version, it.place, it.ops, it.as_of, it.standing, it.token, it.expires,
         it.is_outdated, [each.place for each in it.depends], it.ended_at)
        for _, it in sorted(known.items())
    ]  # fmt: skip
    integrated = [(intent.place, ops) for intent, ops in intents.integrated]
    return intents.declared, kept, integrated, intents.bases


def _intents_of(kept: _Intents) -> Intents:
    intents = Intents()
    intents.declared, intents.bases = kept.declared, kept.bases
    known = {it.place: Intent(*it[:9], ended_at=it.ended_at) for it in kept.intents}
    for intent, fields in zip(known.values(), kept.intents, strict=True):
        intent.depends = [known[place] for place in fields.depends]
        intents.by_id[intent.declared.id] = intent
        if intent.standing in LIVE:
            intents.reserve(intent, intent.ops)
            for each in intent.depends:
                each.dependents.add(intent)
    # The next sweep finds whom each waiter follows.
    intents.unsettled = {it for it in known.values() if it.standing is Standing.QUEUED}
    intents.by_token = sorted((it for it in known.values() if it.token), key=lambda it: it.token)
    intents.integrated = [(known[place], ops) for place, ops in kept.integrated]
    return intents
