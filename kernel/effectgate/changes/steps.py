"""The language of changes and of recoveries. docs/recoveries.md describes each step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, field

MAX_STEPS, MAX_NESTING = 200, 8
Position = Annotated[int, Meta(gt=-(2**31), lt=2**31)]  # a negative one counts from the end


class _Step(Struct, tag_field="op", tag=str.lower, forbid_unknown_fields=True, omit_defaults=True):
    address: str


class Set(_Step):
    """A file keeps its mode unless one is given, and an entry of a list keeps its place."""

    value: Any
    mode: Annotated[int, Meta(ge=0o400, le=0o777)] | None = None


class Link(_Step):
    value: str


class Delete(_Step):
    pass


class Move(_Step):
    """To another address of its surface, or to another position in its list."""

    to: str | None = None
    position: Position | None = None


class Insert(_Step):
    """An entry into its ordered list, or an item into the list that is a config value."""

    position: Position
    value: Any


class Append(_Step):
    """An item to a list, text to text, or an entry to its ordered list."""

    value: Any


class Remove(_Step):
    position: Position


class Add(_Step):
    value: Any


class Open(_Step):
    pass


class Close(_Step):
    pass


class If(_Step):
    exists: bool | None = None
    equals: Any = UNSET
    before: bool = False  # in a recovery: test the state before the change
    then: list[Step] = []
    otherwise: list[Step] = field(default_factory=list, name="else")


class Call(Struct, tag_field="op", tag="call", forbid_unknown_fields=True, omit_defaults=True):
    """Custom Python. It gets a dict of the values at `addresses`, and changes it in place."""

    function: Any
    addresses: list[str]


class Restore(_Step):
    """The plain tier: `set` the value from before the change, or `delete` if there was none."""


class Reinstate(_Step):
    """The extended tier: also mode, link and openness. Of a list: each entry that was written."""


class Withdraw(_Step):
    """Takes as much off the end as the change appended."""


Step = (
    Set | Link | Delete | Move | Insert | Append | Remove | Add | Open | Close | If | Call
    | Restore | Reinstate | Withdraw
)  # fmt: skip


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, If):
            yield from walk((*step.then, *step.otherwise))


def addresses_of(step: Step) -> list[str]:
    if isinstance(step, Call):
        return step.addresses
    return [step.address, step.to] if isinstance(step, Move) and step.to else [step.address]


def named(steps: Iterable[Step]) -> list[str]:
    """Each address that any branch names, once."""
    return list(dict.fromkeys(address for step in walk(steps) for address in addresses_of(step)))


def is_custom(steps: Iterable[Step]) -> bool:
    return any(isinstance(step, Call) for step in walk(steps))
