"""Puts a request and its reply into the history's plain terms. It judges nothing."""

from collections.abc import Callable
from typing import Any

from msgspec.json import decode

from effectgate.core import commands as c
from effectgate.core.table import Code
from effectgate.engine import alterations, archiving, budgets, cells, intents, service
from effectgate.engine.requests import Notice, Request, Submission
from effectgate.errors import Misuse
from effectgate.views import ClaimVerdict, Effect, Hold, Reading, Retraction, Ruled, Verdict
from verification.simulator.history import Answer, Authority, Call, Event, Scope

Fields = dict[str, Any]


def event_of(request: Request, reply: Any) -> Event:
    if isinstance(request, Submission):
        return Event("submit", {"call": _call(request), "answer": _answer(reply)})
    if isinstance(request, Notice):
        fields = request.command._asdict()
        if isinstance(report := request.command, c.Report):
            fields = {"name": (report.run, report.key), "permit": report.permit}
            fields |= {"outcome": report.outcome.name.lower(), "result": request.value}
        return Event(type(request.command).__name__.lower(), fields | {"ok": reply == Code.OK})
    name = request.function.__name__
    if isinstance(reply, Misuse):
        return Event("misuse", {"of": name, "error": str(reply)})
    if (translate := _QUERIES.get(request.function)) is None:
        return Event("query", {"of": name})
    return Event(name, translate(reply, *request.args))


def _scopes(ops: tuple[c.Op, ...]) -> tuple[Scope, ...]:
    return tuple((op.shown, op.regions[0] if op.regions else None) for op in ops)


def _authority(claim: c.Claim) -> Authority:
    return Authority(claim.id, claim.version, claim.token, _scopes(claim.needs))


def _call(it: Submission) -> Call:
    return Call(
        it.run, it.key, it.tool, decode(it.args), it.attempt, it.ticket, it.business, it.group,
        tuple((*read,) for read in it.premises), _authority(it.claim) if it.claim else None,
    )  # fmt: skip


def _answer(verdict: Verdict) -> Answer:
    if (permit := verdict.permit) is not None:
        return Answer(verdict.kind, None, permit.number, decode(permit.args_json))
    if (effect := verdict.effect) is None:
        return Answer(verdict.kind, verdict.reason)
    about, hold = (effect.run, effect.key), effect.hold.id if effect.hold else None
    return Answer(verdict.kind, verdict.reason, None, None, about, hold, effect.result_json)


def _lookup(effect: Effect | None, run: str, key: str) -> Fields:
    found = (effect.state, effect.permits, effect.result_json) if effect else (None, 0, None)
    return dict(zip(("name", "state", "permits", "result"), ((run, key), *found), strict=True))


def _decide(hold: Hold, id: str, answer: Any, by: str, edit: bytes | None, _: object) -> Fields:
    fields = {"hold": id, "answer": answer.name.lower(), "by": by, "edit": edit and decode(edit)}
    return fields | {"state": hold.state, "twin_of": hold.twin_of}


def _read(reading: Reading, key: str, is_prefix: bool, snapshot: int | None) -> Fields:
    found = {key[0] + cell.key: (cell.value_json, cell.version) for cell in reading.cells or ()}
    fields = {"key": key, "is_prefix": is_prefix, "snapshot": snapshot}
    return fields | {"at": reading.at, "found": None if reading.cells is None else found}


def _commit(ruled: Ruled, it: c.Commit, values: list[bytes]) -> Fields:
    return {
        "txn": it.txn,
        "level": int(it.level),
        "reads": tuple((*read,) for read in it.reads),
        "writes": {key: value or None for (key, _), value in zip(it.writes, values, strict=True)},
        "snapshot": it.snapshot,
        "holder": it.holder,
        "refusal": ruled.reason,
    }


def _alter(
    ruled: Ruled,
    it: c.Commit,
    values: list[bytes],
    apply: c.Apply | None,
    undo: tuple[c.Undo, ...],
    _: bytes,
) -> Fields:
    applied = None
    if apply is not None:
        touches = {address: touch.name.lower() for address, touch in apply.touches}
        applied = apply.change, (apply.run, apply.key), touches
    undone = [each.change for each in undo]
    return {"applied": applied, "undone": undone, "commit": _commit(ruled, it, values)}


def _retract(retraction: Retraction, txn: int, _: object) -> Fields:
    return {"txn": txn, "gone": [int(name[1:], 16) for name in retraction.transactions]}


def _standing(verdict: ClaimVerdict) -> Fields:
    it = verdict.intent
    return {
        "refusal": verdict.reason if verdict.kind == "refused" else None,
        "standing": it and (it.state, it.version, it.token or 0),
    }


def _declare_intent(verdict: ClaimVerdict, it: c.Declare) -> Fields:
    declared = _scopes(it.ops), it.depends, it.lease, it.amends, it.owner, it.base
    return {"id": it.id, "declared": declared, **_standing(verdict)}


_QUERIES: dict[Callable[..., Any], Callable[..., Fields]] = {
    service.configure: lambda _, text, hold_time: {"policy": text},
    service.lookup: _lookup,
    service.decide: _decide,
    service.cancel: lambda running, run, by: {
        "run": run,
        "running": [(effect.run, effect.key) for effect in running],
    },
    archiving.close_run: lambda _, run, by: {"run": run},
    service.resolve: lambda _, run, key, outcome, by, result: {
        "name": (run, key),
        "outcome": outcome.name.lower(),
        "result": result,
    },
    service.hand_back: lambda _, run, key, *asked_by: {"name": (run, key), "asked_by": asked_by},
    cells.read_cells: _read,
    cells.commit: _commit,
    cells.lock: lambda ruled, holder, key, is_prefix: {
        "holder": holder,
        "key": key,
        "refusal": ruled.reason,
    },
    cells.declare: lambda _, entries, is_only_named: {"entries": entries},
    cells.reclaim: lambda versions, keep: {},
    cells.retract: _retract,
    alterations.alter: _alter,
    intents.declare_intent: _declare_intent,
    intents.intent_status: lambda verdict, id: {"id": id, **_standing(verdict)},
    intents.check_claim: lambda verdict, claim, renews: {
        "claim": _authority(claim),
        "renews": renews,
        **_standing(verdict),
    },
    intents.end_intent: lambda verdict, end, _: {
        "id": end.id,
        "token": end.token,
        "finished": end.finished,
        **_standing(verdict),
    },
    budgets.grant: lambda refusal, run, budget: {
        "run": run,
        "part": int(budget["mails"]),
        "ok": not refusal,
    },
    budgets.freeze: lambda *_: {},
    budgets.unfreeze: lambda *_: {},
}
