"""What an approver's edit has to satisfy, whatever the policy says."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from effectgate.core.cells import TOOLS
from effectgate.engine import cells
from effectgate.engine.book import Book
from effectgate.errors import InvalidValue
from effectgate.values import decode_exact
from effectgate.views import Hold

_ABSENT = object()
_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}
Schema = dict[str, Any]


def check(book: Book, hold: Hold, edit: bytes) -> None:
    asked, given = decode_exact(hold.args_json), decode_exact(edit)
    # Dropping a name could mean "leave it" or "remove it", and either guess can be wrong.
    if missing := sorted(asked.keys() - given.keys()):
        raise InvalidValue(f"An edit gives every argument, and this one lacks {missing}.")
    [registered] = cells.read_cells(book, TOOLS + hold.tool, False, None).cells or []
    if hold.state == "pending" and registered.value_json:
        root = decode_exact(registered.value_json)
        _check_types(root, [root], "", asked, given)


def _check_types(root: Schema, schemas: list[Any], place: str, old: Any, new: Any) -> None:
    """Only `type` is read, and what is unclear passes: the tool's own validation comes later."""
    choices = list(_choices(root, schemas))
    # A validator or a secret's marker can leave the held value at odds with the schema.
    if not any(choices) or (old is not _ABSENT and not any(_fits(old, it) for it in choices)):
        return
    if not (fitting := [each for each in choices if _fits(new, each)]):
        wanted = dict.fromkeys(_TYPE_WORDS[name] for each in choices for name in _types(each))
        raise InvalidValue(
            f"The tool takes {' or '.join(wanted)} for {place.removeprefix('.')!r}, and the edit"
            f" gives {_TYPE_WORDS[_type_of(new)]}."
        )
    if isinstance(new, dict):
        for name, value in new.items():
            inner = [_part(each, "properties", name) for each in fitting]
            before = old.get(name, _ABSENT) if isinstance(old, dict) else _ABSENT
            _check_types(root, inner, f"{place}.{name}", before, value)
    elif isinstance(new, list):
        inner = [None if "prefixItems" in each else each.get("items") for each in fitting]
        for at, value in enumerate(new):
            before = old[min(at, len(old) - 1)] if isinstance(old, list) and old else _ABSENT
            _check_types(root, inner, f"{place}[{at}]", before, value)


def _choices(root: Schema, schemas: list[Any]) -> Iterator[Schema]:
    """With unions and references opened. An empty one takes anything."""
    queue, seen = list(schemas), set()
    for schema in queue:
        if not isinstance(schema, dict):
            yield {}
        elif id(schema) not in seen:
            seen.add(id(schema))
            union, reference = schema.get("anyOf") or schema.get("oneOf"), schema.get("$ref")
            if schema.get("nullable") is True or schema.get("default", _ABSENT) is None:
                yield {"type": "null"}
            if isinstance(union, list):
                queue += union
            elif isinstance(reference, str) and reference.startswith("#/"):
                queue.append(_part(root, *reference.split("/")[1:]))
            else:
                yield schema


def _part(schema: Any, *names: str) -> Any:
    for name in names:
        schema = schema.get(name) if isinstance(schema, dict) else None
    return schema


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type")
    names = declared if isinstance(declared, list) else [declared]
    return [name for name in _TYPE_WORDS if name in names] or list(_TYPE_WORDS)


def _type_of(value: Any) -> str:
    if isinstance(value, Decimal) and value != value.to_integral_value():
        return "number"
    return _TYPES.get(type(value), "integer")


def _fits(value: Any, schema: Schema) -> bool:
    kind, allowed = _type_of(value), _types(schema)
    return kind in allowed or (kind == "integer" and "number" in allowed)
