"""Shared memory's state: versioned cells, and the transactions that wrote them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter, itemgetter
from typing import NamedTuple

from effectgate.core.commands import Claim, Read
from effectgate.core.guards import changed_since
from effectgate.core.table import Reason

# A key's first character says what it names. OUTSIDE is for something kept elsewhere.
CELLS, TOOLS, OUTSIDE, HARNESS = "0123"
_CHUNK_KEYS = 1024


@dataclass(slots=True, eq=False)
class Txn:
    id: int
    number: int  # the version that its writes have
    record: int  # holds its values
    cascades: bool
    keys: tuple[str, ...]
    tainted: bool = False  # it is retracted, or read from one that is, directly or not
    retracted: bool = False
    # Who read from it, and which effects rest on it. Kept while it can be retracted.
    readers: list[Txn] = field(default_factory=list)
    effects: list[int] = field(default_factory=list)


class Version(NamedTuple):
    number: int
    writer: Txn | None  # None: nothing was ever written, or all of it was retracted
    position: int | None  # of the value among its writer's; None for no value


ABSENT = Version(0, None, None)


class Flaw(NamedTuple):
    """Why a read no longer holds."""

    reason: Reason
    key: str  # with no name after its first character: the history is not kept that far back
    was: int
    now: int


class Retraction(NamedTuple):
    record: int
    txns: list[int]  # ids, the one that was asked for first
    refused: list[int]  # slots
    performed: list[int]


class Cells:
    def __init__(self) -> None:
        self.latest = 0  # each commit and each retraction takes the next number
        self.horizon = 0  # nothing up to here can be retracted, or read as of an earlier version
        self.forgotten = 0  # the latest deletion of which no trace is left
        self.versions: dict[str, list[Version]] = {}
        self.txns: dict[int, Txn] = {}  # those past the horizon, by id
        self.spoiled: dict[int, Txn] = {}  # the tainted among the others, by number
        self.log: deque[tuple[int, int | None, tuple[str, ...]]] = deque()  # time, id, keys
        self.retractions: list[Retraction] = []
        # Each lease holder's keys and prefixes, oldest holder first.
        self.leases: dict[int, tuple[set[str], set[str]]] = {}
        # Sorted in chunks, so that a new key moves no more than one chunk.
        self._keys: list[list[str]] = [[""]]

    def current(self, key: str) -> Version:
        return versions[-1] if (versions := self.versions.get(key)) else ABSENT

    def count_up_to(self, key: str, at: int) -> int:
        return bisect_right(self.versions.get(key, ()), at, key=attrgetter("number"))

    def as_of(self, key: str, at: int) -> Version:
        if (current := self.current(key)).number <= at:
            return current
        count = self.count_up_to(key, at)
        return self.versions[key][count - 1] if count else ABSENT

    def add(self, key: str, version: Version) -> None:
        if key not in self.versions:
            insort(chunk := self._keys[at := self._chunk_of(key)], key)
            if len(chunk) > _CHUNK_KEYS:
                self._keys[at : at + 1] = chunk[: _CHUNK_KEYS // 2], chunk[_CHUNK_KEYS // 2 :]
        self.versions.setdefault(key, []).append(version)

    def forget(self, key: str) -> None:
        self.forgotten = max(self.forgotten, self.versions.pop(key)[-1].number)
        chunk = self._keys[at := self._chunk_of(key)]
        del chunk[bisect_left(chunk, key)]
        if not chunk:
            del self._keys[at]

    def _chunk_of(self, key: str) -> int:
        return bisect_right(self._keys, key, key=itemgetter(0)) - 1

    def covered(self, key: str, is_prefix: bool) -> Iterator[str]:
        """The keys that a read of `key` covers, deleted ones included, in order."""
        if not is_prefix:
            yield key
            return
        for at in range(self._chunk_of(key), len(self._keys)):
            for each in islice(self._keys[at], bisect_left(self._keys[at], key), None):
                if not each.startswith(key):
                    return
                yield each

    def change(self, read: Read) -> Flaw | None:
        """The first thing that the read covers and that has been written since."""
        if not read.is_prefix and self.current(read.key).number == read.at > 0:
            return None  # the usual case, said first because it is quick
        reason = Reason.PHANTOM if read.key.startswith(TOOLS) else Reason.STALE
        for key in self.covered(read.key, read.is_prefix):
            if changed_since(now := self.current(key).number, read.at):
                was = self.as_of(key, read.at).number if read.at >= self.horizon else read.at
                return Flaw(reason, key, was, now)
        # With no trace of a deletion, a key may have come and gone since.
        may_hide = read.key.startswith(CELLS) and (read.is_prefix or read.key not in self.versions)
        if read.at > self.latest or (may_hide and changed_since(self.forgotten, read.at)):
            return Flaw(reason, CELLS, read.at, self.latest)
        return None

    def sources(self, reads: tuple[Read, ...]) -> dict[Txn, str]:
        """The transactions whose writes these reads saw, each with one of the keys."""
        found = {}
        for name, at, is_prefix in reads:
            for key in self.covered(name, True) if is_prefix else (name,):
                if (writer := self.as_of(key, at).writer) is not None:
                    found[writer] = key
        return found


def taint(sources: dict[Txn, str]) -> Flaw | None:
    for txn, key in sources.items():
        if txn.tainted:
            return Flaw(Reason.RETRACTED, key, txn.number, txn.number)
    return None


@dataclass(slots=True, eq=False)
class Basis:
    """What an effect was proposed on."""

    is_declared: bool = False  # a caller named some premise: not all is from the tool registry
    reads: dict[tuple[str, bool], Read] = field(default_factory=dict)
    sources: dict[Txn, str] = field(default_factory=dict)
    claim: Claim | None = None  # the last that a submit named
    flaw: Flaw | None = None  # once it is refused for one
    told: tuple[int, int] | None = None  # the attempt and ticket that first heard of that
