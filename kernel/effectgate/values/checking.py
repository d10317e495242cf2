"""Checks of JSON that is said to be the gate's own encoding, but comes from another process."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from effectgate.errors import InvalidValue
from effectgate.values.decoding import decode, decode_result
from effectgate.values.encoding import encode_args, encode_result, write_sorted
from effectgate.values.limits import MAX_BYTES, MAX_DIGITS, TOO_LARGE

_read_flat = msgspec.json.Decoder(dict[str, str | int | bool | None]).decode
_UNREADABLE = (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError)


def check_args(data: bytes) -> None:
    """Refuse anything that `encode_args` would not have written."""
    if len(data) <= MAX_DIGITS:
        try:
            if write_sorted(_read_flat(data)) == data:
                return
        except _UNREADABLE:
            pass
    if len(data) > MAX_BYTES:
        raise InvalidValue(f"args: {TOO_LARGE}")
    # Floats are far quicker to read, and only a fraction with more digits than one holds differs.
    for read in msgspec.json.decode, decode:
        with suppress(*_UNREADABLE):
            if encode_args(read(data)) == data:
                return
    raise InvalidValue("args: not canonical JSON within the limits")


def check_arguments(args: Mapping[str, object]) -> bytes:
    """The JSON that a submit would record. Raises InvalidValue where that would."""
    return encode_args(args)


def check_result(data: bytes) -> Any:
    """The value, unless it is not JSON or is past a limit."""
    if len(data) > MAX_BYTES:
        raise InvalidValue(f"result: {TOO_LARGE}")
    try:
        encode_result(value := decode_result(data))
    except _UNREADABLE:
        raise InvalidValue("result: not JSON within the limits") from None
    return value
