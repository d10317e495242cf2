"""What people and their tools do: look, decide, cancel, resolve, audit."""

import os
import time
import tomllib
from collections.abc import Callable, Mapping
from typing import Concatenate, ParamSpec, TypeVar

from effectgate.anomalies import Findings
from effectgate.client import checks
from effectgate.client.session import Session, Sleep, Steps
from effectgate.client.submitting import pauses
from effectgate.core import commands as c
from effectgate.core.table import Answer, Code, Outcome
from effectgate.engine import archiving, audit, drafts, export, history, service
from effectgate.engine import waiting as unreleased
from effectgate.engine.book import Book
from effectgate.engine.requests import Notice, Scan
from effectgate.errors import InvalidValue, Misuse, PolicyError
from effectgate.policy import Policy
from effectgate.values import check_id, encode_args, encode_result
from effectgate.views import Audit, Effect, Hold, HoldChange, Replay, RunStatus, Timeline

P = ParamSpec("P")
T = TypeVar("T")
PolicySource = str | os.PathLike[str] | Policy


def ask(function: Callable[Concatenate[Book, P], T], *args: P.args, **_: P.kwargs) -> Steps[T]:
    [reply] = yield [service.query(function, *args)]
    if isinstance(reply, Misuse):
        raise reply
    return reply  # type: ignore[no-any-return]


def _scan(function: Callable[Concatenate[Book, P], T], *args: P.args, **_: P.kwargs) -> Steps[T]:
    reply: T = (yield Scan(function, args))[0]
    return reply


def load_policy(source: PolicySource) -> Policy:
    if isinstance(source, Policy):
        return source
    if not isinstance(source, str | os.PathLike):
        raise PolicyError(f"policy must be a path or a Policy, not {type(source).__name__}")
    policy = Policy.load(source)
    # An editor that is half way through saving must not switch the deny rules off.
    if not tomllib.loads(policy.text):
        raise PolicyError(f'{source}: the policy is empty. To ask about all, write default = "ask"')
    return policy


def set_policy(session: Session, policy: PolicySource) -> Steps[None]:
    """Store a policy, for every process that uses this gate."""
    loaded = load_policy(policy)
    # Any token may name the policy that is in force already.
    if not (yield from ask(service.has_policy, loaded.text)):
        yield from ask(service.configure, loaded.text, loaded.hold_time)


def pending(session: Session, run: str | None = None) -> Steps[list[Hold]]:
    """The undecided holds, oldest first: all of them, or those of a run and its descendants."""
    return ask(service.pending, checks.optional_id("run", run))


def waiting(session: Session, run: str) -> Steps[list[Effect]]:
    """The run's own effects that are ready, held or approved, oldest first."""
    check_id("run", run)
    return ask(unreleased.waiting, run)


def doubts(session: Session, run: str | None = None) -> Steps[list[Effect]]:
    """The effects in doubt: all of them, or those of a run and its descendants."""
    return ask(service.doubts, checks.optional_id("run", run))


def lookup(session: Session, run: str, key: str) -> Steps[Effect | None]:
    """An effect, if the run has one with this key."""
    check_id("run", run)
    check_id("key", key)
    return ask(service.lookup, run, key)


def lookup_hold(session: Session, hold_id: str) -> Steps[Hold]:
    """A hold, decided or not."""
    check_id("the hold's id", hold_id)
    return ask(service.lookup_hold, hold_id)


def lookup_run(session: Session, run: str) -> Steps[RunStatus | None]:
    """A run, if the gate has heard of it."""
    check_id("run", run)
    return ask(service.lookup_run, run)


def timeline(session: Session, run: str) -> Steps[Timeline]:
    """Everything recorded about a run and its descendants."""
    check_id("run", run)
    return _scan(history.timeline, run)


def verify(session: Session) -> Steps[Audit]:
    """Check the hash chain, every value, and every verdict. Raises JournalDamaged."""
    return _scan(audit.verify)


def anomalies(session: Session) -> Steps[Findings]:
    """The anomalies in the journal, each with a witness, and the highest level that it meets."""
    return _scan(export.anomalies)


def export_history(session: Session) -> Steps[bytes]:
    """The journal as the JSON Lines that `anomalies` judges, and whose lines it names."""
    return _scan(export.history)


def replay(session: Session, draft: PolicySource) -> Steps[Replay]:
    """The recorded calls that a draft policy would have judged otherwise. Nothing is stored."""
    return _scan(drafts.replay, load_policy(draft).text)


def called_tools(session: Session) -> Steps[list[str]]:
    """The name of every tool that was ever submitted, whatever the verdict."""
    return _scan(drafts.called_tools)


def _decide(
    session: Session,
    hold_id: str,
    answer: Answer,
    by: str,
    edit: bytes | None = None,
    note: str | None = None,
) -> Steps[Hold]:
    check_id("the hold's id", hold_id)
    check_id("by", by)
    hold = yield from ask(service.decide, hold_id, answer, by, edit, note)
    session.wake(hold.run, hold.key)
    return hold


def approve(
    session: Session, hold_id: str, *, by: str, args: Mapping[str, object] | None = None
) -> Steps[Hold]:
    """Approve a hold. `args`, which gives every argument, is what will run in place of its own."""
    return _decide(
        session, hold_id, Answer.APPROVE, by, None if args is None else encode_args(args)
    )


def reject(session: Session, hold_id: str, *, by: str, reason: str | None = None) -> Steps[Hold]:
    """Reject a hold, and with it the calls that came with it or stood behind it."""
    return _decide(session, hold_id, Answer.REJECT, by, note=checks.note(reason))


def reuse(session: Session, hold_id: str, *, by: str) -> Steps[Hold]:
    """Answer a twin's hold with the result of the call that it repeats."""
    return _decide(session, hold_id, Answer.REUSE, by)


def withdraw(session: Session, run: str, key: str, *, by: str | None = None) -> Steps[bool]:
    """Refuse an effect that is still waiting. False if there is none."""
    check_id("run", run)
    check_id("key", key)
    [code] = yield [Notice(c.Withdraw(run, key, checks.optional_id("by", by)))]
    session.wake(run, key)
    return bool(code == Code.OK)


def cancel(session: Session, run: str, *, by: str | None = None) -> Steps[list[Effect]]:
    """Cancel a run and its descendants for good. Returns the effects that are still running."""
    check_id("run", run)
    return ask(service.cancel, run, checks.optional_id("by", by))


def close_run(session: Session, run: str, *, by: str | None = None) -> Steps[RunStatus]:
    """End a finished run for good, so that it can be archived. Raises Conflict if it is not."""
    check_id("run", run)
    return ask(archiving.close_run, run, checks.optional_id("by", by))


def resolve(
    session: Session, run: str, key: str, *, happened: bool, by: str, result: object = None
) -> Steps[Effect]:
    """Settle a doubt. If the effect happened, `result` is replayed. If not, it may run again."""
    check_id("run", run)
    check_id("key", key)
    check_id("by", by)
    if not isinstance(happened, bool):
        raise InvalidValue(f"happened must be True or False, not {happened!r}")
    if happened:
        return ask(service.resolve, run, key, Outcome.HAPPENED, by, encode_result(result))
    if result is not None:
        raise InvalidValue("An effect that did not happen has no result.")
    return ask(service.resolve, run, key, Outcome.DID_NOT_HAPPEN, by, b"")


def wait(session: Session, hold_id: str, timeout: float) -> Steps[Hold]:
    """Wait for a hold to be decided. After `timeout` seconds it is returned still pending."""
    deadline = time.monotonic() + checks.seconds("timeout", timeout)
    hold = yield from lookup_hold(session, hold_id)
    for pause in pauses(deadline):
        if hold.state != "pending":
            break
        yield Sleep(pause, (hold.run, hold.key))
        hold = yield from lookup_hold(session, hold_id)
    return hold


def watch(session: Session, after: int = 0, *, wait: float = 0) -> Steps[list[HoldChange]]:
    """The next holds raised or closed after a cursor, waiting up to `wait` seconds for one."""
    if type(after) is not int or after < 0:
        raise InvalidValue(f"after must be 0 or the cursor of an earlier change, not {after!r}")
    deadline = time.monotonic() + checks.seconds("wait", wait)
    changes = yield from ask(service.hold_changes, after)
    for pause in pauses(deadline):
        if changes:
            break
        yield Sleep(pause)
        changes = yield from ask(service.hold_changes, after)
    return changes
