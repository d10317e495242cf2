"""What the state machine is told and what it answers. Field order is the journal's format."""

from typing import NamedTuple

from effectgate.core.table import (
    Answer,
    Code,
    Gauge,
    Kind,
    Level,
    Mode,
    Outcome,
    Reason,
    Ruling,
    Touch,
)

NO_EFFECT = 0xFFFF_FFFF


class Read(NamedTuple):
    """Says that what `key` covers has not been written since version `at`."""

    key: str
    at: int
    is_prefix: bool = False


class Op(NamedTuple):
    resource: str
    mode: Mode
    regions: tuple[tuple[int, int], ...] = ()  # none: the whole of it
    frame: str = ""  # names the content whose lines the regions count
    signature: str = ""
    contingent: bool = False
    shown: str = ""  # as its author spelled it


class Claim(NamedTuple):
    """The authority under which an effect writes."""

    id: str
    version: int
    token: int
    needs: tuple[Op, ...] = ()
    integrates: bool = False


class Charge(NamedTuple):
    """A submit's charges have different buckets, except that `after` shares its mark's."""

    bucket: str
    gauge: Gauge
    per_run: bool
    amount: int = 1
    bound: int = 0
    window: int = 0  # 0: for ever


class Submit(NamedTuple):
    run: str
    key: str
    tool: str
    call: bytes  # the digest of tool and arguments
    attempt: int
    ticket: int  # the same in a resend, otherwise different for each submit of an attempt
    kind: Kind
    ruling: Ruling
    take: bool  # false while a group is only being proposed
    business: bool
    parallel: bool
    group: str | None
    parent: str | None
    seen: tuple[tuple[str, str], ...]  # (run, key) of results known from before this attempt
    premises: tuple[Read, ...] = ()  # from here on, left out when all are empty
    claim: Claim | None = None
    charges: tuple[Charge, ...] = ()
    hold_time: int = 0  # if its rule has its own


class Report(NamedTuple):
    run: str
    key: str
    permit: int
    outcome: Outcome
    digest: bytes = b""  # of the result or error
    by: str | None = None


class Decide(NamedTuple):
    run: str
    key: str
    hold: int
    answer: Answer
    call: bytes
    edit_denied: bool
    by: str
    note: str | None = None
    hold_time: int = 0  # if its rule has its own


class Withdraw(NamedTuple):
    run: str
    key: str
    by: str | None = None


class Enter(NamedTuple):
    run: str
    parent: str | None


class Cancel(NamedTuple):
    run: str
    by: str | None = None
    closes: bool = False  # the run was finished, which changes only the wording


class Begin(NamedTuple):
    attempt: int
    client: int
    outer: int | None
    lease: int
    timeout: int | None
    run: str | None = None  # for the timeline only


class Finish(NamedTuple):
    attempt: int
    clean: bool


class Renew(NamedTuple):
    client: int
    lease: int  # zero gives the lease up


class Configure(NamedTuple):
    hold_time: int
    digest: bytes = b""  # of the policy's text


class Tick(NamedTuple):
    checkpoint: bytes = b""  # its digest. With none, this only records that time has passed.


class Commit(NamedTuple):
    txn: int
    level: Level
    reads: tuple[Read, ...]
    writes: tuple[tuple[str, bool], ...]  # each key, and whether it gets a value or is deleted
    snapshot: int | None = None  # under snapshot isolation, the version that it read as of
    holder: int | None = None  # the attempt that holds its leases
    effects: tuple[tuple[str, str], ...] = ()  # (run, key) of the calls that it made
    run: str | None = None  # it is fenced with this run, and with this attempt
    attempt: int | None = None
    within: tuple[str, str] | None = None  # the effect in whose body it is made
    digest: bytes = b""  # of the values


class Lock(NamedTuple):
    holder: int
    key: str
    is_prefix: bool


class Retract(NamedTuple):
    txn: int
    by: str | None = None


class Reclaim(NamedTuple):
    horizon: int


class Declare(NamedTuple):
    id: str
    owner: str
    base: str
    ops: tuple[Op, ...]
    depends: tuple[str, ...]
    lease: int
    source: bytes  # the intent as its author gave it, which no rule reads
    amends: int  # the version that it replaces, or 0
    as_of: int | None  # the integrations that its base was checked against, where git could say


class Extend(NamedTuple):
    """Uses a claim with no effect: promotes what it needs, and renews the lease."""

    claim: Claim


class End(NamedTuple):
    id: str
    token: int | None
    finished: bool
    changed: tuple[Op, ...] | None = None  # none: all that it reserved
    commit: str = ""
    by: str | None = None
    digest: bytes = b""  # of the evidence


class Apply(NamedTuple):
    change: int
    run: str  # with `key`, the effect whose permit it is made under
    key: str
    touches: tuple[tuple[str, Touch], ...]


class Undo(NamedTuple):
    change: int
    by: str | None = None


class Grant(NamedTuple):
    run: str
    charge: Charge


Command = (
    Submit | Report | Decide | Withdraw | Enter | Cancel | Begin | Finish | Renew | Configure | Tick
    | Commit | Lock | Retract | Reclaim | Declare | Extend | End | Apply | Undo | Grant
)  # fmt: skip


class Verdict(NamedTuple):
    code: Code
    reason: Reason = Reason.NONE
    number: int = 0  # of the permit, the hold, the version or the fencing token
    subject: int = NO_EFFECT  # the slot of the effect that it is about; if waiting, the blocker's
