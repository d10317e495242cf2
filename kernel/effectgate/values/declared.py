"""JSON back into a declared type, provided that it stays the same JSON value."""

from base64 import urlsafe_b64decode
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any
from uuid import UUID

from effectgate.values.encoding import Walk
from effectgate.values.limits import Unfit
from effectgate.values.numbers import narrow
from effectgate.values.objects import (
    TYPE_KEY,
    adapter_for,
    class_adapter,
    is_record,
    is_root_model,
    record_fields,
)
from effectgate.values.shapes import Shape, class_shape, resolve

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# Paths and URLs are not here: a policy matches their text, so respelling one could evade a rule.
_RESPELLABLE = (date, time, timedelta, UUID)


class Declared:
    """One annotation, resolved at first use so that it may name what is defined later."""

    def __init__(self, annotation: object, namespace: dict[str, Any]) -> None:
        self._annotation = annotation
        self._namespace = namespace

    @cached_property
    def hint(self) -> Any:
        return resolve(self._annotation, self._namespace)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.hint)

    @cached_property
    def _adapter(self) -> "TypeAdapter[Any]":
        return adapter_for(self.hint)

    def build(self, given: object, known: Collection[type] = ()) -> object:
        """`given`, from `decode_exact`, in this type. "$type" may also name a `known` class."""
        value = _validate(self._adapter, _prepare(given, self.shape, known))
        _check_same(given, value, self.shape)
        return value


def _validate(adapter: "TypeAdapter[Any]", prepared: object) -> object:
    from pydantic import ValidationError

    try:
        # Lax, because JSON has no tuples or dates. _check_same refuses any real coercion.
        value = adapter.validate_python(prepared, strict=False, by_name=True, by_alias=False)
        return list(value) if type(value).__name__ == "ValidatorIterator" else value
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise Unfit(first["msg"], *first["loc"]) from None


def _prepare(given: Any, shape: Shape, known: Collection[type]) -> object:
    """Undo what pydantic would misread: base64, "$type", and fractions that are not Decimals."""
    classes = shape.unwrapped.classes
    if isinstance(given, Decimal):
        return given if Decimal in classes else narrow(given)
    if isinstance(given, str) and str not in classes and (bytes in classes or bytearray in classes):
        with suppress(ValueError):  # Other text is left for validation and _check_same to judge.
            return urlsafe_b64decode(given)
    if isinstance(given, list):
        return list(_prepare_members(enumerate(given), shape, known).values())
    if not isinstance(given, dict):
        return given
    named = shape.classes_named(given[TYPE_KEY], known) if TYPE_KEY in given else set()
    if len(named) != 1:
        return _prepare_members(iter(given.items()), shape, known)
    cls = named.pop()
    if is_root_model(cls):
        root = _prepare(given.get("root"), class_shape(cls), known)
        return _validate(class_adapter(cls), root)
    fields = (entry for entry in given.items() if entry[0] != TYPE_KEY)
    return _validate(class_adapter(cls), _prepare_members(fields, class_shape(cls), known))


def _prepare_members(
    members: Iterator[tuple[Any, Any]], shape: Shape, known: Collection[type]
) -> dict[Any, object]:
    prepared = {}
    for step, item in members:
        try:
            prepared[step] = _prepare(item, shape.member(step), known)
        except Unfit as unfit:
            raise unfit.under(step) from None
    return prepared


def _check_same(given: Any, value: Any, shape: Shape) -> None:
    """Refuse a `value` that validation has made into something other than `given`."""
    if type(given) is type(value) and type(given) in (str, int, bool) and given == value:
        return
    if is_record(type(value)):
        _check_same_record(given, value, shape)
    elif isinstance(given, dict) and isinstance(value, Mapping):
        entries = {Walk(canonical=True).key(key): item for key, item in value.items()}
        for added in entries.keys() - given.keys():
            raise Unfit("its declared type would add or respell this key", added)
        _check_same_members(given, entries, shape)
    elif isinstance(given, list) and isinstance(value, list | tuple | deque):
        if len(given) != len(value):
            raise Unfit("its declared type would change the number of items")
        _check_same_members(dict(enumerate(given)), dict(enumerate(value)), shape)
    elif isinstance(given, list) and isinstance(value, set | frozenset):
        members = shape.member(0)
        if {_text(item, members) for item in given} != {_text(item, members) for item in value}:
            raise Unfit("its declared type would change the members of this set")
    elif isinstance(given, str) and isinstance(value, _RESPELLABLE):
        return
    elif _text(given, shape) != _text(value, shape):
        kind = type(value).__name__
        raise Unfit(f"its declared type would turn it into a different value ({kind}); write that")


def _check_same_record(given: Any, record: object, shape: Shape) -> None:
    cls: type = type(record)
    fields = record_fields(record)
    if isinstance(given, dict) and given.get(TYPE_KEY) == shape.name_of(cls):
        fields[TYPE_KEY] = given[TYPE_KEY]
    elif len(shape.records) > 1:
        names = ", ".join(map(shape.name_of, shape.records))
        raise Unfit(f'needs a "{TYPE_KEY}" entry that names one of {names}')
    elif is_root_model(cls):
        _check_same(given, fields["root"], class_shape(cls).unwrapped)
        return
    if not isinstance(given, dict):
        raise Unfit(f"a {cls.__name__} is written as an object")
    _check_same_members(given, fields, class_shape(cls))


def _check_same_members(given: dict[Any, Any], members: dict[Any, Any], shape: Shape) -> None:
    for step, item in given.items():
        if step not in members:
            raise Unfit("its declared type has no such field", step)
        try:
            _check_same(item, members[step], shape.member(step))
        except Unfit as unfit:
            raise unfit.under(step) from None


def _text(value: object, shape: Shape) -> bytes:
    return Walk(canonical=True).encode(value, shape)
