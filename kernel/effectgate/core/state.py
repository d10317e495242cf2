"""Everything that the gate remembers. Replaying the journal rebuilds it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from effectgate.core.cells import Basis, Cells
from effectgate.core.index import EFFECT, Index
from effectgate.core.intents import Intents
from effectgate.core.table import Answer, Reason, Touch

DEFAULT_HOLD_TIME = 7 * 24 * 3600 * 1_000_000


@dataclass(slots=True, eq=False)
class Tree:
    root: int
    undecided: set[int] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Run:
    id: str
    number: int
    parent: Run | None
    tree: Tree
    cancelled: bool
    closed: bool = False
    children: list[Run] = field(default_factory=list)
    waiting: set[int] = field(default_factory=set)

    def with_descendants(self) -> Iterator[Run]:
        todo = [self]
        while todo:
            run = todo.pop()
            todo += run.children
            yield run


class Life(IntEnum):
    ACTIVE = 0
    CLEAN = 1
    BROKEN = 2


@dataclass(slots=True, eq=False)
class Attempt:
    id: int
    client: int
    life: Life = Life.ACTIVE
    inner: list[Attempt] = field(default_factory=list)
    saw: set[int] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Lease:
    until: int
    attempts: set[Attempt] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Group:
    members: list[int] = field(default_factory=list)
    fallen: bool = False
    # For each parent, a heap of the ordered members. Ended ones are dropped as they surface.
    queues: dict[str | None, list[int]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Detail:
    """What only some effects have: a group, a parent, a hold, a refusal."""

    group: Group | None = None
    parent: str | None = None
    is_in_advance: bool = False  # admitted with its group, before any executor asked for it
    edit: bytes | None = None  # the call that an approver put in place of the proposed one
    reason: Reason = Reason.NONE
    behind: set[int] = field(default_factory=set)  # the holds that stopped it
    followers: set[int] = field(default_factory=set)  # the effects that its hold stopped
    behind_fallen: bool = False
    holds: int = 0
    answer: Answer | None = None
    expires: int = 0
    original: int | None = None
    # Where the journal has the rest of the story.
    held_at: int = 0
    answered_at: int | None = None


NO_DETAIL = Detail()  # read-only


@dataclass(slots=True, eq=False)
class Lookalikes:
    """The `once` effects of one tree that were released with one call, where it came up again."""

    released: list[int]
    doubts: set[int] = field(default_factory=set)
    # For an attempt (None: for all), how much of `released` cannot be its original any more.
    cleared: dict[int | None, int] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Account:
    granted: int = 2**63
    spent: int = 0
    # The time and amount of each (slot, permit), oldest first.
    entries: OrderedDict[tuple[int, int], tuple[int, int]] = field(default_factory=OrderedDict)
    slots: list[int] = field(default_factory=list)  # the effects under way, or marked


class Alarm(IntEnum):
    LEASE = 0
    ATTEMPT = 1
    HOLD = 2
    INTENT = 3


class HoldChange(NamedTuple):
    slot: int
    hold: int
    # An answer, the reason why it closed without one, or None when it was raised.
    ending: Answer | Reason | None


class State:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.now = 0
        self.record = 0  # the number of the record being applied, or of the next one
        self.hold_time = DEFAULT_HOLD_TIME
        self.configured_at: list[int] = []
        self.runs: dict[str, Run] = {}
        self.runs_by_number: list[Run] = []
        self.attempts: dict[int, Attempt] = {}
        self.leases: dict[int, Lease] = {}
        self.groups: dict[tuple[int, str], Group] = {}
        self.details: dict[int, Detail] = {}
        self.edited_at: dict[tuple[str, str], int] = {}
        self.lookalikes: dict[tuple[int, bytes], Lookalikes] = {}
        self.undecided: set[int] = set()
        self.doubts: set[int] = set()
        self.hold_changes: list[HoldChange] = []
        self.alarms: list[tuple[int, Alarm, int]] = []  # a heap
        self.unswept: set[int] = set()  # effects that may have to be refused
        self.cells = Cells()
        self.intents = Intents()
        self.changes: dict[int, dict[str, Touch] | None] = {}  # None once it is undone
        self.changed_by: dict[str, dict[int, None]] = {}  # those in force, oldest first
        self.accounts: dict[tuple[int, str], Account] = {}  # by run number (-1: none) and bucket
        self.bases: dict[int, Basis] = {}

    def slot(self, run: str, key: str) -> int | None:
        known = self.runs.get(run)
        return None if known is None else self.index.find(EFFECT, known.number, key.encode())

    def detail(self, slot: int) -> Detail:
        return self.details.get(slot, NO_DETAIL)

    def writable_detail(self, slot: int) -> Detail:
        return self.details.get(slot) or self.details.setdefault(slot, Detail())
