"""The keys of a model turn's calls.

A call's id is no identity, since models reuse them, and neither is its content, since a call may be
meant twice. A key is made of the turn's anchor, the call, and how many identical calls precede it.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple


class ToolCall(NamedTuple):
    """As the model made it."""

    id: str | None
    name: str
    args: Mapping[str, Any]


History = Sequence[Sequence[ToolCall]]
Conceal = Callable[[Iterable[str], list[str]], list[str]]  # as gate.conceal, in one run
_CALL, _INSIDE = "call:", "in:"
_as_json = json.JSONEncoder(sort_keys=True, default=repr).encode


def digest(*parts: Any) -> str:
    return sha256(_as_json(parts).encode()).hexdigest()[:32]


def keys_of(
    calls: Sequence[tuple[str, object]], prefix: str, anchor: object, conceal: Conceal
) -> list[str]:
    """For calls given by name and arguments."""
    keys, met = [], Counter[str]()
    for name, args in calls:
        content = digest(name, args)
        met[content] += 1
        keys.append(prefix + digest(anchor, content, met[content]))
    # All of them or none, since an anchor may be a hash of the whole turn.
    return conceal([name for name, _ in calls], keys)


def inside(place: str | None, key: str) -> str:
    """How the keys begin of whatever is called, at any depth, in the body of the effect `key`."""
    return f"{_path(place) or _INSIDE}{digest(key)[:12]}/"


def agent_place(path: str, parent: str | None, number: int) -> str:
    return f"{path}{digest(parent, number)}"


def first_place(place: str | None, key: str) -> str:
    """Of the first agent in the body of the effect `key`, for finding its calls from outside."""
    return agent_place(inside(place, key), key, 1)


def is_made_here(key: str) -> bool:
    """False for a business key, which does not say where its call was made."""
    return key.startswith((_CALL, _INSIDE))


def is_outermost(key: str) -> bool:
    """Of a model's call that is in no tool's body."""
    return key.startswith(_CALL)


def _path(place: str | None) -> str:
    return place[: place.rfind("/") + 1] if place and place.startswith(_INSIDE) else ""


def _keys(
    calls: Sequence[ToolCall], at: int, repeats: int, place: str | None, conceal: Conceal
) -> list[str]:
    anchor = ([call.id for call in calls], repeats) if place is None else (place, at)
    return keys_of(
        [(call.name, call.args) for call in calls], _path(place) + _CALL, anchor, conceal
    )


def keys_in(turns: History, at: int, place: str | None, conceal: Conceal) -> list[str]:
    """Of one turn of a conversation. They stay the same when unlike older turns are trimmed away.

    An agent in a tool's body has a `place`. It may be run again from its start, where its model
    gives new ids, so its turns go by position.
    """
    calls = turns[at]
    # Python's equality is quick, but takes 1 for true.
    repeats = sum(each == calls and digest(each) == digest(calls) for each in turns[:at])
    return _keys(calls, at, repeats, place, conceal)


def seen_by(call: ToolCall, earlier: History, place: str | None, conceal: Conceal) -> list[str]:
    """The keys of the identical calls whose results the model has in front of it."""
    seen, met = [], Counter[str]()
    for at, turn in enumerate(earlier):
        alike = [n for n, it in enumerate(turn) if it.name == call.name and it.args == call.args]
        if alike:
            content = digest(turn)
            keys = _keys(turn, at, met[content], place, conceal)
            met[content] += 1
            seen += [keys[n] for n in alike]
    return seen
