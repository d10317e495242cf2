"""The limits on ids and values, and the wording of a refusal."""

from effectgate.errors import InvalidValue

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_ID_BYTES = 1024
# Converting an integer to or from text is quadratic, and Python stops at 4,300 digits.
MAX_DIGITS = 4000

TOO_LARGE = f"more than {MAX_BYTES >> 20} MiB as JSON; store the data and pass a reference to it"
TOO_DEEP = f"nested more than {MAX_DEPTH} deep, or contains itself; flatten it"
TOO_MANY_DIGITS = f"a number with over {MAX_DIGITS} digits on one side of the point; use a string"
NOT_FINITE = "NaN and infinity are not JSON numbers; use null or a string"
SURROGATE = "text with a lone surrogate is not valid Unicode; repair it or pass bytes"

_SHOWN_STEPS = 12
_SHOWN_CHARACTERS = 60


class Unfit(Exception):
    """A bad value. Each container that this passes through adds its step to `path`."""

    def __init__(self, reason: str, *path: str | int) -> None:
        self.reason = reason
        self.path = list(path)

    def under(self, step: str | int) -> "Unfit":
        self.path.insert(0, step)
        return self

    def explain(self, what: str) -> InvalidValue:
        steps = "".join(map(_step, self.path[:_SHOWN_STEPS]))
        more = "..." if len(self.path) > _SHOWN_STEPS else ""
        return InvalidValue(f"{what}{steps}{more}: {self.reason}")


def _step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return (
        f".{step}" if step.isidentifier() and len(step) <= _SHOWN_CHARACTERS else f"[{quote(step)}]"
    )


def quote(name: str) -> str:
    """A user's name for a message: short, and with control characters escaped."""
    return repr(name[:_SHOWN_CHARACTERS]) + ("..." if len(name) > _SHOWN_CHARACTERS else "")


def utf8_size(text: str) -> int:
    if len(text) > MAX_BYTES:
        raise Unfit(TOO_LARGE)
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Unfit(SURROGATE) from None


def check_id(what: str, value: object) -> None:
    """Refuse anything but a non-empty string of at most 1,024 UTF-8 bytes."""
    if type(value) is str and value.isascii() and 0 < len(value) <= MAX_ID_BYTES:
        return
    if not isinstance(value, str):
        raise InvalidValue(f"{what} must be a string, not {type(value).__name__}")
    if not value:
        raise InvalidValue(f"{what} must not be empty")
    try:
        fits = len(value) <= MAX_ID_BYTES and len(value.encode()) <= MAX_ID_BYTES
    except UnicodeEncodeError:
        raise InvalidValue(f"{what} has a lone surrogate, so it is not valid Unicode") from None
    if not fits:
        raise InvalidValue(f"{what} is longer than {MAX_ID_BYTES} bytes; use a digest of it")
