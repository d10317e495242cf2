"""What models, dataclasses and other rich objects hold, read so that nothing is masked."""

import dataclasses
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Iterator
from datetime import datetime, time
from enum import Enum
from functools import cached_property, lru_cache
from re import UNICODE, Pattern
from typing import TYPE_CHECKING, Any

from effectgate.values.limits import MAX_BYTES, TOO_LARGE, Unfit

if TYPE_CHECKING:
    from pydantic import TypeAdapter

TYPE_KEY = "$type"
_HIDDEN = "would be hidden from the approver, so different values would look alike"


def is_record(cls: type) -> bool:
    """Whether this is a pydantic model or a dataclass. Asking does not import pydantic."""
    has_fields = hasattr(cls, "__pydantic_fields__") or dataclasses.is_dataclass(cls)
    return has_fields and not issubclass(cls, Enum)


def is_root_model(cls: type) -> bool:
    return getattr(cls, "__pydantic_root_model__", False)


def record_fields(record: Any) -> dict[str, object]:
    """Every field and extra by name, bypassing serializers, which may mask or round."""
    cls: type = type(record)
    declared = getattr(cls, "__pydantic_fields__", {})
    for name, field in declared.items():
        if field.exclude or getattr(field, "exclude_if", None):
            raise Unfit(f"an excluded field {_HIDDEN}; pass it separately", name)

    names = (
        [f.name for f in dataclasses.fields(record)] if dataclasses.is_dataclass(cls) else declared
    )
    stored = getattr(record, "__dict__", {})
    try:
        fields = {name: stored[name] if name in stored else getattr(record, name) for name in names}
    except AttributeError:
        raise Unfit(f"this {cls.__name__} has a field that was never set") from None

    for name, value in (stored | (getattr(record, "__pydantic_private__", None) or {})).items():
        if name in fields or name.startswith("__"):
            continue
        if isinstance(getattr(cls, name, None), cached_property):
            continue
        if not name.startswith("_"):
            fields[name] = value
        elif value is not None:
            raise Unfit(f"a private attribute {_HIDDEN}; make it a field", name)

    extras = getattr(record, "__pydantic_extra__", None) or {}
    for name in extras.keys() & fields.keys():
        raise Unfit("both a field and an extra have this name; drop the extra", name)
    return fields | extras


@lru_cache(maxsize=512)
def class_adapter(cls: type) -> "TypeAdapter[Any]":
    return adapter_for(cls)


def adapter_for(annotation: Any) -> "TypeAdapter[Any]":
    """pydantic's validator for a type, or for Any if pydantic does not know the type."""
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(annotation)
        adapter.rebuild()
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return TypeAdapter(Any)
    return adapter


def as_text(value: object) -> str:
    """The JSON string for bytes, a datetime, a UUID, a path and the like."""
    cls: type = type(value)
    name = cls.__name__
    if isinstance(value, bytes | bytearray):
        if len(value) > MAX_BYTES:
            raise Unfit(TOO_LARGE)
        return urlsafe_b64encode(value).decode()
    if isinstance(value, datetime | time):
        # pydantic's spelling, but pydantic drops the seconds of an offset.
        text = value.isoformat()
        return text.removesuffix("+00:00") + "Z" if text.endswith("+00:00") else text
    if isinstance(value, Iterator | AsyncIterator):
        raise Unfit(f"an iterator ({name}) can be read only once; pass a list")
    if isinstance(value, Pattern) and value.flags & ~UNICODE:
        raise Unfit(f"a pattern's flags {_HIDDEN}; pass the pattern as a string")

    from pydantic import Secret, SecretBytes, SecretStr

    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise Unfit(f"a secret ({name}) {_HIDDEN}; pass its name and look it up in the function")
    unknown = Unfit(f"{name} has no JSON form; use plain data, a dataclass or a pydantic model")
    try:
        dumped = class_adapter(cls).dump_python(value, mode="json", warnings="error")
    except (ValueError, TypeError):
        raise unknown from None
    if not isinstance(dumped, str):
        raise unknown
    return dumped
