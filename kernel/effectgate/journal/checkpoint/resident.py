"""What always stays in memory, and is written whole: open work, cells, claims and changes."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, cast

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
_PART_ITEMS = 16_384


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
    retractions: list[Retraction]
    leases: list[tuple[int, set[str], set[str]]]


# As `Txn`, with its readers' numbers.
_Txn = tuple[int, int, int, bool, tuple[str, ...], bool, bool, list[int], list[int]]
_Versions = tuple[str, list[tuple[int, int | None, int | None]]]
_LogEntry = tuple[int, int | None, tuple[str, ...]]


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


def pack_families(state: State) -> Iterator[bytes]:
    """In parts, so that a large memory is never copied whole, and the store hears from us often."""
    cells, intents = state.cells, state.intents
    active = {attempt.id for lease in state.leases.values() for attempt in lease.attempts}
    leases = [(it, *map(sorted, held)) for it, held in cells.leases.items() if it in active]
    integrated = [(intent.place, ops) for intent, ops in intents.integrated]
    yield pack((
        (cells.latest, cells.horizon, cells.forgotten, cells.retractions, leases),
        (intents.declared, integrated, intents.bases), state.changes, state.changed_by,
    ))  # fmt: skip
    versions = (
        (key, [(number, writer and writer.number, at) for number, writer, at in history])
        for key, history in cells.versions.items()
    )
    log = (entry if entry[1] is not None else (*entry[:2], sorted(entry[2])) for entry in cells.log)
    for items in _kept_txns(cells), versions, log, _kept_intents(intents):
        while len(part := [*islice(items, _PART_ITEMS)]) == _PART_ITEMS:
            yield pack(part)
        yield pack(part)


def _items(parts: Iterator[bytes], shape: Any) -> Iterator[Any]:
    while True:
        yield from (part := msgspec.msgpack.decode(next(parts), type=list[shape]))
        if len(part) < _PART_ITEMS:
            return


def restore_families(state: State, parts: Iterator[bytes]) -> None:
    cells, intents, state.changes, state.changed_by = _unpack_families(next(parts))
    state.cells = _cells_of(cells, parts)
    state.intents = _intents_of(intents, [*_items(parts, _Intent)])


def pass_families_on(old: State, new: State) -> None:
    new.cells, new.intents = old.cells, old.intents
    new.changes, new.changed_by = old.changes, old.changed_by


def _kept_txns(cells: Cells) -> Iterator[tuple[object, ...]]:
    writers = (version.writer for history in cells.versions.values() for version in history)
    for t in dict.fromkeys(chain(cells.txns.values(), cells.spoiled.values(), writers)):
        if t is not None:
            readers = [reader.number for reader in t.readers] if t.readers else ()
            yield (
                t.id, t.number, t.record, t.cascades, t.keys, t.tainted, t.retracted, readers,
                t.effects,
            )  # fmt: skip


def _cells_of(kept: _Cells, parts: Iterator[bytes]) -> Cells:
    cells, txns = Cells(), dict[int, Txn]()
    cells.latest, cells.horizon, cells.forgotten, cells.retractions = kept[:4]
    cells.leases = {holder: (keys, prefixes) for holder, keys, prefixes in kept.leases}
    for fields in _items(parts, _Txn):
        txn = txns[fields[1]] = Txn(*fields)
        if txn.number > cells.horizon:
            cells.txns[txn.id] = txn
        elif txn.tainted:
            cells.spoiled[txn.number] = txn
    for txn in cells.txns.values():
        txn.readers = [txns[number] for number in cast(list[int], txn.readers)]
    for key, history in _items(parts, _Versions):
        for number, writer, position in history:
            cells.add(key, Version(number, None if writer is None else txns[writer], position))
    cells.log.extend(_items(parts, _LogEntry))
    return cells


def _kept_intents(intents: Intents) -> Iterator[tuple[object, ...]]:
    known, todo = dict[int, Intent](), [*intents.by_id.values(), *intents.by_token]
    while todo:
        if (intent := todo.pop()).place not in known:
            known[intent.place] = intent
            todo += intent.depends
    for _, it in sorted(known.items()):
        yield (
            it.declared, it.version, it.place, it.ops, it.as_of, it.standing, it.token, it.expires,
            it.is_outdated, [each.place for each in it.depends], it.ended_at,
        )  # fmt: skip


def _intents_of(kept: _Intents, each_kept: list[_Intent]) -> Intents:
    intents = Intents()
    intents.declared, intents.bases = kept.declared, kept.bases
    known = {it.place: Intent(*it[:9], ended_at=it.ended_at) for it in each_kept}
    for intent, fields in zip(known.values(), each_kept, strict=True):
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
