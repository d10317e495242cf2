"""Bugs to plant in the kernel, which show that the checker can fail."""

from typing import Any, NamedTuple

from effectgate.core import claims, limits, premises, table
from effectgate.core.commands import Claim
from effectgate.core.index import OWNER
from effectgate.core.state import Run, State
from effectgate.core.table import Anomaly, Kind, Level, Outcome, Phase, Status, Touch
from effectgate.journal.checkpoint.index import LayeredIndex
from effectgate.journal.checkpoint.objects import Objects
from effectgate.journal.follower import Follower
from verification.simulator.patching import Patch
from verification.simulator.store import InjectedError


class Bug(NamedTuple):
    name: str
    what: str
    patches: list[Patch]


_check_claim, _commit = claims.check, Follower.commit
_kept_run, _find = Objects._kept_run, LayeredIndex.find


def _check_any_token(state: State, claim: Claim) -> Any:
    intent = state.intents.by_id.get(claim.id)
    current = claim._replace(version=intent.version, token=intent.token) if intent else claim
    return _check_claim(state, current)


def _commit_or_shrug(ledger: Follower) -> None:
    try:
        _commit(ledger)
    except InjectedError:
        ledger.reset()


def _find_recent_owners_only(index: LayeredIndex, space: int, *name: Any) -> int | None:
    return index.recent.find(space, *name) if space == OWNER else _find(index, space, *name)


BUGS = [
    Bug(
        "shallow-cancel",
        "a cancel does not reach a run's descendants",
        [(Run, "with_descendants", lambda run: iter([run]))],
    ),
    Bug(
        "lapse-frees",
        "a lapsed lease frees its effect to run again",
        [(table.SETTLE, (Phase.RUNNING, Outcome.LAPSED, Kind.ONCE), Status.REPEATABLE)],
    ),
    Bug(
        "premise-checked-once",
        "premises are not checked again at release",
        [(premises, "failed_premise", lambda state, slot: None)],
    ),
    Bug(
        "no-cascade",
        "a retraction spares readers at L4",
        [(table.EXCLUDES, (Level.L4, Anomaly.CAUSAL_CASCADE), False)],
    ),
    Bug(
        "any-token",
        "a write under a claim may carry an old fencing token",
        [(claims, "check", _check_any_token)],
    ),
    Bug(
        "undo-under-write",
        "an add is undone from under a later write",
        [(table.UNDOES_UNDER, (Touch.ADD, Touch.WRITE), True)],
    ),
    Bug(
        "amount-left-out",
        "a limit is measured before the call's own amount is added",
        [(limits, "fits", lambda used, amount, bound: used <= bound)],
    ),
    Bug(
        "commit-error-ignored",
        "verdicts are handed out although their commit failed",
        [(Follower, "commit", _commit_or_shrug)],
    ),
    Bug(
        "checkpoint-drops-barrier",
        "a checkpoint leaves out a run tree's undecided holds",
        [(Objects, "_kept_run", lambda *args: _kept_run(*args)._replace(undecided=[]))],
    ),
    Bug(
        "checkpoint-frees-keys",
        "business keys are not looked for in the checkpoint",
        [(LayeredIndex, "find", _find_recent_owners_only)],
    ),
]
