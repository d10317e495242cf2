"""An agent's text, made safe to read in a terminal and to paste into a shell."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import datetime

from effectgate.values import decode_exact, encode_result

MAX_SHOWN_CHARACTERS = 2000
BARE_STEP = r"[^\W\d][\w-]*"

Path = tuple[str | int, ...]

_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")
_BARE_NAME = re.compile(r"[\w.:/@#+-]+")
# Python calls these printable, yet they leave no mark: fillers, variation selectors, blank Braille.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U00016fe4\U0001d159\U000e0100-\U000e01ef]"
)


def _escape(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1]


def _escape_if_unseen(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() and not _BLANK.match(match[0]) else _escape(match)


def visible(text: str) -> str:
    """One line, with control, bidirectional and invisible characters as JSON escapes."""
    return _NOT_PLAIN_ASCII.sub(_escape_if_unseen, text)


def ascii_json(compact: bytes) -> str:
    """The same JSON value in printable ASCII, which every locale and terminal passes unchanged."""
    return _NOT_PLAIN_ASCII.sub(_escape, compact.decode())


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def name(text: str) -> str:
    """An id or a tool's name, in quotes if it could pass for the words around it."""
    return text if _BARE_NAME.fullmatch(text) else quoted(text)


def path(steps: Path) -> str:
    """The place of a value, spelled as `--set` reads it."""
    return "".join(map(_step, steps)).removeprefix(".")


def _step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step if re.fullmatch(BARE_STEP, step) else quoted(step)}"


def value(data: object, *, full: bool = True) -> str:
    """JSON, so that "123" and 123 look different."""
    text = encode_result(data).decode()
    hidden = len(text) - MAX_SHOWN_CHARACTERS
    if full or hidden <= 0:
        return text
    return f"{text[:MAX_SHOWN_CHARACTERS]} [CUT: {hidden:,} more characters; --full shows all]"


def arguments(args_json: bytes, *, full: bool) -> list[str]:
    """One line each, so that a long argument cannot push another out of sight."""
    args = decode_exact(args_json)
    lines = [f"{path((key,))} = {value(item, full=full)}" for key, item in args.items()]
    return lines or ["(no arguments)"]


def indented(lines: Iterable[str], levels: int = 1) -> Iterator[str]:
    return ("  " * levels + line for line in lines)


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S %Z}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shell_word(word: str) -> str:
    """Printable ASCII, so that no escaping on the way to the screen changes what a shell reads."""
    if not _NOT_PLAIN_ASCII.search(word):
        return shlex.quote(word)
    # `!` is escaped too: older shells expand history inside $'...'.
    spelled = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\{byte:03o}"
        for byte in word.encode(errors="surrogateescape")
    )
    return f"$'{''.join(spelled)}'"
