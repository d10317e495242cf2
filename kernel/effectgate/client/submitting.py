"""Asking for permits."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from effectgate.client import checks
from effectgate.client.context import rest, work_around
from effectgate.client.session import Session, Sleep, Steps, new_id
from effectgate.core import commands as c
from effectgate.engine import service
from effectgate.engine.groups import NOT_ADMITTED
from effectgate.engine.requests import Notice, Submission
from effectgate.errors import Blocked, InvalidValue, Misuse
from effectgate.values import check_id, encode_args
from effectgate.views import Attempt, Call, KindName, Premise, Verdict

Calls = Iterable[Call | tuple[str, str, Mapping[str, object]]]
_OWN = 0  # stands for the Gate's own attempt until the request is sent
_PAUSE_SECONDS = 0.0005, 0.25


def attempt_id(session: Session, attempt: Attempt) -> int:
    if not isinstance(attempt, Attempt) or not (
        attempt.client == session.client or attempt.is_detached
    ):
        raise Misuse("An attempt has to come from open_attempt, on this Gate and in this process.")
    return attempt.id


def _submission(
    session: Session,
    run: str,
    attempt: int,
    key: str,
    tool: str,
    args: Mapping[str, object],
    kind: KindName | None = None,
    business: bool = False,
    seen: Iterable[str | tuple[str, str]] = (),
    premises: Iterable[Premise] = (),
) -> Submission:
    check_id("key", key)
    check_id("tool", tool)
    request = Submission(
        run, key, tool, encode_args(args), attempt, next(session.tickets),
        None if kind is None else checks.kind(kind), True, bool(business), None, None,
        checks.seen(run, seen) if seen else (), checks.premises(premises) if premises else (),
    )  # fmt: skip
    if around := work_around(session):
        rest(request, around)
    return request


def _submissions(
    session: Session, run: str, calls: Calls, attempt: Attempt | None
) -> list[Submission]:
    check_id("run", run)
    by = _OWN if attempt is None else attempt_id(session, attempt)
    requests = [
        _submission(session, run, by, *call) for call in islice(calls, checks.MAX_BATCH + 1)
    ]
    if len(requests) > checks.MAX_BATCH:
        raise InvalidValue(f"A batch has at most {checks.MAX_BATCH} calls. Split it.")
    return requests


def _send(session: Session, requests: list[Any]) -> Steps[list[Verdict]]:
    if not requests:
        return []
    if requests[0].attempt != _OWN:
        return (yield requests)
    for request in requests:
        request.attempt = session.own_attempt
    if session.begun_attempt != session.own_attempt:
        return (yield from _send_with_begin(session, requests))
    verdicts: list[Verdict] = yield requests
    fenced = [at for at, verdict in enumerate(verdicts) if verdict.reason == "fenced"]
    if fenced:
        again = yield from _send_as_new_attempt(session, [requests[at] for at in fenced])
        for at, verdict in zip(fenced, again, strict=True):
            verdicts[at] = verdict
    return verdicts


def _send_one(session: Session, request: Submission) -> Steps[Verdict]:
    """As `_send`. The usual case is spelled out, since a nested generator costs a tenth more."""
    if request.attempt != _OWN or session.begun_attempt != session.own_attempt:
        return (yield from _send(session, [request]))[0]
    request.attempt = session.own_attempt
    verdict: Verdict = (yield [request])[0]
    if verdict.reason == "fenced":
        [verdict] = yield from _send_as_new_attempt(session, [request])
    return verdict


def _send_with_begin(session: Session, requests: list[Submission]) -> Steps[list[Verdict]]:
    attempt = requests[0].attempt
    session.keep_lease()
    begin = c.Begin(attempt, session.client, None, session.lease_time, None)
    verdicts = (yield [Notice(begin), *requests])[1:]
    session.begun_attempt = attempt
    return verdicts


def _send_as_new_attempt(session: Session, requests: list[Submission]) -> Steps[list[Verdict]]:
    """The lease lapsed, as it does when a laptop sleeps. The Gate carries on as a new attempt."""
    if session.own_attempt == requests[0].attempt:
        session.own_attempt = new_id()
    for request in requests:
        request.attempt = _OWN
    return _send(session, requests)


def pauses(deadline: float) -> Iterator[float]:
    """How long to sleep between looks: a tenth of the time waited so far, within bounds."""
    start, (least, most) = time.monotonic(), _PAUSE_SECONDS
    while (now := time.monotonic()) < deadline:
        yield min(max((now - start) / 10, least), most, deadline - now)


def is_waiting(verdict: Verdict) -> bool:
    return verdict.kind in ("held", "waiting", "running")


def wait_out(
    session: Session, request: Submission, verdict: Verdict, wait: float, patience: float
) -> Steps[Verdict]:
    """Wait `wait` seconds for a person, and at least `patience` for each stretch of other work."""
    person_deadline = time.monotonic() + wait
    is_own = request.attempt == session.own_attempt
    room_deadline = None
    while is_waiting(verdict) and (effect := verdict.effect) is not None:
        needs_person = effect.state in ("held", "in_doubt")
        if needs_person and verdict.reason == "busy":
            # If room came free later in the same commit, only a doubt was left to be named.
            [obstacle] = yield [service.query(service.obstacle, request)]
            needs_person = bool(obstacle and obstacle[2])
        deadline = max(person_deadline, 0 if needs_person else time.monotonic() + patience)
        if verdict.reason == "busy":
            # There is no queue for room, so losing it to others must not renew the wait.
            room_deadline = room_deadline or deadline
            deadline = min(deadline, room_deadline)
        if time.monotonic() >= deadline:
            break
        name, timed_out = (effect.run, effect.key), True
        for pause in pauses(deadline):
            yield Sleep(pause, name)
            [obstacle] = yield [service.query(service.obstacle, request)]
            # A new hold has to stop the call, so that its rejection reaches it.
            if (
                not obstacle
                or obstacle[2] != needs_person
                or (needs_person and obstacle[:2] != name)
            ):
                timed_out = False
                break
            name = obstacle[:2]
        if is_own:
            request.attempt = _OWN
        verdict = yield from _send_one(session, request)
        if timed_out:
            break
    return verdict


def _send_and_wait(
    session: Session, request: Submission, wait: float, patience: float
) -> Steps[Verdict]:
    verdict = yield from _send_one(session, request)
    return (yield from wait_out(session, request, verdict, wait, patience))


def submit(
    session: Session,
    run: str,
    key: str,
    tool: str,
    args: Mapping[str, object],
    *,
    attempt: Attempt | None = None,
    group: str | None = None,
    parent: str | None = None,
    kind: KindName | None = None,
    business: bool = False,
    seen: Iterable[str | tuple[str, str]] = (),
    premises: Iterable[Premise] = (),
    claim: c.Claim | None = None,
    wait: float = 0,
    patience: float = 0,
) -> Steps[Verdict]:
    """Ask to perform an effect. Perform it only on a "released" verdict, with its permit's args.

    `parent` is the key of the effect in whose body this one is made. `business` makes the key
    unique across runs. `seen` names effects, by key or by (run, key), whose results the caller has
    from an earlier attempt. `premises` are reads that it rests on, beside those of an open
    transaction. `wait` is how many seconds to wait for whatever is in the way, and
    `patience` how many to wait for other executors only, not for a person.
    """
    check_id("run", run)
    by = _OWN if attempt is None else attempt_id(session, attempt)
    request = _submission(session, run, by, key, tool, args, kind, business, seen, premises)
    if claim is not None:
        request.claim = checks.claim(claim)
    if group is not None or parent is not None:
        request.group = checks.optional_id("group", group) or request.group
        request.parent = checks.optional_id("parent", parent)
    if not (wait or patience):
        return _send_one(session, request)
    bounds = checks.seconds("wait", wait), checks.seconds("patience", patience)
    return _send_and_wait(session, request, *bounds)


def submit_many(
    session: Session, run: str, calls: Calls, *, attempt: Attempt | None = None
) -> Steps[list[Verdict]]:
    """Submit independent calls in one commit."""
    return _send(session, _submissions(session, run, calls, attempt))


def submit_group(
    session: Session,
    run: str,
    calls: Calls,
    *,
    attempt: Attempt | None = None,
    group: str | None = None,
    parent: str | None = None,
) -> Steps[list[Verdict]]:
    """Admit calls together and in order, raising their holds, and release none of them.

    Each executor then submits its own call. Withdraw a member that nobody will submit, since the
    ones after it wait for it. `group` defaults to the first key. Raises Blocked, having admitted
    nothing, if a new member would come after an effect that is under way outside the group.
    """
    requests = _submissions(session, run, calls, attempt)
    for request in requests:
        request.take = False
        request.group = checks.optional_id("group", group) or requests[0].key
        request.parent = checks.optional_id("parent", parent)
    verdicts = yield from _send(session, requests)
    # Raised, because a member that was then submitted alone would run out of order.
    if verdicts and verdicts[0].reason == NOT_ADMITTED and verdicts[0].effect is not None:
        raise Blocked(verdicts[0].message, verdicts[0].effect)
    return verdicts
