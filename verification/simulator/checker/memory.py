"""Shared memory. Writes are counted here, so that no version number is taken on trust."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from verification.simulator.checker.promises import DURABLE, require
from verification.simulator.checker.runs import Runs
from verification.simulator.history import Premise

_CELLS, _TOOLS = "01"  # how the keys of cells and of tools' schemas begin


@dataclass(slots=True, eq=False)
class Txn:
    level: int
    keys: Iterable[str]
    sources: list["Txn"] = field(default_factory=list)
    is_retracted: bool = False
    is_tainted: bool = False  # retracted, or read from one that is


class Write(NamedTuple):
    moment: int
    value: bytes | None
    writer: Txn | None


_NEVER = Write(0, None, None)


class Memory:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._moment = 0
        self._writes: dict[str, list[Write]] = {}
        self.txns: dict[int, Txn] = {}
        self._read_at: dict[Premise, int] = {}  # the moment of each read that was answered
        self._snapshots: dict[int, int] = {}
        self._retracted: set[int] = set()
        self._has_reclaimed = False
        self._forgotten = 0  # the moment of the last deletion that was reclaimed
        self._leases: list[tuple[int, str]] = []

    def _covered(self, key: str, is_prefix: bool) -> list[str]:
        return [each for each in self._writes if each.startswith(key)] if is_prefix else [key]

    def _as_of(self, key: str, moment: int) -> Write:
        for write in reversed(self._writes.get(key, ())):
            if write.moment <= moment:
                return write
        return _NEVER

    def _is_written_since(self, key: str, moment: int) -> bool:
        return key in self._writes and self._writes[key][-1].moment > moment

    def _has_changed(self, read: Premise) -> bool:
        (name, _, is_prefix), moment = read, self._read_at[read]
        may_have_come_and_gone = name.startswith(_CELLS) and (is_prefix or name not in self._writes)
        if may_have_come_and_gone and self._forgotten > moment:
            return True
        return any(self._is_written_since(key, moment) for key in self._covered(name, is_prefix))

    def _sources(self, reads: Iterable[Premise]) -> list[Txn]:
        return [
            writer
            for read in reads
            for key in self._covered(read[0], read[2])
            if (writer := self._as_of(key, self._read_at[read]).writer) is not None
        ]

    def have_failed(self, reads: Iterable[Premise]) -> bool:
        changed = any(map(self._has_changed, reads))
        return changed or any(source.is_tainted for source in self._sources(reads))

    def _write(self, txn: Txn, writes: dict[str, bytes | None]) -> None:
        self._moment += 1
        for key, value in writes.items():
            self._writes.setdefault(key, []).append(Write(self._moment, value, txn))

    def _is_leased(self, key: str, holder: int | None) -> bool:
        """No simulated key begins with another, so every lease can pass for one on a prefix."""
        return any(
            other != holder and (key.startswith(theirs) or theirs.startswith(key))
            for other, theirs in self._leases
            if self._runs.is_live(other)
        )

    def on_read_cells(
        self, key: str, is_prefix: bool, snapshot: int | None, at: int,
        found: dict[str, tuple[bytes | None, int]] | None,
    ) -> None:  # fmt: skip
        if found is None:
            require(self._has_reclaimed, DURABLE, "snapshot {} is gone", snapshot)
            return
        moment = self._moment if snapshot is None else self._snapshots[snapshot]
        self._snapshots.setdefault(at, moment)
        due = {each: self._as_of(each, moment).value for each in self._covered(key, is_prefix)}
        due = {each: value for each, value in due.items() if value is not None}
        given = {each: value for each, (value, _) in found.items() if value is not None}
        promise = "retraction_rolls_back" if self._retracted else DURABLE
        require(given == due, promise, "a read gave {}, where {} was written", given, due)
        version = found[key][1] if given and not is_prefix else at
        self._read_at.setdefault((key, version, is_prefix), moment)

    def on_lock(self, holder: int, key: str, refusal: str | None) -> None:
        self._runs.reach(f"lock {refusal or 'granted'}")
        if refusal is None:
            require(not self._is_leased(key, holder), "leases_exclude", "{!r} is leased twice", key)
            self._leases.append((holder, key))

    def on_commit(
        self, txn: int, level: int, reads: tuple[Premise, ...], writes: dict[str, bytes | None],
        snapshot: int | None, holder: int | None, refusal: str | None,
    ) -> None:  # fmt: skip
        self._runs.reach(f"commit {refusal or ('repeated' if txn in self.txns else 'made')}")
        if txn in self.txns:
            require(not refusal, DURABLE, "transaction {} committed, and is now refused", txn)
            return
        changed = [read[0] for read in reads if self._has_changed(read)]
        tools = [key for key in changed if key.startswith(_TOOLS)]
        stale = [key for key in changed if key not in tools]
        if snapshot is not None:
            stale = [
                key for key in writes if self._is_written_since(key, self._snapshots[snapshot])
            ]
        if refusal is not None:
            has_cause = stale or (snapshot is not None and self._has_reclaimed)
            require(
                has_cause or refusal != "stale", DURABLE, "{} is stale, with nothing changed", txn
            )
            return
        sources = self._sources(reads)
        is_tainted = any(source.is_tainted for source in sources)
        promise = "no_stale_generation" if snapshot is None else "no_lost_update"
        require(level < 1 or not stale, promise, "{} committed after {} changed", txn, stale)
        require(level < 2 or not is_tainted, "no_causal_cascade", "{} read what was retracted", txn)
        require(level < 4 or not tools, "no_phantom_tool", "{} planned with {}", txn, tools)
        leased = [key for key in writes if self._is_leased(key, holder)]
        require(not leased, "leases_exclude", "{} wrote {} under another's lease", txn, leased)
        self.txns[txn] = Txn(level, writes, sources, is_tainted=is_tainted)
        self._write(self.txns[txn], writes)
        if holder is not None:
            self._runs.on_finish(holder, clean=True)

    def reclaim(self) -> None:
        """Keep each key's last write alone. No transaction so far can be retracted."""
        self._runs.reach("history reclaimed")
        self._has_reclaimed = True
        self.txns.clear()
        for key, writes in list(self._writes.items()):
            del writes[:-1]
            if writes[0].value is None and key.startswith(_CELLS):
                self._forgotten = max(self._forgotten, self._writes.pop(key)[0].moment)

    def on_declare(self, entries: dict[str, bytes]) -> None:
        for key, value in entries.items():
            if self._as_of(key, self._moment).value != value:
                self._write(Txn(0, ()), {key: value})

    def on_retract(self, txn: int, gone: list[int]) -> None:
        if (root := self.txns.get(txn)) is None or root.is_retracted:
            require(txn in self._retracted, DURABLE, "{} was retracted, and never committed", txn)
            return
        reached, due = {root}, []
        for id, each in self.txns.items():  # in the order of their commits
            if each is root or not reached.isdisjoint(each.sources):
                reached.add(each)
                each.is_tainted = True
                if not each.is_retracted and (each is root or each.level >= 2):
                    each.is_retracted = True
                    due.append(id)
        require(gone == due, "no_causal_cascade", "{} were retracted, not {}", gone, due)
        self._retracted.update(due)
        self._runs.reach("retraction cascaded" if len(due) > 1 else "retraction")
        self._moment += 1
        for writes in self._writes.values():
            if not _survives(writes[-1]):
                restored = next(filter(_survives, reversed(writes)), _NEVER)
                writes.append(restored._replace(moment=self._moment))


def _survives(write: Write) -> bool:
    return write.writer is None or not write.writer.is_retracted
