"""JSON to values: quickly for what the gate wrote, strictly for what others did."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

import msgspec

from effectgate.errors import InvalidValue
from effectgate.values.encoding import Walk
from effectgate.values.limits import (
    MAX_BYTES,
    NOT_FINITE,
    TOO_DEEP,
    TOO_LARGE,
    Unfit,
    quote,
    utf8_size,
)
from effectgate.values.numbers import read_fraction, read_integer

_read = msgspec.json.Decoder(float_hook=read_fraction).decode
# Reads the gate's own JSON with every fraction as a Decimal.
decode_exact: Callable[[bytes], Any] = msgspec.json.Decoder(float_hook=Decimal).decode


def decode(data: bytes) -> Any:
    """Read the gate's own JSON. A fraction is a float if that loses nothing, else a Decimal."""
    return _read(data)


def decode_result(data: bytes) -> Any:
    """Read a result that has no declared type."""
    return _read(data)


def parse_json(text: str | bytes) -> Any:
    """Read JSON from outside, refusing what is ambiguous or what the gate could not store."""
    try:
        if (utf8_size(text) if isinstance(text, str) else len(text)) > MAX_BYTES:
            raise Unfit(TOO_LARGE)
        # msgspec cannot report duplicate keys.
        value = json.loads(
            text if isinstance(text, str) else text.decode(),
            object_pairs_hook=_without_duplicates,
            parse_float=read_fraction,
            parse_int=read_integer,
            parse_constant=_refuse_constant,
        )
        Walk(canonical=False).plain(value, 0, None)
    except Unfit as unfit:
        raise unfit.explain("JSON") from None
    except RecursionError:
        raise Unfit(TOO_DEEP).explain("JSON") from None
    except UnicodeDecodeError as error:
        raise InvalidValue(f"JSON must be UTF-8, and byte {error.start} is not") from None
    except json.JSONDecodeError as error:
        raise InvalidValue(f"not valid JSON: {error}") from None
    return value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = {}
    for key, value in pairs:
        if key in entries:
            raise Unfit(f"duplicate key {quote(key)}; give each key once")
        entries[key] = value
    return entries


def _refuse_constant(_name: str) -> NoReturn:
    raise Unfit(NOT_FINITE)
