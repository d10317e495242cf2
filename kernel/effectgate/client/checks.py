"""Checks of options. A request that passes cannot fail the batch that it shares with others."""

import re
from collections.abc import Iterable
from typing import Any

from effectgate.core.cells import CELLS, HARNESS, OUTSIDE, TOOLS
from effectgate.core.commands import Claim, Op, Read
from effectgate.core.table import Kind
from effectgate.errors import InvalidValue
from effectgate.values import MAX_ID_BYTES, check_id

MAX_SECONDS = 10 * 365 * 24 * 3600
MAX_BATCH = 100_000
MAX_OPERATIONS = 10_000  # in an intent, and as many regions
MAX_NOTE_CHARACTERS = 10_000
_KINDS = {kind.name.lower(): kind for kind in Kind}


def seconds(what: str, value: object, *, least: float = 0.0) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidValue(f"{what} must be a number of seconds, not {type(value).__name__}")
    if not least <= value <= MAX_SECONDS:
        raise InvalidValue(f"{what} must be from {least:g} seconds to ten years, not {value}")
    return float(value)


def microseconds(what: str, value: object, *, least: float = 0.0) -> int:
    return round(seconds(what, value, least=least) * 1_000_000)


def kind(name: object) -> Kind | None:
    if name is not None and not (isinstance(name, str) and name in _KINDS):
        raise InvalidValue(f"kind must be one of {', '.join(_KINDS)}, not {name!r}")
    return None if name is None else _KINDS[name]


def optional_id(what: str, value: str | None) -> str | None:
    if value is not None:
        check_id(what, value)
    return value


def note(text: object) -> str | None:
    if text is None or text == "":
        return None
    if not isinstance(text, str) or len(text) > MAX_NOTE_CHARACTERS:
        raise InvalidValue(f"reason must be text of at most {MAX_NOTE_CHARACTERS} characters")
    return storable(text)


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def seen(run: str, items: Iterable[str | tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    if isinstance(items, str):
        raise InvalidValue("seen must be a list of keys, not one key")
    names = []
    for item in items:
        other_run, key = item if isinstance(item, tuple | list) else (run, item)
        check_id("a run in seen", other_run)
        check_id("a key in seen", key)
        names.append((other_run, key))
        if len(names) > MAX_BATCH:
            raise InvalidValue(f"seen must have at most {MAX_BATCH} entries")
    return tuple(names)


def cell_name(name: object, is_prefix: bool = False) -> None:
    """A key as the journal has it, with the character that says what it names."""
    if not isinstance(name, str) or not name.startswith((CELLS, TOOLS, OUTSIDE, HARNESS)):
        raise InvalidValue("That is not the name of a cell, a tool or an outside premise.")
    if name[1:] or not is_prefix:
        check_id("key", name[1:])


def premises(items: Iterable[Iterable[Any]]) -> tuple[Read, ...]:
    reads = []
    for item in items:
        match item:
            case (str(name), int(at), bool(is_prefix)) if type(at) is int and 0 <= at < 2**63:
                cell_name(name, is_prefix)
                reads.append(Read(name, at, is_prefix))
            case _:
                raise InvalidValue("premises must be what a transaction's `premises` gave.")
        if len(reads) > MAX_BATCH:
            raise InvalidValue(f"premises must have at most {MAX_BATCH} entries")
    return tuple(reads)


def operations(ops: tuple[Op, ...]) -> tuple[Op, ...]:
    if max(len(ops), sum(len(op.regions) for op in ops)) > MAX_OPERATIONS:
        raise InvalidValue(
            f"An intent has at most {MAX_OPERATIONS:,} operations and as many regions."
        )
    for op in ops:
        texts = op.resource, op.frame, op.signature, op.shown
        if max(map(len, texts)) > 8 * MAX_ID_BYTES or "" in op.resource.split("/"):
            raise InvalidValue(f"{op.shown[:100]!r} is too long, or is not a resource.")
        if not all(0 <= start <= end < 2**31 for start, end in op.regions):
            raise InvalidValue(f"{op.shown[:100]!r} has a region that is not a range of lines.")
    return ops


def intent_ids(ids: Iterable[str]) -> tuple[str, ...]:
    unique = tuple(dict.fromkeys(ids))
    if len(unique) > MAX_OPERATIONS:
        raise InvalidValue(f"An intent depends on at most {MAX_OPERATIONS:,} others.")
    for id in unique:
        check_id("An intent's id", id)
    return unique


def claim(value: Claim) -> Claim:
    if not isinstance(value, Claim) or not all(0 <= number < 2**63 for number in value[1:3]):
        raise InvalidValue("claim must be the `claim` of what gate.claims.require() gave.")
    check_id("An intent's id", value.id)
    for need in operations(value.needs):
        if len(need.regions) > 1 or "*" in need.resource or "?" in need.resource:
            raise InvalidValue(
                "What a write needs is named file by file, not by a folder or pattern."
            )
    return value


def sidecar_urls(url: str) -> list[str]:
    """The addresses of a list. A comma that no address follows may be part of a socket's path."""
    return re.split(r", *(?=unix:|[a-z]+://)", url)
