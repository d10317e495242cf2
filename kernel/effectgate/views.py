"""What the public API hands out. Values are kept as JSON, and decoded afresh on each access."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from hashlib import sha256
from os import PathLike
from typing import Any, Literal, NamedTuple, NoReturn

from msgspec import Struct, field

from effectgate.core.commands import Op, Read
from effectgate.errors import Misuse, ResultNotStored
from effectgate.values import decode, decode_result

Premise = Read
KindName = Literal["once", "idempotent", "read"]
VerdictKind = Literal["released", "held", "waiting", "running", "replayed", "in_doubt", "refused"]


class Call(NamedTuple):
    """One member of a group or a batch. A plain `(key, tool, args)` tuple will do."""

    key: str
    tool: str
    args: Mapping[str, object]
    kind: KindName | None = None
    business: bool = False
    seen: Iterable[str | tuple[str, str]] = ()
    premises: Iterable[Premise] = ()


class Attempt(Struct, frozen=True):
    """One entry into a run. Unless detached, it belongs to the Gate and process that opened it."""

    id: int
    run: str
    client: int
    is_detached: bool = False


class Permit(Struct, frozen=True, gc=False):
    """The single-use right to perform an effect, with `args` and no others."""

    run: str
    key: str
    number: int
    tool: str
    args_json: bytes
    kind: KindName
    edited: bool  # whether `args` differ from those submitted
    business: bool
    namespace: str

    @property
    def args(self) -> dict[str, Any]:
        return dict(decode(self.args_json))

    @property
    def idempotency_key(self) -> str:
        """The same for every permit of one effect, and for one business key in every run."""
        scope = (self.namespace, None if self.business else self.run, self.key)
        return sha256(ascii([part and str(part) for part in scope]).encode()).hexdigest()[:32]


class Effect(Struct, frozen=True):
    """An effect as it stood when it was looked at."""

    run: str
    key: str
    tool: str
    args_json: bytes  # what runs or ran, after any edit
    proposed_json: bytes
    kind: KindName
    # ready, held, approved, running, done, failed, not_performed, in_doubt or refused
    state: str
    reason: str | None  # why it is held, refused or in doubt
    permits: int
    hold: Hold | None  # its latest
    result_json: bytes | None
    error: str | None
    change: Drift | None = None  # why it was refused as stale
    result_erased: bool = False

    @property
    def args(self) -> dict[str, Any]:
        return dict(decode(self.args_json))

    @property
    def proposed_args(self) -> dict[str, Any]:
        return dict(decode(self.proposed_json))

    @property
    def edited(self) -> bool:
        return self.args_json != self.proposed_json

    @property
    def result(self) -> Any:
        return None if self.result_json is None else decode_result(self.result_json)


class Hold(Struct, frozen=True):
    """An effect put to a person."""

    id: str
    run: str
    key: str
    tool: str
    args_json: bytes  # what the person is asked about
    reason: str
    # pending, approved, rejected, reused, expired, withdrawn, cancelled, denied or stale
    state: str
    created: datetime
    expires: datetime
    by: str | None
    note: str | None  # the reason given with a rejection
    twin_of: tuple[str, str] | None  # the run and key of the effect that this one may repeat
    change: Drift | None = None  # if it is pending and outdated, so that approving it is no use
    approvals_needed: int = 1  # in all, with those of `approved_by`
    approved_by: list[str] = field(default_factory=list)
    edit_json: bytes | None = None  # while pending: what `approved_by` want in place of `args`

    @property
    def args(self) -> dict[str, Any]:
        return dict(decode(self.args_json))


class Verdict(Struct, frozen=True, gc=False):
    """The answer to a submit. Only a `permit` allows the effect to be performed."""

    kind: VerdictKind
    permit: Permit | None = None
    reason: str | None = None
    effect: Effect | None = None  # the effect that it is about; when waiting, the blocker
    message: str = ""  # what happened and what to do, for a person or a model

    def __bool__(self) -> NoReturn:
        raise Misuse('A verdict is neither true nor false. Test verdict.kind == "released".')

    @property
    def hold(self) -> Hold | None:
        """The undecided hold in the way: the call's own, or the one that it waits behind."""
        hold = self.effect and self.effect.hold
        return hold if hold and (self.kind == "held" or hold.state == "pending") else None

    @property
    def blocker(self) -> Effect | None:
        return self.effect if self.kind == "waiting" and self.reason != "admitted" else None

    @property
    def error(self) -> str | None:
        """The recorded error, when a failure is replayed."""
        return self.effect.error if self.effect and self.kind == "replayed" else None

    @property
    def result(self) -> Any:
        """The recorded result, when a success is replayed."""
        if self.kind != "replayed" or self.effect is None or self.error is not None:
            return None
        if self.effect.result_json is None:
            raise ResultNotStored(self.message)
        return self.effect.result


class HoldChange(Struct, frozen=True):
    """A hold was raised (`state` is "pending") or closed."""

    cursor: int
    state: str
    run: str
    key: str
    hold_id: str


class Spending(Struct, frozen=True):
    """One limit. `spent` is None if it is kept per run or per argument, and none was given."""

    name: str | None
    limit: str  # in words
    spent: Decimal | None
    bound: Decimal  # the run's own budget, if it was handed one


class Freeze(Struct, frozen=True):
    time: datetime
    by: str | None
    reason: str | None


class RunStatus(Struct, frozen=True):
    id: str
    parent: str | None
    cancelled: bool  # or closed: nothing more is released
    closed: bool = False


class Event(Struct, frozen=True, kw_only=True):
    """One record of the journal, as a timeline shows it."""

    record: int
    time: datetime
    # enter, leave, propose, submit, report, resolve, approve, reject, reuse, withdraw, cancel,
    # or close
    action: str
    run: str
    # A submit's verdict, a report's outcome, "clean" or "unclean", "ok", "unchanged" or "conflict".
    # "pending" is an answer to a hold that needed more people.
    answer: str
    reason: str | None = None
    key: str | None = None
    tool: str | None = None
    value_json: bytes | None = None  # the arguments, the edited arguments, the result or the error
    hold_id: str | None = None
    by: str | None = None


class Timeline(Struct, frozen=True):
    """A run and its descendants: what was asked and answered, and where each effect stands now."""

    run: RunStatus
    events: list[Event]
    effects: list[Effect]


class Cell(Struct, frozen=True, gc=False):
    """One key of shared memory, as it stood when it was read."""

    key: str
    value_json: bytes | None
    version: int  # 0 if it was never written, or is the transaction's own write
    txn: str | None  # the id of the transaction that wrote it

    @property
    def exists(self) -> bool:
        return self.value_json is not None

    @property
    def value(self) -> Any:
        return None if self.value_json is None else decode_result(self.value_json)


class Drift(Struct, frozen=True):
    """Why something that was read no longer holds. Version 0 stands for absence."""

    kind: str  # cell, tool, outside, retracted or history
    name: str
    was: int
    now: int

    def __str__(self) -> str:
        if self.kind == "history":
            return f"what it read (version {self.was}) is older than the history that is kept"
        name = self.name if self.name.isprintable() else repr(self.name)
        if self.kind == "retracted":
            read = f"{name} (version {self.was})" if name else "its transaction"
            return f"{read} was retracted, or came from something that was"
        versions = f"({f'version {self.was}' if self.was else 'absent'}, now {self.now})"
        if self.kind == "tool":
            return f"the tool {name} changed or was removed after it was planned with {versions}"
        return f"{name} changed after it was read {versions}"


class Retraction(Struct, frozen=True):
    """What one `retract` took back. Only a person can undo what was `performed`."""

    time: datetime
    by: str | None
    transactions: list[str]
    refused: list[Effect]
    performed: list[Effect]


class Reading(Struct, frozen=True, gc=False):
    """The engine's answer to a read."""

    cells: list[Cell] | None  # None: the snapshot is older than the history that is kept
    at: int


class Ruled(Struct, frozen=True, gc=False):
    """The engine's answer to a commit or a lock. With no `reason`, it took effect."""

    must_wait: bool
    reason: str | None
    change: Drift | None


class Intent(Struct, frozen=True):
    """What a worker has declared, as it stood when it was looked at."""

    id: str
    owner: str
    base: str
    state: str  # queued, admitted, integrated, released, expired or invalidated
    version: int
    token: int | None  # the fencing token of its admission
    expires: datetime | None
    is_outdated: bool  # it has its turn, and has to be amended to a newer base before it writes
    depends_on: list[str]
    ops: tuple[Op, ...]  # as the kernel compares them
    declaration_json: bytes
    commit: str | None  # what integrating it made
    evidence_json: bytes | None

    @property
    def declaration(self) -> dict[str, Any]:
        return dict(decode(self.declaration_json))

    @property
    def evidence(self) -> Any:
        return None if self.evidence_json is None else decode(self.evidence_json)


class Clash(Struct, frozen=True):
    """One conflict: `resource` against `theirs`, which the intent or branch `holder` has."""

    resource: str
    theirs: str
    holder: str
    owner: str
    state: str  # the holder's, or "committed" for a branch

    def __str__(self) -> str:
        if self.state == "committed":
            return f"{self.resource} meets {self.theirs}, changed on {self.holder!r} since the base"
        holder = f"intent {self.holder!r} of {self.owner!r} ({self.state})"
        return f"{self.resource} meets {self.theirs} in {holder}"


class ClaimVerdict(Struct, frozen=True):
    kind: Literal["admitted", "queued", "refused"]
    intent: Intent | None
    reason: str | None
    conflicts: list[Clash]
    message: str

    def __bool__(self) -> NoReturn:
        raise Misuse('A verdict is neither true nor false. Test verdict.kind == "admitted".')


class Audit(Struct, frozen=True):
    """What `verify` checked. Keep `head` elsewhere to notice a journal that is later cut short."""

    records: int
    effects: int
    head: str


class Rerun(Struct, frozen=True):
    """A recorded call that a draft judges otherwise: two rulings, or if they agree, two kinds."""

    record: int
    run: str
    key: str
    tool: str
    args_json: bytes | None  # None if it is too long to list
    was: str
    would_be: str
    reason: str


class Replay(Struct, frozen=True):
    calls: int
    unjudged: int  # what the draft reads of them is erased or secret
    changes: dict[str, int]  # such as {"ask -> allow": 3}
    listed: list[Rerun]  # the first of them


class Tls(Struct, frozen=True):
    """PEM files for reaching a sidecar: who signed it, and for mutual TLS, this client's own."""

    ca: str | PathLike[str] | None = None  # default: the roots that gRPC trusts
    cert: str | PathLike[str] | None = None
    key: str | PathLike[str] | None = None
