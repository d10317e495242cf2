"""Each method of gate.proto, as the steps that the Python client would take for it."""

import itertools
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from effectgate.client import checks, deciding, reporting, submitting
from effectgate.client.outcomes import error_value
from effectgate.client.session import Session, Steps, new_id
from effectgate.core.commands import Renew
from effectgate.core.table import Outcome
from effectgate.engine import service
from effectgate.engine.engine import Engine
from effectgate.engine.requests import Notice
from effectgate.errors import InvalidValue, NotFound, PolicyError
from effectgate.policy import Policy
from effectgate.sidecar import fields
from effectgate.sidecar.claim_operations import CLAIMS, claim_in
from effectgate.sidecar.limit_operations import LIMITS
from effectgate.sidecar.memory_operations import MEMORY
from effectgate.values import check_id
from effectgate.views import Attempt, Call, Effect, Hold, Permit, Verdict

_LEASE_SECONDS = 30.0
_FAILURES = {
    "failed": Outcome.FAILED,
    "not_performed": Outcome.NOT_PERFORMED,
    "in_doubt": Outcome.INTERRUPTED,
}


class Visit(Session):
    """A session that lasts one call. The caller keeps its attempts and renews their leases."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        self.client = new_id()
        self.txn_ids = iter(new_id, None)
        self.own_attempt = -1  # every submit names its attempt

    def keep_lease(self) -> None:
        """A lease renewed from here would outlive a caller that has died."""

    def wake_one(self, on: tuple[str, str]) -> None:
        """Nobody else sleeps on this session."""

    def wake(self, run: str, key: str) -> None:
        """Nobody else sleeps on this session."""


def _result(request: Any) -> Any:
    return fields.json(request, "result_json") if request.HasField("result_json") else None


def _attempt(visit: Visit, attempt: str) -> Attempt:
    return Attempt(fields.ids(attempt)[1], "", visit.client)


def _lease_time(request: Any) -> int:
    seconds = fields.optional(request, "lease_seconds", _LEASE_SECONDS)
    return checks.microseconds("lease_seconds", seconds, least=0.01)


def _tickets(request_id: str | None) -> Any:
    """The kernel takes a submit with the attempt and ticket of the permit's own for a resend."""
    if request_id is None:
        return iter(new_id, None)
    check_id("request_id", request_id)
    digests: Iterator[bytes] = (
        sha256(f"{place}:{request_id}".encode()).digest() for place in itertools.count()
    )
    return (int.from_bytes(digest[:8]) >> 1 for digest in digests)


def _call(call: Any) -> Call:
    seen = [(name.run, name.key) for name in call.seen]
    kind, premises = fields.optional(call, "kind"), fields.premises(call.premises)
    return Call(call.key, call.tool, fields.args(call), kind, call.business, seen, premises)


def _permit(visit: Visit, request: Any) -> Permit:
    if not request.HasField("permit"):
        raise InvalidValue('permit is required. Send the one from the "released" verdict.')
    sent = request.permit
    namespace = sent.namespace or visit.engine.namespace
    return Permit(
        sent.run, sent.key, sent.number, sent.tool, b"", sent.kind, False, False, namespace
    )


def _found(steps: Steps[Any], complaint: str) -> Steps[Any]:
    view = yield from steps
    if view is None:
        raise NotFound(complaint)
    return view


def _open_attempt(visit: Visit, request: Any) -> Steps[tuple[str, str]]:
    visit.lease_time = _lease_time(request)
    attempt = yield from reporting.open_attempt(
        visit,
        request.run,
        parent=fields.optional(request, "parent"),
        timeout=fields.optional(request, "timeout_seconds"),
        outer=_attempt(visit, request.outer) if request.HasField("outer") else None,
    )
    return f"a{attempt.client:016x}-{attempt.id:016x}", attempt.run


def _renew(visit: Visit, request: Any) -> Steps[None]:
    yield [Notice(Renew(fields.ids(request.attempt)[0], _lease_time(request)))]


def _submit(visit: Visit, request: Any) -> Steps[Verdict]:
    visit.tickets = _tickets(fields.optional(request, "request_id"))
    claim = (yield from claim_in(request)) if request.HasField("claim") else None
    steps = submitting.submit(
        visit,
        request.run,
        **_call(request.call)._asdict(),
        attempt=_attempt(visit, request.attempt),
        group=fields.optional(request, "group"),
        parent=fields.optional(request, "parent"),
        claim=claim,
        wait=request.wait_seconds,
        patience=request.patience_seconds,
    )
    return (yield from steps)


def _submit_many(visit: Visit, request: Any) -> Steps[list[Verdict]]:
    visit.tickets = _tickets(fields.optional(request, "request_id"))
    attempt = _attempt(visit, request.attempt)
    return submitting.submit_many(visit, request.run, map(_call, request.calls), attempt=attempt)


def _submit_group(visit: Visit, request: Any) -> Steps[list[Verdict]]:
    visit.tickets = _tickets(None)
    return submitting.submit_group(
        visit,
        request.run,
        map(_call, request.calls),
        attempt=_attempt(visit, request.attempt),
        group=fields.optional(request, "group"),
        parent=fields.optional(request, "parent"),
    )


def _fail(visit: Visit, request: Any) -> Steps[bool]:
    if request.outcome not in _FAILURES:
        raise InvalidValue(f"outcome must be one of {', '.join(_FAILURES)}")
    outcome, value = _FAILURES[request.outcome], error_value(request.error)
    return reporting._report(visit, _permit(visit, request), outcome, value)


def _approve(visit: Visit, request: Any) -> Steps[Hold]:
    edit = fields.args(request) if request.HasField("args_json") else None
    return deciding.approve(visit, request.hold_id, by=visit.name, args=edit)


def _resolve(visit: Visit, request: Any) -> Steps[Effect]:
    happened, result = fields.optional(request, "happened"), _result(request)
    return deciding.resolve(
        visit, request.run, request.key, happened=happened, by=visit.name, result=result
    )


def _set_policy(visit: Visit, request: Any) -> Steps[None]:
    # A field that was left out must not switch the deny rules off.
    if not request.policy_toml.strip():
        raise PolicyError('policy_toml is empty. To ask about all, write default = "ask"')
    policy = Policy.parse(request.policy_toml)
    return deciding.ask(service.configure, policy.text, policy.hold_time)


UNARY: dict[str, Callable[[Visit, Any], Steps[Any]]] = {
    "OpenAttempt": _open_attempt,
    "Renew": _renew,
    "EndAttempt": lambda v, r: reporting.end_attempt(v, _attempt(v, r.attempt), clean=r.clean),
    "Submit": _submit,
    "SubmitMany": _submit_many,
    "SubmitGroup": _submit_group,
    "Finish": lambda v, r: reporting.finish(v, _permit(v, r), _result(r)),
    "Fail": _fail,
    "Pause": lambda v, r: reporting.pause(v, _permit(v, r)),
    "Approve": _approve,
    "Reject": lambda v, r: deciding.reject(v, r.hold_id, by=v.name, reason=r.reason),
    "Reuse": lambda v, r: deciding.reuse(v, r.hold_id, by=v.name),
    "Resolve": _resolve,
    "Withdraw": lambda v, r: deciding.withdraw(v, r.run, r.key, by=v.name),
    "Cancel": lambda v, r: deciding.cancel(v, r.run, by=v.name),
    "CloseRun": lambda v, r: deciding.close_run(v, r.run, by=v.name),
    "Lookup": lambda v, r: _found(
        deciding.lookup(v, r.run, r.key), f"Run {r.run!r} has no effect with the key {r.key!r}."
    ),
    "LookupHold": lambda v, r: deciding.lookup_hold(v, r.hold_id),
    "LookupRun": lambda v, r: _found(deciding.lookup_run(v, r.run), f"There is no run {r.run!r}."),
    "Pending": lambda v, r: deciding.pending(v, fields.optional(r, "run")),
    "Doubts": lambda v, r: deciding.doubts(v, fields.optional(r, "run")),
    "Wait": lambda v, r: deciding.wait(v, r.hold_id, r.timeout_seconds),
    "Timeline": lambda v, r: deciding.timeline(v, r.run),
    "Verify": lambda v, _: deciding.verify(v),
    "SetPolicy": _set_policy,
    **MEMORY,
    **CLAIMS,
    **LIMITS,
}
