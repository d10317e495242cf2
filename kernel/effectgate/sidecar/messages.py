"""The public views as protobuf messages. A field is filled from the attribute of the same name."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from google.protobuf.descriptor import Descriptor

from effectgate.sidecar import schema


def message_of(descriptor: Descriptor, view: object) -> Any:
    return schema.MESSAGES[descriptor.name](**_fields(descriptor, view))


def _fields(descriptor: Descriptor, view: object) -> dict[str, Any]:
    fields = descriptor.fields
    if isinstance(view, tuple):
        values = list(view)
    elif isinstance(view, list | bool):  # a bare value, in a message that only wraps it
        values = [view]
    else:
        values = [getattr(view, field.name) for field in fields]
    return {
        field.name: _plain(field.message_type, value)
        for field, value in zip(fields, values, strict=True)
        if value is not None
    }


def _plain(descriptor: Descriptor | None, value: object) -> object:
    if isinstance(value, list):
        return [_plain(descriptor, item) for item in value]
    if descriptor is not None:
        return _fields(descriptor, value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.decode() if isinstance(value, bytes) else value
