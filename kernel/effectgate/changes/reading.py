"""From steps as a person or a model wrote them to checked steps, with code named by its hash."""

import posixpath
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from effectgate.changes import code
from effectgate.changes import steps as s
from effectgate.changes.addresses import HOLDS_CODE, Surface, exact, identity, list_of, surface_of
from effectgate.changes.states import is_number
from effectgate.claims import files
from effectgate.errors import InvalidValue
from effectgate.values import decode_result, encode_result

_ONLY_IN_RECOVERY = (s.Restore, s.Reinstate, s.Withdraw)
_TEXT = (Surface.PROMPTS, Surface.FILES)
_ORDERED = (Surface.MIDDLEWARE, Surface.LISTENERS)
_SURFACES: dict[type, tuple[Surface, ...]] = {
    s.Link: (Surface.FILES,),
    s.Insert: (Surface.CONFIG, *_ORDERED),
    s.Append: (Surface.CONFIG, *_TEXT, *_ORDERED),
    s.Withdraw: (Surface.CONFIG, *_TEXT),
    s.Remove: (Surface.CONFIG,),
    s.Add: (Surface.CONFIG,),
    s.Open: (Surface.RESOURCES,),
    s.Close: (Surface.RESOURCES,),
}


def as_data(steps: list[s.Step]) -> list[dict[str, Any]]:
    return list(decode_result(encode_result(msgspec.to_builtins(steps, builtin_types=[Decimal]))))


def read_steps(
    data: object, root: Path | None, *, is_recovery: bool = False, finder: code.Finder | None = None
) -> list[s.Step]:
    what = "recovery" if is_recovery else "change"
    try:
        steps = msgspec.convert(data, list[s.Step])
    except (msgspec.ValidationError, RecursionError) as error:
        hint = ". A mode is from 0o400 to 0o777: 0o644 is 420" if ".mode" in str(error) else ""
        raise InvalidValue(f"The {what} is not a list of steps: {error}{hint}") from None
    if _depth(steps, 0) > s.MAX_NESTING or sum(1 for _ in s.walk(steps)) > s.MAX_STEPS:
        raise InvalidValue(
            f"A {what} has at most {s.MAX_STEPS} steps, nested {s.MAX_NESTING} deep."
        )
    if not (steps or is_recovery):
        raise InvalidValue("A change has at least one step.")
    finder = finder or code.Finder(root, _sources_after(steps, root))
    for number, step in enumerate(s.walk(steps), 1):
        try:
            _check(step, finder, is_recovery)
        except InvalidValue as error:
            raise InvalidValue(f"Step {number} of the {what}: {error}") from None
    check_distinct(s.named(steps))
    return steps


def _sources_after(steps: list[s.Step], root: Path | None) -> dict[str, str]:
    """Code may be named in the same change that writes its file."""
    written: dict[str, str] = {}

    def text_of(path: str) -> str:
        content = files.read(root, path) if root and path not in written else None
        return written.get(path, (content or b"").decode(errors="replace"))

    for step in steps:
        if isinstance(step, s.Set | s.Append | s.Move) and _is_source(step.address):
            path = exact(step.address).removeprefix("files/")
            if isinstance(step, s.Move):
                if step.to and _is_source(step.to):
                    written[exact(step.to).removeprefix("files/")] = text_of(path)
            elif type(step.value) is str:
                written[path] = ("" if isinstance(step, s.Set) else text_of(path)) + step.value
    return written


def _is_source(address: str) -> bool:
    return address.startswith("files/") and address.endswith(".py")


def _depth(steps: list[s.Step], above: int) -> int:
    inner = (
        each for step in steps if isinstance(step, s.If) for each in (step.then, step.otherwise)
    )
    return max((_depth(each, above + 1) for each in inner if each), default=above)


def check_distinct(addresses: list[str]) -> None:
    """Each address has to be a place of its own, or nothing proved of them would hold on disk."""
    known: dict[str, str] = {}
    for address in (each for each in addresses if surface_of(each) is Surface.FILES):
        if (other := known.setdefault(identity(address), address)) != address:
            raise InvalidValue(f"{address!r} and {other!r} may be one file. Use one spelling.")
    for name, address in known.items():
        if folder := next((str(each) for each in Path(name).parents if str(each) in known), None):
            raise InvalidValue(f"{known[folder]!r} cannot be a file and the folder of {address!r}.")


def _check(step: s.Step, finder: code.Finder, is_recovery: bool) -> None:
    if isinstance(step, s.Call):
        step.function = finder.name(step.function)
        step.addresses = [exact(address) for address in step.addresses]
        if not step.addresses or any(
            surface_of(a) not in (Surface.CONFIG, *_TEXT) for a in step.addresses
        ):
            raise InvalidValue("a call names the config, prompts and files that it works on.")
        return
    step.address = exact(step.address, may_be_list=isinstance(step, s.Reinstate))
    surface, op = surface_of(step.address), type(step).__name__.lower()
    if surface not in _SURFACES.get(type(step), Surface):
        raise InvalidValue(f"{op} works on {', '.join(_SURFACES[type(step)])}, not on {surface}.")
    if not is_recovery and (isinstance(step, _ONLY_IN_RECOVERY) or getattr(step, "before", False)):
        raise InvalidValue("only a recovery can look at the state before the change.")
    if isinstance(step, s.Set | s.Insert | s.Append):
        step.value = value_for(surface, step.value, finder)
    if problem := _problem(step, surface, finder):
        raise InvalidValue(problem)


def _problem(step: s.Step, surface: Surface, finder: code.Finder) -> str | None:
    match step:
        case s.Set(mode=int()) if surface is not Surface.FILES:
            return "only a file has a mode."
        case s.Add():
            step.value = value_for(surface, step.value, finder)
            return None if is_number(step.value) else "add takes a number."
        case s.Link():
            return None if stays_inside(step.address, step.value) else "the link leaves the root."
        case s.If():
            if step.equals is not msgspec.UNSET:
                step.equals = value_for(surface, step.equals, finder)
            if (step.exists is None) == (step.equals is msgspec.UNSET):
                return 'an if has either "exists" or "equals".'
        case s.Move(to=str(to), position=None):
            step.to = exact(to)
            if (surface_of(step.to), list_of(step.to)) != (surface, list_of(step.address)):
                return "a move stays on its surface, and in its list."
        case s.Move() if step.to is not None or step.position is None or surface not in _ORDERED:
            return 'a move has "to", or for middleware and listeners a "position".'
    return None


def stays_inside(address: str, target: str) -> bool:
    path = posixpath.join(posixpath.dirname(address.removeprefix("files/")), target)
    first = posixpath.normpath(path).partition("/")[0]
    return bool(target) and "\0" not in target and first not in ("", "..")


def value_for(surface: Surface, value: object, finder: code.Finder) -> Any:
    if surface in HOLDS_CODE:
        value = finder.entry(value)
        if type(value.get("priority", 0)) is not int:
            raise InvalidValue("a priority is a whole number.")
    elif surface is Surface.RESOURCES:
        if (
            not isinstance(value, dict)
            or not {"open", "close"} <= value.keys() <= {"open", "close", "args"}
            or not isinstance(value.get("args", {}), dict)
        ):
            raise InvalidValue('a resource is {"open": CODE, "close": CODE}, and maybe "args": {}.')
        value = {**value, "open": finder.name(value["open"]), "close": finder.name(value["close"])}
    elif surface in _TEXT and not isinstance(value, str):
        raise InvalidValue(f"{surface} hold text, not {type(value).__name__}.")
    return decode_result(encode_result(value))
