"""What an exception out of a body says about whether the effect happened."""

import re
from collections.abc import Iterator

from effectgate.client import checks
from effectgate.core.table import Outcome
from effectgate.errors import Blocked, Held, InDoubt, NotPerformed, Unavailable
from effectgate.values import encode_result

# Most clients' errors for a request that may have arrived derive from no built-in that says so,
# but their names do. Matching too much only asks a person, and matching too little pays twice.
_CUT_OFF = re.compile(
    "Timeout|TimedOut|Deadline|Connection|Disconnect|Transport|Network|Protocol|Incomplete"
    "|ChunkedEncoding|ClientPayload|EOF|RpcError"
)


def outcome_of(error: BaseException, earlier: BaseException | None = None) -> tuple[Outcome, bytes]:
    """`earlier` is what the caller was handling when the body began, and says nothing about it."""
    if _only(error, Held):
        return Outcome.PAUSED, b""
    try:
        value = error_value(f"{type(error).__name__}: {error}".removesuffix(": "))
    except Exception:
        value = error_value(type(error).__name__)  # a broken __str__ must not cost the record
    if isinstance(error, NotPerformed) and not error.is_recorded:
        error.is_recorded = True
        return Outcome.NOT_PERFORMED, value
    is_cut_off = any(map(_is_cut_off, _causes(error, earlier)))
    return Outcome.INTERRUPTED if is_cut_off else Outcome.FAILED, value


def error_value(text: str) -> bytes:
    return encode_result(checks.storable(text[: checks.MAX_NOTE_CHARACTERS]))


def _only(error: BaseException, kind: type[BaseException]) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.split(kind)[1] is None
    return isinstance(error, kind)


def _is_cut_off(error: BaseException) -> bool:
    if not isinstance(error, Exception) or isinstance(error, InDoubt | Blocked | Unavailable):
        return True
    return any(_CUT_OFF.search(kind.__name__) for kind in type(error).__mro__)


def _causes(error: BaseException, earlier: BaseException | None) -> Iterator[BaseException]:
    """HTTP clients wrap the socket's timeout in errors of their own."""
    todo: list[BaseException | None] = [error]
    met = set()
    while todo:
        if (each := todo.pop()) is None or id(each) in met:
            continue
        met.add(id(each))
        yield each
        if not isinstance(each, NotPerformed):
            todo += each.__cause__, None if each.__context__ is earlier else each.__context__
        if isinstance(each, BaseExceptionGroup):
            todo += each.exceptions
