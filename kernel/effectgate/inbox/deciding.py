"""What a person does: approve, edit, reject, resolve, cancel. `by` is always the token's name."""

from typing import Any

import msgspec
from starlette.responses import Response

from effectgate.cli import text
from effectgate.client import deciding
from effectgate.engine import edits, service
from effectgate.errors import InvalidValue, NotFound
from effectgate.inbox.desk import require_seen
from effectgate.inbox.rendering import url
from effectgate.inbox.visit import Visit
from effectgate.values import encode_args, parse_json
from effectgate.views import Hold


def approve(visit: Visit) -> Response:
    """With no edit of its own, it agrees to any that an earlier approver made."""
    hold = _hold_to_decide(visit)
    require_seen(hold, visit["seen"])
    source = visit.fields.get("args", hold.edit_json)
    edit = None if source is None else _arguments(source)
    return _decide(visit, deciding.approve, args=edit)


def reject(visit: Visit) -> Response:
    return _decide(visit, deciding.reject, reason=visit["reason"])


def reuse(visit: Visit) -> Response:
    return _decide(visit, deciding.reuse)


def _decide(visit: Visit, operation: Any, **options: object) -> Response:
    visit.require(service.decide)
    hold = visit.desk.decide(operation, visit["id"], visit["seen"], by=visit.by, **options)
    outcome = {
        "pending": "has your approval, and needs more",
        "reused": "is answered with the earlier result",
    }.get(hold.state, f"is {hold.state}")
    return visit.done(f"{text.name(hold.tool)} in run {text.name(hold.run)} {outcome}.", url("/"))


def _arguments(source: str | bytes) -> dict[str, Any]:
    args = parse_json(source)
    if not isinstance(args, dict):
        raise InvalidValue("The arguments are a JSON object that gives every one by name.")
    return args


def _hold_to_decide(visit: Visit) -> Hold:
    visit.require(service.decide)
    return visit.desk.gate.lookup_hold(visit["id"])


def edit(visit: Visit) -> Response:
    hold = _hold_to_decide(visit)
    draft = msgspec.json.format(hold.edit_json or hold.args_json).decode()
    return visit.show("edit", hold=hold, draft=draft, problem=None, edited=None)


def review(visit: Visit) -> Response:
    """Show what an edit changes. The form that approves it carries just what is shown."""
    hold, draft = _hold_to_decide(visit), visit["draft"]
    require_seen(hold, visit["seen"])
    try:
        edited = encode_args(_arguments(draft))
        if edited == (hold.edit_json or hold.args_json):
            raise InvalidValue("The edit changes nothing.")
        visit.desk.ask(edits.check, hold, edited)
    except InvalidValue as error:
        return visit.show("edit", 400, hold=hold, draft=draft, problem=error, edited=None)
    draft = msgspec.json.format(edited).decode()
    return visit.show("edit", hold=hold, draft=draft, problem=None, edited=edited)


def resolve(visit: Visit) -> Response:
    visit.require(service.resolve)
    if (outcome := visit["outcome"]) not in ("happened", "did not happen"):
        raise InvalidValue('The outcome is "happened" or "did not happen".')
    result = visit.fields.get("result", "").strip()
    effect = visit.desk.resolve(
        visit["run"],
        visit["key"],
        visit["seen"],
        happened=outcome == "happened",
        result=parse_json(result) if result else None,
        by=visit.by,
    )
    return visit.done(f"Recorded that {text.name(effect.tool)} {outcome}.", url("/doubts"))


def cancel(visit: Visit) -> Response:
    visit.require(service.cancel)
    run = visit["id"]
    if visit.desk.gate.lookup_run(run) is None:
        raise NotFound(f"There is no run {run!r} in this gate.")
    running = text.count(len(visit.desk.gate.cancel(run, by=visit.by)), "effect")
    return visit.done(f"The run is cancelled. {running} still running.", url("/run", id=run))
