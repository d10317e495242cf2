"""Verdicts that carry no permit, each with words that tell a person or a model what to do."""

import reprlib

from effectgate.core import commands as c
from effectgate.core.cells import Flaw
from effectgate.core.table import Code, Reason
from effectgate.engine import budgets, controls, describe, intents
from effectgate.engine.book import Book
from effectgate.engine.requests import Submission
from effectgate.journal.erasures import ERASED_ARGS, ERASED_EDIT
from effectgate.values import decode
from effectgate.views import Effect, Verdict, VerdictKind

_KINDS: dict[int, VerdictKind] = {
    Code.HELD: "held",
    Code.WAITING: "waiting",
    Code.RUNNING: "running",
    Code.REPLAYED: "replayed",
    Code.IN_DOUBT: "in_doubt",
    Code.REFUSED: "refused",
}
_REFUSALS = {
    Reason.DENIED: "the policy denies it",
    Reason.REJECTED: "it was rejected",
    Reason.EXPIRED: "its hold or its approval expired. Propose a new call if it is still wanted",
    Reason.WITHDRAWN: "it was withdrawn. Propose a new call if it is still wanted",
    Reason.CANCELLED: "its run was cancelled",
    Reason.GROUP: "a held call that it came with or stood behind was refused."
    " Propose a new call if it is wanted even so",
    Reason.FENCED: "its attempt has ended, timed out or lost its lease. Enter the run again",
    Reason.MISMATCH: "its key already names a different call. Use a new key for a new call",
}
_MAX_SHOWN_BYTES, _MAX_SHOWN_ARGUMENTS = 4096, 6
_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 60, 2


def show_call(tool: str, args: bytes) -> str:
    """Short, and with control characters escaped."""
    if len(args) > _MAX_SHOWN_BYTES:
        return f"{_name(tool)}(...)"
    shown = [f"{_name(name)}={_brief.repr(value)}" for name, value in decode(args).items()]
    if len(shown) > _MAX_SHOWN_ARGUMENTS:
        shown[_MAX_SHOWN_ARGUMENTS:] = ["..."]
    return f"{_name(tool)}({', '.join(shown)})"


def _name(name: str) -> str:
    return name if name.isprintable() else _brief.repr(name)


def verdict_without_permit(book: Book, request: Submission, verdict: c.Verdict) -> Verdict:
    # The call before it cannot run either, so waiting would only put off the same answer.
    if verdict.reason == Reason.ORDER and request.take and controls.is_frozen(book.state):
        verdict = c.Verdict(Code.REFUSED, Reason.FROZEN)
    kind, reason = _KINDS[verdict.code], Reason(verdict.reason)
    effect = None if verdict.subject == c.NO_EFFECT else describe.effect(book, verdict.subject)
    if kind == "refused" or effect is None:
        story = f"was not run: {_refusal(book, request, reason, effect)}"
    elif reason is Reason.BUSY:
        limit, slot = budgets.crowd(book, request.run, request.tool, _runs(book, request)) or (
            "a limit on concurrent calls",
            verdict.subject,
        )
        effect = describe.effect(book, slot)
        story = (
            f"waits for room under {limit}: {show_call(effect.tool, effect.args_json)} is"
            f" {effect.state.replace('_', ' ')}. Make the call again once one has ended"
        )
    else:
        story = _story(kind, reason, effect)
        if kind != "waiting" and effect.args_json not in (request.args, ERASED_ARGS):
            story += (
                f". Note that a person changed it to {show_call(effect.tool, effect.args_json)}"
            )
    message = f"{show_call(request.tool, request.args)} {story}."
    return Verdict(kind, None, reason.name.lower() if reason else None, effect, message)


def _runs(book: Book, request: Submission) -> bytes:
    return book.edit_to_run(request.run, request.key) or request.args


def _refusal(book: Book, request: Submission, reason: Reason, effect: Effect | None) -> str:
    if effect is not None and effect.change is not None and reason is Reason.STALE:
        return f"{effect.change}. Read it again and propose a new call"
    if reason in budgets.REFUSALS:
        args = _runs(book, request)
        return budgets.explain(book, request.run, request.tool, args, reason, effect is not None)
    if reason not in _REFUSALS:
        slot = book.state.slot(request.run, request.key)
        claim = request.claim or (None if slot is None else book.state.bases[slot].claim)
        return intents.explain(book, claim, reason)[0] if claim else reason.name.lower()
    words = _REFUSALS[reason]
    if reason is Reason.CANCELLED and book.state.runs[request.run].closed:
        return "its run is finished, and was closed. Use a new run for new work"
    if reason is Reason.GROUP and (flaw := _flaw_ahead(book, request)):
        return (
            f"a held call that it stood behind is stale: {describe.change(flaw)}."
            " Propose a new call if it is wanted even so"
        )
    if reason is Reason.DENIED and effect is not None:
        if effect.args_json in (ERASED_ARGS, ERASED_EDIT):
            return "the policy denied it. Propose a new call if it is still wanted"
        judgement = book.policy().judge(effect.tool, effect.args_json, request.kind)
        if judgement.ruling.name == "DENY":
            return f"{words}, by {judgement.reason}"
        return "an earlier policy denied it. Propose a new call if it is still wanted"
    if reason is Reason.REJECTED and effect is not None and (hold := effect.hold) is not None:
        return f"{words} by {_name(hold.by or '')}" + (f": {hold.note!r}" if hold.note else "")
    return words


def _flaw_ahead(book: Book, request: Submission) -> Flaw | None:
    """This submit may be what cleared that call away, and then nobody else hears why."""
    slot = book.state.slot(request.run, request.key)
    ahead = map(
        book.state.bases.get, sorted(() if slot is None else book.state.detail(slot).behind)
    )
    return next((basis.flaw for basis in ahead if basis and basis.flaw), None)


def _story(kind: VerdictKind, reason: Reason, effect: Effect) -> str:
    if kind == "held" and effect.hold is not None:
        return f"is held for a person as {effect.hold.id} ({effect.hold.reason})"
    if kind == "running":
        return "is being performed by another caller"
    if kind == "in_doubt":
        cause = "its executor's lease lapsed" if effect.error is None else repr(effect.error)
        return (
            f"may or may not have happened ({cause}). Do not repeat it: find out, and resolve"
            f" key {effect.key!r} of run {effect.run!r}"
        )
    if kind == "replayed":
        if effect.error is not None:
            return f"was already tried, and failed with {effect.error!r}"
        if effect.result_erased:
            return "was already done, but its result was erased or archived"
        kept = "" if effect.result_json is not None else ", but its result could not be stored"
        return f"was already done{kept}"
    if reason is Reason.ADMITTED:
        return "is admitted. Submit it to get its permit"
    if reason is Reason.TAKEN:
        return f"waits: run {effect.run!r} has the same business key, and has not used it yet"
    blocker = show_call(effect.tool, effect.args_json)
    if reason is Reason.BARRIER and effect.hold is not None:
        return f"waits until a person decides {blocker}, held as {effect.hold.id}"
    return f"waits for {blocker}, which comes first and is {effect.state.replace('_', ' ')}"
