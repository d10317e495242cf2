"""Values as HTML. All text that a template prints is escaped, with hidden characters shown."""

import re
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from effectgate.cli import edits, text
from effectgate.cli.effects import standing
from effectgate.engine.intents import show
from effectgate.inbox.desk import fingerprint
from effectgate.values import decode_exact

BRIEF_ARGUMENTS, BRIEF_CHARACTERS = 6, 160
_ESCAPE = re.compile(r"(?:\\u[0-9a-f]{4})+|\\.")
_UNITS = ("day", 86400), ("hour", 3600), ("minute", 60)


class Arguments(NamedTuple):
    rows: list[tuple[str, str]]
    left_out: int


def arguments(args_json: bytes, *, brief: bool = False) -> Arguments:
    """Each name with its JSON. Only a page that decides nothing about them may be `brief`."""
    args = decode_exact(args_json)
    rows = [
        (text.path((name,)), text.value(value))
        for name, value in islice(args.items(), BRIEF_ARGUMENTS if brief else None)
    ]
    if brief:
        rows = [(_shortened(name), _shortened(value)) for name, value in rows]
    else:
        rows = [(name, msgspec.json.format(value)) for name, value in rows]
    return Arguments(rows, len(args) - len(rows))


def differences(before_json: bytes, after_json: bytes) -> list[list[str]]:
    """The place, the old value and the new one, for each that differs."""
    found = edits._differences((), decode_exact(before_json), decode_exact(after_json))
    return [
        [text.path(steps), *("(absent)" if v is edits._ABSENT else text.value(v) for v in versions)]
        for steps, *versions in found
    ]


def _shortened(words: str) -> str:
    hidden = len(words) - BRIEF_CHARACTERS
    if hidden <= 0:
        return words
    return f"{words[:BRIEF_CHARACTERS]} [CUT: {text.count(hidden, 'more character')}]"


def lines(source: str) -> Markup:
    """Keeps the line breaks. In JSON none is the agent's, and the result is the same value."""
    return escape("\n".join(map(text.visible, source.replace("\r\n", "\n").split("\n"))))


def marked(json: str) -> Markup:
    """JSON with its escapes highlighted, and a line break after each `\\n`."""

    def mark(match: re.Match[str]) -> str:
        if not match[0][1].isalpha():
            return match[0]
        return '<span class="break">\\n</span>' if match[0] == "\\n" else f"<mark>{match[0]}</mark>"

    return Markup(_ESCAPE.sub(mark, str(lines(json))))


def time_left(until: datetime) -> str:
    seconds = (until - datetime.now(UTC)).total_seconds()
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"in {text.count(round(seconds / length), unit)}"
    return "in under 2 minutes"


def url(path: str, **query: object) -> str:
    """Relative, to stay under the login's path.

    Ids travel in the query: a form's field would change their line breaks, a path their dots.
    """
    return f".{path}?{urlencode(query)}" if query else f".{path}"


def _visible(value: object) -> object:
    return value if isinstance(value, Markup) else text.visible(str(value))


templates = Environment(
    loader=PackageLoader("effectgate.inbox"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(url=url, arguments=arguments, differences=differences)
templates.filters.update(
    counted=text.count,
    fingerprint=fingerprint,
    lines=lines,
    marked=marked,
    moment=text.moment,
    name=text.name,
    operation=show,
    standing=standing,
    time_left=time_left,
)
