"""An approver's edit: applying `--set`, and saying what changed."""

import re
from collections.abc import Iterator
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from effectgate import InvalidValue
from effectgate.cli import text
from effectgate.cli.text import Path
from effectgate.values import decode_exact, parse_json

_ABSENT = object()
_NAME = r'"(?:[^"\\]|\\.)*"|[^.\[\]"=:]+'
_STEP = re.compile(rf"\[([0-9]{{1,9}})\]|({_NAME})")
_SETTING = re.compile(rf"((?:{_NAME})(?:\.(?:{_NAME})|\[[0-9]{{1,9}}\])*)(:?=)(.*)", re.DOTALL)
_TYPE_NAMES = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    Decimal: "a number",
    list: "a JSON list",
    dict: "a JSON object",
    type(None): "null",
}


def apply_setting(args: dict[str, Any], setting: str) -> None:
    """`name=value` keeps the type that is there. `name:=JSON` may change it, or add a name."""
    match = _SETTING.fullmatch(setting)
    if match is None:
        raise InvalidValue(f"--set takes name=value or name:=JSON, not {setting!r}.")
    place, operator, given = match.groups()
    try:
        *parents, last = map(_read_step, _STEP.finditer(place))
        container: Any = args
        for step in parents:
            container = container[_existing(container, step)]
        if operator == "=":
            last = _existing(container, last, f" To add it, write {place}:=JSON.")
            container[last] = _like(container[last], given, place)
        elif isinstance(container, dict) and isinstance(last, str):
            container[last] = parse_json(given)
        else:
            container[_existing(container, last)] = parse_json(given)
    except InvalidValue as error:
        raise InvalidValue(f"--set {place}: {error}") from None


def _read_step(match: re.Match[str]) -> str | int:
    index, name = match.groups()
    if index is not None:
        return int(index)
    return str(parse_json(name) if name.startswith('"') else name)


def _existing(container: object, step: str | int, advice: str = "") -> str | int:
    if isinstance(container, list):
        if re.fullmatch("[0-9]{1,9}", str(step)) and int(step) < len(container):
            return int(step)
        size = text.count(len(container), "item")
        raise InvalidValue(f"the list has {size}, counted from 0, and no item {step!r}.")
    if not isinstance(container, dict):
        raise InvalidValue(f"{step!r} is inside a value that is neither an object nor a list.")
    if isinstance(step, int):
        raise InvalidValue(f"[{step}] is inside an object, not a list.")
    if step not in container:
        guess = "".join(
            f" Did you mean {near!r}?" for near in get_close_matches(step, container, 1)
        )
        raise InvalidValue(f"there is no {step!r}.{guess or advice}")
    return step


def _like(present: object, given: str, place: str) -> object:
    if isinstance(present, str):
        return given
    expected = _TYPE_NAMES[type(present)]
    advice = f"To choose a type, write {place}:=JSON, with text in double quotes."
    if present is None:
        raise InvalidValue(f"it is null, so its type is unknown. {advice}")
    try:
        parsed = parse_json(given)
    except InvalidValue as error:
        raise InvalidValue(f"expected {expected} ({error}). {advice}") from None
    if _TYPE_NAMES[type(parsed)] != expected:
        raise InvalidValue(f"expected {expected}, not {_TYPE_NAMES[type(parsed)]}. {advice}")
    return parsed


def changes(before_json: bytes, after_json: bytes, *, full: bool = True) -> Iterator[str]:
    """One line for each value that differs."""
    for steps, *versions in _differences((), decode_exact(before_json), decode_exact(after_json)):
        old, new = ("(absent)" if v is _ABSENT else text.value(v, full=full) for v in versions)
        yield f"{text.path(steps)}: {old} -> {new}"


def _differences(steps: Path, old: object, new: object) -> Iterator[tuple[Path, object, object]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences((*steps, key), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences((*steps, index), *pair)
    elif type(old) is not type(new) or old != new:  # to Python, True == 1
        yield steps, old, new
