"""`change`: list, show, verify and undo what an agent changed in itself."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import Struct, structs

from effectgate import Change, Harness, InvalidValue, NotFound, UndoConflict, Unrecoverable
from effectgate.changes import steps as s
from effectgate.changes.addresses import Surface, surface_of
from effectgate.changes.images import image_of
from effectgate.changes.reading import read_steps
from effectgate.changes.states import Item
from effectgate.cli import change_text, text
from effectgate.cli.options import Console, by_option, full_option, on_gate, read_json

_FAILED_CHECK = 3
_harness_argument = click.argument("name", metavar="HARNESS")
_change_argument = click.argument("change_id", metavar="CHANGE")
# Never from the journal: an agent could then point an operator's rights at any folder.
_root_option = click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that the harness's files are under. Needed for a change to files.",
)


class _Proposal(Struct, forbid_unknown_fields=True):
    steps: list[dict[str, Any]]
    recovery: list[dict[str, Any]] | None = None


@click.group()
def change() -> None:
    """See what an agent changed in itself, and undo it."""


def _open(console: Console, name: str, root: Path | None = None) -> Harness:
    return console.gate.harness(name, root, opens_resources=False)


def _require_known(harness: Harness) -> None:
    """Any name opens, and a mistyped one must not read as a harness in which nothing changed."""
    if not harness._keeper.shelf().scan("", object):
        raise NotFound(
            f"There is no harness {harness.name!r} in this gate. One exists from its first value"
            " or change."
        )


def _find(harness: Harness, change_id: str) -> Change:
    try:
        return harness.change(change_id)
    except NotFound:
        _require_known(harness)
        raise


def _require_root(harness: Harness, steps: list[s.Step]) -> None:
    files = [each for each in s.named(steps) if surface_of(each) is Surface.FILES]
    if files and harness.root is None:
        raise InvalidValue(f"The change names {files[0]}. Give the harness's folder with --root.")


@change.command("list")
@_harness_argument
@on_gate
def list_changes(console: Console, name: str) -> None:
    """List a harness's changes, oldest first.

    \b
    Examples:
      effectgate change list support-agent
    """
    harness = _open(console, name)
    if not (changes := harness.changes()):
        _require_known(harness)
    console.answer([*map(_shape, changes)], [*map(_summary, changes)] or ["No changes."])


def _summary(change: Change) -> str:
    first, more = change.witness[:5], len(change.witness) - 5
    addresses = ", ".join(text.name(each.address) for each in first) or "(wrote nothing)"
    when = text.moment(change.time) if change.time else ""
    line = f"{change.id}  {when}  {change.state:11}  {change.assurance}  {addresses}"
    return f"{line} and {more} more" if more > 0 else line


def _shape(change: Change) -> dict[str, object]:
    witness = [
        structs.asdict(each)
        | {side: _item_shape(each.address, getattr(each, side)) for side in ("before", "after")}
        for each in change.witness
    ]
    return structs.asdict(change) | {"witness": witness} | _exact(change.steps, change.recovery)


def _exact(steps: object, recovery: object) -> dict[str, object]:
    return {"steps": _raw(steps), "recovery": _raw(recovery)}


def _raw(value: object) -> msgspec.Raw:
    """So that a decimal stays a number."""
    return msgspec.Raw(text.value(value))


def _item_shape(address: str, item: Item | None) -> dict[str, object] | None:
    if item is None:
        return None
    image = image_of(address, item)
    fields = {name: getattr(image, name) for name in ("mode", "is_link", "is_open", "is_base64")}
    return {"value": _raw(image.value), **fields}


@change.command()
@_harness_argument
@_change_argument
@full_option
@on_gate
def show(console: Console, name: str, change_id: str, full: bool) -> None:
    """Show what a change did to each address, then its steps and its recovery.

    \b
    Examples:
      effectgate change show support-agent c1febb7affe1405e2
    """
    found = _find(_open(console, name), change_id)
    console.answer(_shape(found), _details(found, full))


def _details(change: Change, full: bool) -> Iterator[str]:
    by = f" by {text.name(change.by)}" if change.by else ""
    yield f"{change.id}  {change.state}{by}"
    if change.time and change.run:
        yield f"  applied:  {text.moment(change.time)} in run {text.name(change.run)}"
    yield f"  recovery: {change.assurance}"
    if change.note:
        yield f"  because:  {text.quoted(change.note)}"
    for difference in change.witness:
        yield ""
        yield from change_text.diff_lines(difference, full)
    yield ""
    yield from change_text.step_lines(change.steps, ("steps",), full)
    yield from change_text.step_lines(change.recovery, ("recovery",), full)


@change.command()
@_harness_argument
@click.argument("source", metavar="CHANGE|FILE|-")
@_root_option
@click.option(
    "--run-code",
    is_flag=True,
    help="Try `call` steps. That imports and runs the agent's code, with your rights.",
)
@full_option
@on_gate
def verify(
    console: Console, name: str, source: str, root: Path | None, run_code: bool, full: bool
) -> None:
    """Prove that a change is recoverable, and for an applied one, see if it can be undone now.

    FILE holds a JSON list of steps, or {"steps": [...], "recovery": [...]}. The exit status is 3
    if a check fails.

    \b
    Examples:
      effectgate change verify support-agent change.json --root agent
      effectgate change verify support-agent c1febb7affe1405e2
    """
    harness = _open(console, name, root)
    applied = _find(harness, source) if re.fullmatch(r"c[0-9a-f]{16}", source) else None
    if applied is None:
        _require_known(harness)
    proposal = _Proposal(applied.steps, applied.recovery) if applied else _read(source)
    steps = read_steps(proposal.steps, harness.root)
    steps += read_steps(proposal.recovery or [], harness.root, is_recovery=True)
    _require_root(harness, steps)
    if run_code or not s.is_custom(steps):
        proof, lines = _prove(harness, proposal, full)
    else:
        message = "it has a call step, and trying that runs the agent's code. --run-code allows it."
        proof, lines = {"verdict": "unchecked", "message": message}, [f"Not checked: {message}"]
    undo = _undo_check(harness, applied) if applied else None
    console.answer({"proof": proof, "undo": undo}, [*lines, undo["message"]] if undo else lines)
    if proof["verdict"] not in ("proved", "tested") or (undo and not undo["possible"]):
        click.get_current_context().exit(_FAILED_CHECK)


def _read(source: str) -> _Proposal:
    data = read_json(source, source if source == "-" else f"@{source.removeprefix('@')}")
    try:
        return msgspec.convert({"steps": data} if isinstance(data, list) else data, _Proposal)
    except msgspec.ValidationError as error:
        raise InvalidValue(
            f'{source}: give a list of steps, or {{"steps": [...], "recovery": [...]}}. {error}'
        ) from None


def _prove(harness: Harness, proposal: _Proposal, full: bool) -> tuple[dict[str, Any], list[str]]:
    try:
        found = harness.test(harness.propose(proposal.steps, proposal.recovery))
    except Unrecoverable as error:
        failure = {"verdict": "unrecoverable", "message": str(error), "address": error.address}
        return failure, [f"Unrecoverable: {error}"]
    message = {
        "proved": "Proved: this recovery restores every prior state.",
        "tested": "Tested, not proved: this recovery restored each state that was tried.",
    }[found.assurance]
    recovery = text.indented(change_text.step_lines(found.recovery, ("recovery",), full))
    proof = {"verdict": found.assurance, "message": message}
    return proof | _exact(found.steps, found.recovery), [message, *recovery]


def _undo_check(harness: Harness, change: Change) -> dict[str, Any]:
    try:
        is_possible = bool(harness.check_undo(change))
    except UndoConflict as error:
        cause = f"the later change {error.change} rests on" if error.change else "someone edited"
        message = f"It cannot be undone now: {cause} {text.name(error.address)}."
        return {"possible": False, "message": message, "address": error.address, "by": error.change}
    state = change.state.replace("_", " ")
    message = "It can be undone now." if is_possible else f"It is {state} already."
    return {"possible": is_possible, "message": message, "address": None, "by": None}


@change.command()
@_harness_argument
@_change_argument
@_root_option
@click.option("--cascade", is_flag=True, help="Also undo the later changes that rest on it.")
@by_option
@on_gate
def undo(
    console: Console, name: str, change_id: str, root: Path | None, cascade: bool, by: str
) -> None:
    """Undo a change, and leave later ones in place. On a conflict nothing changes.

    \b
    Examples:
      effectgate change undo support-agent c1febb7affe1405e2 --root agent --by dana
    """
    harness = _open(console, name, root)
    found = _find(harness, change_id)
    if found.state == "applied":
        _require_root(harness, read_steps(found.steps, harness.root))
    undone = harness.undo(found, cascade=cascade, by=by)
    already = f"{found.id} is not in force. Nothing changed."
    console.answer([*map(_shape, undone)], [*map(_summary, undone)] or [already])
