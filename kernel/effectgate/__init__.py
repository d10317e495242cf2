"""An admission kernel for the side effects of AI agents."""

from importlib import import_module
from typing import TYPE_CHECKING

from effectgate.client.decorator import business_key
from effectgate.client.hosting import Host
from effectgate.client.scope import Run, current_permit
from effectgate.errors import (
    Blocked,
    Conflict,
    Failed,
    Forbidden,
    GateError,
    Held,
    InDoubt,
    InvalidValue,
    JournalDamaged,
    JournalError,
    MissingExtra,
    Misuse,
    NoRun,
    NotFound,
    NotPerformed,
    PolicyError,
    Refused,
    Repeated,
    ResultNotStored,
    RolledBack,
    Stale,
    Stopped,
    Unavailable,
    UndoConflict,
    Unreachable,
    Unrecoverable,
)
from effectgate.gate import AsyncGate, Gate
from effectgate.memory import AsyncTransaction, Transaction
from effectgate.policy import Policy
from effectgate.values.checking import check_arguments
from effectgate.views import (
    Attempt,
    Audit,
    Call,
    Cell,
    ClaimVerdict,
    Clash,
    Drift,
    Effect,
    Event,
    Freeze,
    Hold,
    HoldChange,
    Intent,
    Permit,
    Premise,
    Replay,
    Rerun,
    Retraction,
    RunStatus,
    Spending,
    Timeline,
    Tls,
    Verdict,
)

# Claims and changes load on first use, so that a command or a hook starts sooner.
_LAZY = {
    "AsyncBroker": "effectgate.claims.api",
    "AsyncHarness": "effectgate.changes.api",
    "Broker": "effectgate.claims.broker",
    "Change": "effectgate.changes.views",
    "Harness": "effectgate.changes.api",
    "change_tools": "effectgate.changes.tools",
}
if TYPE_CHECKING:
    from effectgate.changes.api import AsyncHarness, Harness
    from effectgate.changes.tools import change_tools
    from effectgate.changes.views import Change
    from effectgate.claims.api import AsyncBroker
    from effectgate.claims.broker import Broker
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'effectgate' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]


__all__ = [
    "AsyncBroker",
    "AsyncGate",
    "AsyncHarness",
    "AsyncTransaction",
    "Attempt",
    "Audit",
    "Blocked",
    "Broker",
    "Call",
    "Cell",
    "Change",
    "ClaimVerdict",
    "Clash",
    "Conflict",
    "Drift",
    "Effect",
    "Event",
    "Failed",
    "Forbidden",
    "Freeze",
    "Gate",
    "GateError",
    "Harness",
    "Held",
    "Hold",
    "HoldChange",
    "Host",
    "InDoubt",
    "Intent",
    "InvalidValue",
    "JournalDamaged",
    "JournalError",
    "MissingExtra",
    "Misuse",
    "NoRun",
    "NotFound",
    "NotPerformed",
    "Permit",
    "Policy",
    "PolicyError",
    "Premise",
    "Refused",
    "Repeated",
    "Replay",
    "Rerun",
    "ResultNotStored",
    "Retraction",
    "RolledBack",
    "Run",
    "RunStatus",
    "Spending",
    "Stale",
    "Stopped",
    "Timeline",
    "Tls",
    "Transaction",
    "Unavailable",
    "UndoConflict",
    "Unreachable",
    "Unrecoverable",
    "Verdict",
    "business_key",
    "change_tools",
    "check_arguments",
    "current_permit",
]
