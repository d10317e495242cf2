"""What belongs to one run, attempt or effect: each is a blob, and is loaded when it is needed.

A query may load an object, and may fill the caches inside it. Those are left out here, so that only
a record can change an object's bytes.
"""

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, cast

import msgspec

from effectgate.core import index as spaces
from effectgate.core.cells import Basis, Flaw, Txn
from effectgate.core.commands import Claim, Read
from effectgate.core.facts import ENDED
from effectgate.core.limits import FOR_EVER
from effectgate.core.moves import enqueue
from effectgate.core.runs import mark
from effectgate.core.state import (
    Account,
    Attempt,
    Detail,
    Group,
    HoldChange,
    Life,
    Lookalikes,
    Run,
    State,
    Tree,
)
from effectgate.core.table import Answer, Outcome, Reason
from effectgate.journal.checkpoint import index as kinds
from effectgate.journal.checkpoint.index import LayeredIndex
from effectgate.journal.checkpoint.paging import CHUNK_ITEMS, Numbered, Paged
from effectgate.journal.checkpoint.shelf import Shelf
from effectgate.journal.records import pack

Name = tuple[int, int, bytes]  # in the index
_Entry = tuple[tuple[int, int], tuple[int, int]]  # of an account
_SPENT = Outcome.DONE, Outcome.FAILED, Outcome.HAPPENED


class Counts(NamedTuple):
    effects: int = 0
    runs: int = 0
    hold_changes: int = 0
    kinds: tuple[int, ...] = ()  # the spaces that have objects, and EFFECT if any was edited


class _Run(NamedTuple):
    id: str
    parent: int | None
    cancelled: bool
    closed: bool
    children: list[int]
    waiting: list[int]
    undecided: list[int]  # a root's
    edited_at: list[tuple[str, int]]
    since: int  # no earlier record is about it


class _Detail(NamedTuple):
    group: tuple[int, str] | None
    parent: str | None
    is_in_advance: bool
    edit: bytes | None
    reason: Reason
    behind: set[int]
    followers: set[int]
    behind_fallen: bool
    holds: int
    answer: Answer | None
    expires: int
    original: int | None
    held_at: int
    answered_at: int | None


class _Basis(NamedTuple):
    is_declared: bool
    reads: list[Read]
    sources: list[tuple[int, int, int, str]]  # a transaction's id, number and record, and a key
    claim: Claim | None
    flaw: Flaw | None
    told: tuple[int, int] | None


_UNPACK: dict[int, Callable[[bytes], Any]] = {
    kind: msgspec.msgpack.Decoder(shape).decode
    for kind, shape in {
        kinds.RUN: _Run,
        kinds.ATTEMPT: tuple[int, Life],
        kinds.GROUP: tuple[list[int], bool],
        kinds.DETAIL: _Detail,
        kinds.BASIS: _Basis,
        kinds.LOOKALIKES: tuple[list[int], set[int]],
        kinds.ACCOUNT: tuple[int, int, list[_Entry], list[int]],
        kinds.HOLD_CHANGES: list[tuple[int, int, Answer | None, Reason | None]],
    }.items()
}


def _account_name(key: tuple[int, str]) -> Name:
    return kinds.ACCOUNT, key[0] + 1, key[1].encode()


class Objects:
    """Makes a state's collections load from a checkpoint, and writes back what has changed."""

    def __init__(self, state: State, index: LayeredIndex, shelf: Shelf, counts: Counts) -> None:
        self._record = state.record
        # The state holds this. A cycle would keep its index in memory until the next collection.
        self._state = state = cast(State, weakref.proxy(state))
        self._index: LayeredIndex = weakref.proxy(index)
        self._shelf, self._counts = shelf, counts
        self.looked_up: dict[Name, tuple[int, bytes] | None] = {}  # each with its blob
        self.large_bytes = 0  # of those that make a checkpoint slow
        self._runs: dict[int, Run] = {}
        self._kept_runs: dict[int, _Run] = {}
        self._chunks: dict[int, list[HoldChange]] = {}
        loaders: dict[int, tuple[str, Callable[[Any], object]]] = {
            kinds.RUN: ("runs", self._load_run_id),
            spaces.EFFECT: ("edited_at", lambda name: name[0] in state.runs),
            kinds.ATTEMPT: ("attempts", self._load_attempt),
            kinds.GROUP: ("groups", self._load_group),
            kinds.DETAIL: ("details", self._load_detail),
            kinds.BASIS: ("bases", self._load_basis),
            kinds.LOOKALIKES: ("lookalikes", self._load_lookalikes),
            kinds.ACCOUNT: ("accounts", self._load_account),
        }
        for attribute, load in map(loaders.__getitem__, loaders.keys() & counts.kinds):
            setattr(state, attribute, Paged(load))
        state.runs_by_number = cast(Any, Numbered(counts.runs, self._run))
        state.hold_changes = cast(Any, Numbered(counts.hold_changes, self._hold_change))

    def _fetch(self, kind: int, scope: int, name: bytes = b"") -> Any:
        """None the second time too, since the object is then in memory."""
        if (full := (kind, scope, name)) in self.looked_up:
            return None
        if (number := self._index.shelved(*full)) is None:
            self.looked_up[full] = None
            return None
        data = self._shelf.get(number)
        self.looked_up[full] = number, data
        self.large_bytes += len(data) if len(data) > 4096 else 0
        return _UNPACK[kind](data)

    def _load_run_id(self, run_id: str) -> None:
        if (number := self._index.shelved(kinds.RUN_ID, 0, run_id.encode())) is not None:
            self._run(number)

    def _run(self, number: int) -> Run:
        line: list[tuple[int, _Run]] = []
        above: int | None = number
        while above is not None and above not in self._runs:
            line.append((above, self._fetch(kinds.RUN, above)))
            above = line[-1][1].parent
        for each in reversed(line):
            self._add_run(*each)
        return self._runs[number]

    def _add_run(self, number: int, kept: _Run) -> None:
        state, parent = self._state, None if kept.parent is None else self._runs[kept.parent]
        tree = parent.tree if parent else Tree(number, set(kept.undecided))
        children = cast(Any, Numbered(len(kept.children), lambda at: self._run(kept.children[at])))
        run = Run(kept.id, number, parent, tree, kept.cancelled, kept.closed, children)
        run.waiting, self._kept_runs[number] = set(kept.waiting), kept
        self._runs[number] = state.runs[kept.id] = run
        state.edited_at.update(((kept.id, key), record) for key, record in kept.edited_at)
        mark(state, run)

    def since(self, run: Run) -> int:
        return kept.since if (kept := self._kept_runs.get(run.number)) else self._record

    def _hold_change(self, at: int) -> HoldChange:
        if (chunk := at // CHUNK_ITEMS) not in self._chunks:
            self._chunks[chunk] = [
                HoldChange(slot, hold, reason if answer is None else answer)
                for slot, hold, answer, reason in self._fetch(kinds.HOLD_CHANGES, chunk)
            ]
        return self._chunks[chunk][at % CHUNK_ITEMS]

    def _load_attempt(self, attempt: int) -> None:
        # A forged record may name any number.
        if 0 <= attempt < 2**64 and (kept := self._fetch(kinds.ATTEMPT, attempt)):
            self._state.attempts[attempt] = Attempt(attempt, *kept)

    def _load_group(self, key: tuple[int, str]) -> None:
        state = self._state
        if key[0] < self._counts.runs and (
            kept := self._fetch(kinds.GROUP, key[0], key[1].encode())
        ):
            state.groups[key] = Group(*kept)
            for slot in kept[0]:
                if (effect := state.index.read(slot)).status not in ENDED:
                    # Its detail may be what is being loaded, and so not have its group yet.
                    enqueue(slot, effect, Detail(state.groups[key], state.details[slot].parent))

    def _load_detail(self, slot: int) -> None:
        if slot < self._counts.effects and (kept := self._fetch(kinds.DETAIL, slot)):
            detail = self._state.details[slot] = Detail(None, *kept[1:])
            detail.group = kept.group and self._state.groups[kept.group]

    def _load_basis(self, slot: int) -> None:
        if slot < self._counts.effects and (kept := self._fetch(kinds.BASIS, slot)):
            reads = {(read.key, read.is_prefix): read for read in kept.reads}
            sources = {self._txn(*txn): key for *txn, key in kept.sources}
            self._state.bases[slot] = Basis(kept.is_declared, reads, sources, *kept[3:])

    def _txn(self, txn: int, number: int, record: int) -> Txn:
        cells = self._state.cells
        if number > cells.horizon:
            return cells.txns[txn]
        return cells.spoiled.get(number) or Txn(txn, number, record, False, ())

    def _load_lookalikes(self, key: tuple[int, bytes]) -> None:
        if key[0] < self._counts.runs and (kept := self._fetch(kinds.LOOKALIKES, *key)):
            self._state.lookalikes[key] = Lookalikes(*kept)

    def _load_account(self, key: tuple[int, str]) -> None:
        if key[0] < self._counts.runs and (kept := self._fetch(*_account_name(key))):
            account = self._state.accounts[key] = Account(kept[0], kept[1], slots=kept[3])
            account.entries.update(kept[2])

    def shelve(self) -> Counts:
        state, packed = self._state, self._pack()
        kept = {*self._counts.kinds, *([spaces.EFFECT] if len(state.edited_at) else [])}
        for name, data in sorted(packed.items()):
            if (old := self.looked_up.get(name)) is None or old[1] != data:
                self._shelf.discard(old[:1] if old else ())
                self._index.bind(*name, self._shelf.put(data, is_wanted_soon=True))
                kept.add(name[0])
        for run in state.runs_by_number[self._counts.runs :]:
            self._index.bind(kinds.RUN_ID, 0, run.id.encode(), run.number)
        sizes = len(state.index), len(state.runs_by_number), len(state.hold_changes)
        return Counts(*sizes, tuple(sorted(kept)))

    def _pack(self) -> dict[Name, bytes]:
        state, packed = self._state, dict[Name, bytes]()
        edits: dict[str, list[tuple[str, int]]] = {}
        for (run_id, key), record in sorted(state.edited_at.items()):
            edits.setdefault(run_id, []).append((key, record))
        for run in state.runs.values():
            packed[kinds.RUN, run.number, b""] = pack(self._kept_run(run, edits.get(run.id, [])))
        for attempt in state.attempts.values():
            if attempt.life is not Life.ACTIVE:
                packed[kinds.ATTEMPT, attempt.id, b""] = pack((attempt.client, attempt.life))
        group_keys = {group: key for key, group in state.groups.items()}
        for group, (number, name) in group_keys.items():
            packed[kinds.GROUP, number, name.encode()] = pack((group.members, group.fallen))
        for slot, it in state.details.items():
            packed[kinds.DETAIL, slot, b""] = pack((
                it.group and group_keys[it.group], it.parent, it.is_in_advance, it.edit, it.reason,
                sorted(it.behind), sorted(it.followers), it.behind_fallen, it.holds, it.answer,
                it.expires, it.original, it.held_at, it.answered_at,
            ))  # fmt: skip
        for slot, basis in state.bases.items():
            packed[kinds.BASIS, slot, b""] = pack(_kept_basis(basis))
        for (root, call), alike in state.lookalikes.items():
            full = kinds.LOOKALIKES, root, call
            if len(alike.released) > 1 or alike.doubts or self.looked_up.get(full):
                packed[full] = pack((alike.released, sorted(alike.doubts)))
        for holder, account in state.accounts.items():
            packed[_account_name(holder)] = self._packed_account(_account_name(holder), account)
        if (end := len(state.hold_changes)) > self._counts.hold_changes:
            for chunk in range(self._counts.hold_changes // CHUNK_ITEMS, -(-end // CHUNK_ITEMS)):
                changes = state.hold_changes[chunk * CHUNK_ITEMS : (chunk + 1) * CHUNK_ITEMS]
                packed[kinds.HOLD_CHANGES, chunk, b""] = pack([*map(_kept_change, changes)])
        return packed

    def _kept_run(self, run: Run, edits: list[tuple[str, int]]) -> _Run:
        added = run.children.added if isinstance(run.children, Numbered) else run.children
        kept = self._kept_runs.get(run.number)
        children = (kept.children if kept else []) + [child.number for child in added]
        undecided = [] if run.parent else sorted(run.tree.undecided)
        above, waiting = run.parent.number if run.parent else None, sorted(run.waiting)
        return _Run(
            run.id, above, run.cancelled, run.closed, children, waiting, undecided, edits,
            self.since(run),
        )  # fmt: skip

    def _packed_account(self, name: Name, account: Account) -> bytes:
        entries = [*account.entries.items()]
        whole = pack((account.granted, account.spent, entries, account.slots))
        if (old := self.looked_up.get(name)) and old[1] == whole:
            return whole  # no record has changed it, so another writer would not have loaded it
        return pack((account.granted, account.spent, self._condensed(entries), account.slots))

    def _condensed(self, entries: list[_Entry]) -> list[_Entry]:
        """What cannot be refunded goes, or in a window joins its neighbours of the same time."""
        kept: list[_Entry] = []
        for entry in entries:
            (slot, permit), (time, amount) = entry
            if permit > 0 and (slot in self._running or self._is_refundable(slot, permit)):
                kept.append(entry)
            elif kept and kept[-1][0][1] < 0 and kept[-1][1][0] == time:
                kept[-1] = kept[-1][0], (time, kept[-1][1][1] + amount)
            elif time != FOR_EVER:
                kept.append(((slot, -abs(permit)), (time, amount)))  # which no refund looks for
        return kept

    @cached_property
    def _running(self) -> set[int]:
        return set(self._index.running())

    def _is_refundable(self, slot: int, permit: int) -> bool:
        effect = self._index.read(slot)
        return effect.permits == permit and effect.outcome not in _SPENT


def _kept_basis(basis: Basis) -> _Basis:
    # A transaction past the horizon may be there twice, as two objects.
    sources = {t.number: (t.id, t.number, t.record, key) for t, key in basis.sources.items()}
    reads = [*basis.reads.values()]
    return _Basis(
        basis.is_declared, reads, [*sources.values()], basis.claim, basis.flaw, basis.told
    )


def _kept_change(change: HoldChange) -> tuple[object, ...]:
    slot, hold, end = change
    return (slot, hold, end, None) if isinstance(end, Answer) else (slot, hold, None, end)
