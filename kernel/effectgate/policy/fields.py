"""Reads the single values of a policy's keys. Each refusal says what to write instead."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, TypeVar

from effectgate.errors import PolicyError
from effectgate.policy import hosts
from effectgate.policy.wording import show, unknown

MAX_PATH_DEPTH = 100
MAX_LABEL_CHARS = 200
MAX_HOLD_DAYS = 3650
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhd])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Shell and regex habits that a glob would take literally, leaving a deny rule that never matches.
_FOREIGN_GLOB = re.compile(r"\[\^|(?<!\[)\{[^{},]*+,[^{}]*+\}")
SUBSCRIPT = re.compile(r"\A\*\Z|\[[0-9*]+\]")
TOO_DEEP = f"nested too deeply; a path has at most {MAX_PATH_DEPTH} parts"

Word = TypeVar("Word", bound=Enum)


@contextmanager
def inside(place: str) -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"{place}: {error}") from None


def word(words: type[Word], key: str, value: object) -> Word:
    valid = {word.name.lower(): word for word in words}
    if not isinstance(value, str) or value not in valid:
        raise PolicyError(f"{key}: {unknown('word', value, valid)}")
    return valid[value]


def seconds(key: str, value: object) -> float:
    if isinstance(value, str) and (duration := _DURATION.fullmatch(value)):
        seconds = float(duration[1]) * _UNIT_SECONDS[duration[2]]
        if 0 < seconds <= MAX_HOLD_DAYS * _UNIT_SECONDS["d"]:
            return seconds
    raise PolicyError(
        f'{key} is {show(value)}; write a positive number and s, m, h or d, such as "36h", '
        f'of at most 10 years ("{MAX_HOLD_DAYS}d")'
    )


def count(key: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise PolicyError(
            f"{key} takes a whole number from {least} to {most:,}, without quotes, "
            f"not {show(value)}"
        )
    return value


def label(key: str, value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str) and 0 < len(value) <= MAX_LABEL_CHARS and not _CONTROL.search(value):
        return value
    raise PolicyError(f"{key} must be one line of text, of 1 to {MAX_LABEL_CHARS} characters")


def flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise PolicyError(f"{key} takes true or false, without quotes, not {show(value)}")
    return value


def one_or_more(key: str, value: object) -> list[object]:
    if value == []:
        raise PolicyError(f"{key} is an empty list; give it at least one value")
    return value if isinstance(value, list) else [value]


def glob(key: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise PolicyError(f'{key} takes a glob such as "get_*", not {show(value)}')
    if _FOREIGN_GLOB.search(value):
        raise PolicyError(
            f"{key} {show(value)}: write [!x] for [^x], a list of globs for {{a,b}}, "
            "and [{] for a brace"
        )
    return value


def tool_glob(value: object) -> str:
    pattern = glob("tool", value)
    if pattern != pattern.strip() or "," in pattern or "|" in pattern:
        raise PolicyError(
            f"tool {show(value)} has a comma, a bar or a space at its edge; "
            'for several tools in a rule, write tool = ["a", "b"]'
        )
    return pattern


def host_patterns(key: str, table: dict[str, Any]) -> tuple[hosts.Host, ...]:
    found: list[hosts.Host] = []
    for text in one_or_more(key, table[key]) if key in table else []:
        if not (patterns := hosts.patterns(text)):
            raise PolicyError(
                f'{key} takes hosts such as "api.example.com", "*.example.com:8443", "10.0.0.5:*" '
                f'or "[::1]:80", in ASCII and with no scheme or path, not {show(text)}'
            )
        found += patterns
    return tuple(dict.fromkeys(found))


def argument_paths(key: str, table: dict[str, Any]) -> tuple[tuple[str, ...], ...]:
    values = one_or_more(key, table[key]) if key in table else []
    return tuple(dict.fromkeys(argument_path(key, value) for value in values))


def argument_path(key: str, value: object) -> tuple[str, ...]:
    """`per` needs the prefix "args.", so it means the same wherever a path is text."""
    path = tuple(value.removeprefix("args.").split(".")) if isinstance(value, str) else ("",)
    if any(not s or s != s.strip() or "," in s or SUBSCRIPT.search(s) for s in path):
        raise PolicyError(
            f'{key} takes the path of an argument, such as "amount", "card.number" or '
            f'"items.0.sku", not {show(value)}'
        )
    if len(path) > MAX_PATH_DEPTH:
        raise PolicyError(TOO_DEEP)
    return path
