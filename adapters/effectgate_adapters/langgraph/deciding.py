"""Decisions that arrive in `Command(resume=...)` are recorded in the gate before the graph runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langgraph.types import Command, Interrupt

from effectgate import Forbidden, Hold, InvalidValue, Misuse
from effectgate_adapters._steps import Steps, ask
from effectgate_adapters.langgraph.arguments import checked
from effectgate_adapters.langgraph.invocation import Invocation
from effectgate_adapters.langgraph.pausing import hold_ids, is_ours
from effectgate_adapters.langgraph.places import is_tool_key
from effectgate_adapters.langgraph.results import RESPONSE

Decision = Mapping[str, Any]
Named = list[tuple[str, Decision]]  # each with its hold's id
_HEX_DIGITS = frozenset("0123456789abcdef")


def record_decisions(
    invocation: Invocation,
    command: Command[Any],
    interrupts: Sequence[Interrupt[Any]],
    allow_unnamed: bool,
) -> Steps[Command[Any] | None]:
    """Returns what is left of the command for LangGraph."""
    ours = {each.id: hold_ids(each) for each in interrupts if is_ours(each)}
    named, rest = _split(command.resume, ours, len(interrupts) > len(ours), allow_unnamed)
    shown = {hold_id for ids in ours.values() for hold_id in ids}
    recordings = []
    for hold_id, decision in named:
        hold = yield from ask(invocation.gate.lookup_hold, hold_id)
        if hold.run != invocation.run and hold.id not in shown:
            raise Misuse(f"Hold {hold.id} belongs to another thread. Nothing was decided.")
        recordings.append(_recording(invocation, hold, decision))
    for record in recordings:  # only once all of them are known to be well formed
        try:
            yield from record()
        except Forbidden as error:
            raise Forbidden(
                f"{error} To decide by resume, pass guard(..., approver=) a Gate with an approver's"
                " token. Or decide from outside, and invoke the graph with None."
            ) from error
    left = replace(command, resume=rest)
    return left if rest is not None or left.update or left.goto else None


def _split(
    resume: Any, ours: dict[str, list[str]], has_others: bool, allow_unnamed: bool
) -> tuple[Named, Any]:
    """The gate's decisions, and the answer to the graph's other interrupts."""
    if isinstance(resume, dict) and all(map(_is_interrupt_id, resume)):
        named = [
            pair for id in resume if id in ours for pair in _named(_decisions(resume[id]), ours[id])
        ]
        return named, {id: answer for id, answer in resume.items() if id not in ours} or None
    decisions = _decisions(resume)
    if decisions and all("hold_id" in decision for decision in decisions):
        return [(decision["hold_id"], decision) for decision in decisions], None
    if not ours or (has_others and not decisions):
        return [], resume
    only_rejects = all(decision.get("type") == "reject" for decision in decisions)
    if decisions and len(ours) == 1 and not has_others and (allow_unnamed or only_rejects):
        return _named(decisions, *ours.values()), None
    id, holds = next(iter(ours.items()))
    if not holds:
        raise Misuse("The graph is paused on a doubt. Call gate.resolve, then invoke it with None.")
    example = {id: {"decisions": [{"type": "approve"}] * len(holds)}}
    raise Misuse(
        "Nothing was decided. An approval has to name what it approves, or sent twice it would"
        f" approve the next call unseen: Command(resume={example}). Or give each decision its"
        ' "hold_id". For an interface that can do neither, use guard(..., allow_unnamed=True).'
    )


def _is_interrupt_id(key: object) -> bool:
    return isinstance(key, str) and len(key) == 32 and set(key) <= _HEX_DIGITS


def _decisions(answer: Any) -> list[Decision]:
    decisions = answer.get("decisions") if isinstance(answer, Mapping) else None
    if isinstance(decisions, list | tuple) and all(isinstance(d, Mapping) for d in decisions):
        return list(decisions)
    return []


def _named(decisions: list[Decision], holds: list[str]) -> Named:
    """By position in the checkpointed payload, which is what the person saw."""
    if decisions and all(decision.get("hold_id") in holds for decision in decisions):
        return [(decision["hold_id"], decision) for decision in decisions]
    named = list(zip(holds, decisions, strict=False))
    if len(decisions) != len(holds) or any(d.get("hold_id", id) != id for id, d in named):
        raise Misuse(
            f'Nothing was decided. The answer has to be {{"decisions": [...]}}, with one decision'
            f" for each of the holds {holds}, in that order."
        )
    return named


def _recording(invocation: Invocation, hold: Hold, decision: Decision) -> Callable[[], Steps[Hold]]:
    gate, by = invocation.approver, decision.get("by", "langgraph")
    # An approval that also carries arguments was meant as an edit.
    allowed = {
        "type",
        "hold_id",
        "by",
        "edited_action" if decision.get("type") == "edit" else "message",
    }
    if stray := [
        key for key, value in decision.items() if key not in allowed and value is not None
    ]:
        raise Misuse(
            f"Nothing was decided. {decision.get('type')!r} does not take {stray}."
            ' To change arguments, use the type "edit" with "edited_action".'
        )
    match decision.get("type"):
        case "approve":
            return partial(ask, gate.approve, hold.id, by=by)
        case "edit":
            args = _edited(invocation, hold, decision.get("edited_action"))
            return partial(ask, gate.approve, hold.id, by=by, args=args)
        case "reject":
            return partial(ask, gate.reject, hold.id, by=by, reason=decision.get("message"))
        case "respond":
            if not is_tool_key(hold.key):
                raise Misuse(f"{hold.tool} is a function, with no model to respond to. Reject it.")
            if not isinstance(text := decision.get("message"), str):
                raise Misuse('A response needs "message": the text that the model gets.')
            return partial(ask, gate.reject, hold.id, by=by, reason=RESPONSE + text)
        case "reuse":
            return partial(ask, gate.reuse, hold.id, by=by)
        case other:
            raise Misuse(
                f"A decision's type is approve, edit, reject, respond or reuse, not {other!r}."
            )


def _edited(invocation: Invocation, hold: Hold, action: Any) -> Mapping[str, Any]:
    if not isinstance(action, Mapping) or not isinstance(args := action.get("args"), Mapping):
        raise Misuse('An edit needs "edited_action": {"name": ..., "args": {...}}.')
    if action.get("name", hold.tool) != hold.tool:
        raise Misuse(f"An edit cannot change the tool. Reject {hold.tool}, and say what to do.")
    # Validation would put a default in the place of a value that the person saw and left out.
    if missing := sorted(hold.args.keys() - args.keys()):
        raise InvalidValue(f"An edit gives every argument, and this one lacks {missing}.")
    tool = invocation.tools.get(hold.tool) if is_tool_key(hold.key) else None
    return args if tool is None else checked(tool, args)
