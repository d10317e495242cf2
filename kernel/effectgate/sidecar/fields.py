"""The fields of gate.proto's requests, as the values that the Python client would be given."""

import re
from collections.abc import Iterable
from typing import Any

from effectgate.core.cells import CELLS, OUTSIDE, TOOLS
from effectgate.core.commands import Read
from effectgate.errors import InvalidValue
from effectgate.values import parse_json

# A client id and an attempt id, each of 63 bits and not zero.
_ATTEMPT_ID = re.compile(r"a((?!0{16})[0-7][0-9a-f]{15})-((?!0{16})[0-7][0-9a-f]{15})")
SPACES = CELLS, TOOLS, OUTSIDE  # in the order of the enum PremiseKind


def optional(request: Any, field: str, default: Any = None) -> Any:
    return getattr(request, field) if request.HasField(field) else default


def json(request: Any, field: str) -> Any:
    try:
        return parse_json(getattr(request, field))
    except InvalidValue as error:
        raise InvalidValue(f"{field}: {error}") from None


def args(request: Any) -> dict[str, Any]:
    given = json(request, "args_json")
    if not isinstance(given, dict):
        raise InvalidValue('args_json must be a JSON object, such as {"to": "kim"} or {}')
    return given


def ids(attempt: str) -> tuple[int, int]:
    match = _ATTEMPT_ID.fullmatch(attempt)
    if match is None:
        raise InvalidValue("An attempt is named by the id that OpenAttempt returned.")
    return int(match[1], 16), int(match[2], 16)


def journal_key(message: Any) -> str:
    if not 0 <= message.kind < len(SPACES):
        raise InvalidValue(f"kind must be CELL, TOOL or OUTSIDE, not {message.kind}")
    return f"{SPACES[message.kind]}{message.name}"


def premises(messages: Iterable[Any]) -> tuple[Read, ...]:
    return tuple(Read(journal_key(each), each.version, each.prefix) for each in messages)
