"""The methods of gate.proto for budgets, spending and the freeze."""

from collections.abc import Callable
from typing import Any

from effectgate.client import limiting
from effectgate.client.session import Steps
from effectgate.errors import Conflict, Refused
from effectgate.sidecar import fields
from effectgate.views import Freeze, Spending


def _grant(visit: Any, request: Any) -> Steps[None]:
    try:
        yield from limiting.grant(request.run, dict(request.budget))
    except Refused as error:
        raise Conflict(str(error)) from None


def _spending(visit: Any, request: Any) -> Steps[list[Spending]]:
    args = fields.args(request) if request.HasField("args_json") else None
    return limiting.spending(visit, fields.optional(request, "run"), args=args)


def _frozen(visit: Any, request: Any) -> Steps[tuple[Freeze | None]]:
    return ((yield from limiting.frozen(visit)),)


LIMITS: dict[str, Callable[[Any, Any], Steps[Any]]] = {
    "GrantBudget": _grant,
    "Spending": _spending,
    "Freeze": lambda v, r: limiting.freeze(v, by=v.name, reason=fields.optional(r, "reason")),
    "Unfreeze": lambda v, _: limiting.unfreeze(v, by=v.name),
    "Frozen": _frozen,
}
