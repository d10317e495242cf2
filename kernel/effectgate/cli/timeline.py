"""A run's events in words."""

from collections.abc import Iterator

from effectgate import Event, Timeline
from effectgate.cli import edits, text
from effectgate.values import decode_exact

_DECISIONS = {
    "approve": "approved",
    "reject": "rejected",
    "reuse": "answered with the earlier result",
    "withdraw": "withdrawn",
    "cancel": "run cancelled",
    "close": "run closed",
}
_ANSWERS = {"resent": "released (the same permit again)", "running": "already running"}


def timeline_lines(timeline: Timeline, full: bool) -> Iterator[str]:
    run = timeline.run
    parent = f", child of {text.name(run.parent)}" if run.parent else ""
    ending = ", closed" if run.closed else ", cancelled" if run.cancelled else ""
    yield f"Run {text.name(run.id)}{parent}{ending}."
    yield ""
    submitted: dict[tuple[str, str], bytes] = {}
    current = {(each.run, each.key): each.proposed_json for each in timeline.effects}
    for event in timeline.events:
        where = "" if event.run == run.id else f"[{text.name(event.run)}] "
        yield f"{text.moment(event.time)}  {where}{_sentence(event)}"
        if event.key is None or (value := event.value_json) is None:
            continue
        name = event.run, event.key
        if event.action in ("submit", "propose"):
            if submitted.get(name) != value:
                yield from text.indented(text.arguments(value, full=full), 2)
            submitted[name] = value
        elif event.action == "approve":
            changes = edits.changes(current[name], value, full=full)
            label = "edit" if event.answer == "ok" else "edit, not applied,"
            label = "edit, proposed," if event.answer == "pending" else label
            yield from (f"    {label} {change}" for change in changes)
            if event.answer == "ok":
                current[name] = value
        else:
            label = "result" if event.answer in ("done", "happened") else "error"
            yield f"    {label}: {text.value(decode_exact(value), full=full)}"


def _sentence(event: Event) -> str:
    if event.action == "enter":
        return "attempt began"
    if event.action == "leave":
        return "attempt ended cleanly" if event.answer == "clean" else "attempt ended"
    words = _ANSWERS.get(event.answer, event.answer.replace("_", " "))
    if event.action in _DECISIONS:
        took_effect = event.answer in ("ok", "pending")
        words = _DECISIONS[event.action] if took_effect else f"{event.action} had no effect, asked"
    elif event.action == "resolve":
        words = f"resolved as {text.quoted(words)}"
    if event.by:
        words += f" by {text.name(event.by)}"
    if event.answer == "pending":
        words += " (more approvals needed)"
    if event.reason:
        words += f" ({text.name(event.reason)})"
    if event.hold_id:
        words += f", hold {event.hold_id}"
    if event.key is None:
        return words
    return f"{text.name(event.tool or 'unknown')}, key {text.name(event.key)}: {words}"
