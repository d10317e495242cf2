"""Every public exception, in three families by who has to act.

`Misuse`: the calling program or its input is wrong. `Stopped`: the gate's answer to a proper call
is not a result. `Unavailable`: the gate could not answer, so nothing was released.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from effectgate.views import Drift, Effect, Hold


class GateError(Exception):
    """The base of everything that the gate raises."""


class Misuse(GateError):
    """The calling program, or what it was given, has to change."""


class InvalidValue(Misuse, ValueError):
    """An argument, result, id or option that the gate cannot accept."""


class PolicyError(Misuse, ValueError):
    """A policy that cannot be read. The stored policy stays in force."""


class Forbidden(Misuse):
    """A sidecar does not accept this token, or not for this request. Nothing changed."""


class MissingExtra(Misuse, ImportError):
    """A feature's packages are not installed. The message ends with the command that adds them."""


class NoRun(Misuse):
    """A gated function was called outside any run."""


class Repeated(Misuse):
    """An identical `once` call came twice in one step: a retry, or a deliberate repeat?"""


class NotFound(Misuse, LookupError):
    """No such hold, effect or run."""


class Conflict(Misuse):
    """The request contradicts what the journal already holds. Nothing changed."""


class UndoConflict(Conflict):
    """`address` was touched since: by the later `change`, or if that is None, from outside."""

    def __init__(self, message: str, address: str = "", change: str | None = None) -> None:
        super().__init__(message)
        self.address, self.change = address, change


class Unrecoverable(Misuse):
    """From `state`, the recovery does not restore `address`. A timeout names neither."""

    def __init__(self, message: str, address: str | None = None, state: Any = None) -> None:
        super().__init__(message)
        self.address, self.state = address, state


class ResultNotStored(Misuse):
    """The effect is done, but its result cannot be kept for replay.

    `result` is the value for the caller that performed the effect, and None on a replay.
    """

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class Stopped(GateError):
    """The gate answered, and the function's body did not run for this call."""


class Held(Stopped):
    """A person has to decide `hold` first. Enter the run again afterwards."""

    def __init__(self, message: str, hold: Hold) -> None:
        super().__init__(message, hold)
        self.hold = hold

    def __str__(self) -> str:
        return str(self.args[0])


class Refused(Stopped):
    """The call will not run. `reason` is one word, such as "denied" or "cancelled"."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, reason)
        self.reason = reason

    def __str__(self) -> str:
        return str(self.args[0])


class Stale(Refused):
    """What a call or a transaction rests on has changed. Read it again, and try again."""

    def __init__(self, message: str, reason: str = "stale", change: Drift | None = None) -> None:
        super().__init__(message, reason)
        self.change = change


class RolledBack(Stopped):
    """The `change` with this id was applied, failed its probe, and was taken back."""

    def __init__(self, message: str, change: str = "") -> None:
        super().__init__(message)
        self.change = change


class _AboutEffect(Stopped):
    def __init__(self, message: str, effect: Effect) -> None:
        super().__init__(message, effect)
        self.effect = effect

    def __str__(self) -> str:
        return str(self.args[0])


class InDoubt(_AboutEffect):
    """Nobody knows whether `effect` happened. A late result or a person resolves it."""


class Blocked(_AboutEffect):
    """The wait for `effect`, which has to end first, ran out. The call may be made again."""


class Failed(_AboutEffect):
    """The call ran earlier and raised. `effect.error` is what was recorded."""


class Unavailable(GateError):
    """The gate could not answer, so nothing was released."""


class Unreachable(Unavailable):
    """The sidecar did not answer within the deadline."""


class JournalError(Unavailable):
    """The journal cannot be opened, read or written."""


class JournalDamaged(JournalError):
    """The journal's chain or verdicts do not check out."""


class NotPerformed(Exception):
    """Raise this from a gated function to say that it did nothing, so it may be tried again."""

    # It speaks for one body only. An enclosing effect that it passes through may have done more.
    is_recorded = False
