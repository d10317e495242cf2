"""The hot path: a stretch of submissions and notices becomes one row of the journal."""

from collections.abc import Sequence
from typing import Any

from effectgate.core import commands as c
from effectgate.core.state import State
from effectgate.core.table import Code, Kind
from effectgate.engine.book import Book
from effectgate.engine.controls import FROZEN_CHARGES, is_frozen
from effectgate.engine.describe import KIND_NAMES
from effectgate.engine.requests import OWNER_SHIFT, Notice, Request, Submission
from effectgate.engine.verdicts import verdict_without_permit
from effectgate.errors import Forbidden
from effectgate.journal.records import TAGS, VERDICT, Tagged, call_digest
from effectgate.policy import Policy
from effectgate.views import Permit, Verdict

# Reading one value means reading its row, so rows are kept small.
MAX_ROW_RECORDS = 256
MAX_ROW_BYTES = 256 * 1024

_SUBMIT = TAGS[c.Submit]
_KIND_FIELD = c.Submit._fields.index("kind")
_GIVES_PERMIT = (Code.RELEASED.value, Code.RESENT.value)


def submit_fields(
    policy: Policy, request: Submission, runs: bytes, frozen: bool
) -> tuple[Any, ...]:
    """The fields of `c.Submit`, judged on the arguments that would run. A bare tuple is faster."""
    charges: tuple[c.Charge, ...]
    if policy.has_terms:
        judgement, charges, hold_time = policy.assess(request.tool, runs, request.kind)
    else:
        judgement, charges, hold_time = policy.judge(request.tool, runs, request.kind), (), 0
    kind, ruling, parallel, _ = judgement
    fields = (
        request.run, request.key, request.tool, call_digest(request.tool, request.args),
        request.attempt, request.ticket, kind, ruling, request.take, request.business, parallel,
        request.group, request.parent, request.seen,
    )  # fmt: skip
    if frozen or charges or hold_time:
        charges = FROZEN_CHARGES if frozen else charges
        return (*fields, request.premises, request.claim, charges, hold_time)
    is_plain = not request.premises and request.claim is None
    return fields if is_plain else (*fields, request.premises, request.claim)


def write_row(book: Book, requests: Sequence[Request], start: int) -> list[Any]:
    """Apply requests from `start` on, up to a query, a group or a full row. Returns replies."""
    policy, has_edits = book.policy(), bool(book.state.edited_at)
    frozen = is_frozen(book.state)
    stretch = requests[start : start + MAX_ROW_RECORDS]
    commands: list[Tagged] = []
    values: list[bytes] = []
    edits: dict[tuple[str, str], bytes] = {}
    foreign: set[int] = set()
    size, takes = 0, type(stretch[0]) is not Submission or stretch[0].take
    for request in stretch:
        if type(request) is Submission and request.take is takes:
            value = runs = request.args
            if has_edits and (edit := book.edit_to_run(request.run, request.key)):
                runs = edits[request.run, request.key] = edit
            commands.append((_SUBMIT, submit_fields(policy, request, runs, frozen)))
        elif type(request) is Notice:
            value, command = request.value, request.command
            if request.owner is not None and isinstance(command, c.Report):
                command, is_foreign = _own_report(book.state, command, request.owner)
                if is_foreign:
                    foreign.add(len(commands))
            commands.append((TAGS[type(command)], command))
        else:
            break
        values.append(value)
        size += len(value)
        # An edit may lapse with this submit, and the next must not be judged on it.
        if size > MAX_ROW_BYTES or edits:
            break

    verdicts = VERDICT.iter_unpack(book.append(book.time, commands, values))
    namespace = book.namespace
    replies: list[Any] = []
    for request, (_, fields), verdict in zip(stretch, commands, verdicts, strict=False):
        if type(request) is not Submission:
            replies.append(verdict[0])
        elif verdict[0] in _GIVES_PERMIT:
            runs = edits.get((request.run, request.key), request.args) if edits else request.args
            kind: Kind = fields[_KIND_FIELD]
            permit = Permit(
                request.run, request.key, verdict[2], request.tool, runs, KIND_NAMES[kind],
                runs != request.args, request.business, namespace,
            )  # fmt: skip
            replies.append(Verdict("released", permit))
        else:
            replies.append(verdict_without_permit(book, request, c.Verdict(*verdict)))
    for at in foreign:
        replies[at] = Forbidden("That permit was given to another token. Nothing changed.")
    return replies


def _own_report(state: State, report: c.Report, owner: int) -> tuple[c.Report, bool]:
    """The report to record, and whether it names another's permit. Permit 0 changes nothing."""
    slot = state.slot(report.run, report.key)
    effect = None if slot is None else state.index.read(slot)
    if effect is None or effect.permits != report.permit or not effect.permits:
        return report._replace(permit=0), False
    if state.attempts[effect.attempt].client >> OWNER_SHIFT != owner:
        return report._replace(permit=0), True
    return report, False
