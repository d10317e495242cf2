"""Turns a policy's text into a `Document`, or says what is wrong with it and where."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, TypeVar

from effectgate.core.table import Kind, Ruling
from effectgate.errors import PolicyError
from effectgate.policy import hosts, paths
from effectgate.policy.model import (
    Condition,
    Document,
    Limit,
    Measure,
    Operator,
    Requirement,
    Rule,
    Scalar,
    ToolEntry,
)
from effectgate.policy.people import distinct
from effectgate.policy.secrets import refuse_reading_secrets
from effectgate.policy.wording import show, show_path, unknown

MAX_POLICY_BYTES = 1 << 20
MAX_PATH_DEPTH = 100
MAX_LABEL_CHARS = 200
MAX_HOLD_DAYS = 3650
MAX_APPROVALS = 100
# A sum is counted in millionths, and the journal's integers have 63 bits.
SUM_PLACES = 6
MAX_BOUND = 10**12

_TOP_KEYS = ("default", "expires", "tools", "rule", "limit", "require", "network")
_TOOL_KEYS = ("kind", "parallel", "secret", "hosts")
_NETWORK_KEYS = ("free",)
_ASK_KEYS = ("approvers", "approvals", "expires")
_RULE_KEYS = ("tool", "when", "then", "name", "reason", *_ASK_KEYS)
_LIMIT_KEYS = ("tool", "name", "per", "calls", "sum", "max", "concurrent", "window")
_REQUIRE_KEYS = ("tool", "after", "same")
_OPERATORS = tuple(map(str, Operator))
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhd])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Shell and regex habits that a glob would take literally, leaving a deny rule that never matches.
_FOREIGN_GLOB = re.compile(r"\[\^|(?<!\[)\{[^{},]*+,[^{}]*+\}")
_SUBSCRIPT = re.compile(r"\A\*\Z|\[[0-9*]+\]")
# tomllib takes time and memory quadratic in the parts of one dotted key.
_OVERLONG_KEY = re.compile(
    r"""(?:^|[\[{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.)"""
    f"{{{2 * MAX_PATH_DEPTH}}}",
    re.MULTILINE,
)
_TOO_DEEP = f"nested too deeply; a path has at most {MAX_PATH_DEPTH} parts"

Word = TypeVar("Word", bound=Enum)


@contextmanager
def _inside(place: str) -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"{place}: {error}") from None


def read_document(text: str, source: str) -> Document:
    with _inside(source):
        top = _toml(text)
        _check_keys(top, _TOP_KEYS)
        tools = top.get("tools", {})
        if not isinstance(tools, dict):
            raise PolicyError('write [tools], then lines such as "get_*" = { kind = "read" }')
        document = Document(
            default=_word(Ruling, "default", top.get("default", "ask")),
            hold_seconds=_seconds("expires", top.get("expires", "7d")),
            tools=tuple(_tool_entry(*entry) for entry in tools.items()),
            rules=tuple(_rule(*numbered) for numbered in _tables(top, "rule")),
            limits=_distinct(tuple(_limit(*numbered) for numbered in _tables(top, "limit"))),
            requirements=tuple(_requirement(*numbered) for numbered in _tables(top, "require")),
            free_hosts=_free_hosts(top.get("network", {})),
        )
        return refuse_reading_secrets(document)


def _tables(top: dict[str, Any], key: str) -> Iterator[tuple[int, dict[str, Any]]]:
    tables = top.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise PolicyError(f"start each {key} with [[{key}]], in double brackets")
    return enumerate(tables, 1)


def _toml(text: str) -> dict[str, Any]:
    try:
        if len(text) > MAX_POLICY_BYTES or len(text.encode()) > MAX_POLICY_BYTES:
            problem = f"over the limit of {MAX_POLICY_BYTES >> 20} MiB for a policy"
        elif _OVERLONG_KEY.search(text):
            problem = _TOO_DEEP
        else:
            return tomllib.loads(text, parse_float=Decimal)
    except ValueError as error:
        problem = f"not valid TOML: {error}"
    except ArithmeticError:
        problem = "a number's exponent is out of range"
    except RecursionError:
        problem = _TOO_DEEP
    raise PolicyError(problem)


def _check_keys(table: dict[str, Any], valid: tuple[str, ...]) -> None:
    for key in table:
        if key in valid:
            continue
        if key in ("default", "expires"):
            raise PolicyError(f"move {key} to the top of the file, above [tools] and [[rule]]")
        raise PolicyError(unknown("key", key, valid))


def _word(words: type[Word], key: str, value: object) -> Word:
    valid = {word.name.lower(): word for word in words}
    if not isinstance(value, str) or value not in valid:
        raise PolicyError(f"{key}: {unknown('word', value, valid)}")
    return valid[value]


def _seconds(key: str, value: object) -> float:
    if isinstance(value, str) and (duration := _DURATION.fullmatch(value)):
        seconds = float(duration[1]) * _UNIT_SECONDS[duration[2]]
        if 0 < seconds <= MAX_HOLD_DAYS * _UNIT_SECONDS["d"]:
            return seconds
    raise PolicyError(
        f'{key} is {show(value)}; write a positive number and s, m, h or d, such as "36h", '
        f'of at most 10 years ("{MAX_HOLD_DAYS}d")'
    )


def _tool_entry(pattern: str, settings: object) -> ToolEntry:
    with _inside(f"[tools] {show(pattern)}"):
        if pattern in ("default", "expires") and not isinstance(settings, dict):
            _check_keys({pattern: settings}, ())
        if not isinstance(settings, dict) or not settings:
            raise PolicyError('write its settings as { kind = "read" } or { parallel = true }')
        for key, value in settings.items():
            if isinstance(value, dict):
                raise PolicyError(f"quote a name that has a dot: {show(f'{pattern}.{key}')}")
        _check_keys(settings, _TOOL_KEYS)
        return ToolEntry(
            pattern=_tool_glob(pattern),
            kind=_word(Kind, "kind", settings["kind"]) if "kind" in settings else None,
            parallel=_flag("parallel", settings["parallel"]) if "parallel" in settings else None,
            secret=_argument_paths("secret", settings),
            hosts=_hosts("hosts", settings),
        )


def _free_hosts(network: object) -> tuple[hosts.Host, ...]:
    if not isinstance(network, dict):
        raise PolicyError('write [network], then a line such as free = ["api.example.com"]')
    with _inside("[network]"):
        _check_keys(network, _NETWORK_KEYS)
        return _hosts("free", network)


def _hosts(key: str, table: dict[str, Any]) -> tuple[hosts.Host, ...]:
    found: list[hosts.Host] = []
    for text in _one_or_more(key, table[key]) if key in table else []:
        if not (patterns := hosts.patterns(text)):
            raise PolicyError(
                f'{key} takes hosts such as "api.example.com", "*.example.com:8443", "10.0.0.5:*" '
                f'or "[::1]:80", in ASCII and with no scheme or path, not {show(text)}'
            )
        found += patterns
    return tuple(dict.fromkeys(found))


def _place(word: str, number: int, table: dict[str, Any]) -> str:
    return f"{word} {number}" + (f" ({show(table['name'])})" if "name" in table else "")


def _tools(table: dict[str, Any], key: str = "tool") -> tuple[str, ...]:
    if key not in table:
        raise PolicyError(f'{key} is missing; name one, or write {key} = "*" for every tool')
    return tuple(map(_tool_glob, _one_or_more(key, table[key])))


def _rule(number: int, table: dict[str, Any]) -> Rule:
    with _inside(_place("rule", number, table)):
        _check_keys(table, _RULE_KEYS)
        tools = _tools(table)
        if "then" not in table:
            raise PolicyError('then is missing; write then = "allow", "ask" or "deny"')
        ruling = _word(Ruling, "then", table["then"])
        for key in _ASK_KEYS:
            if key in table and ruling is not Ruling.ASK:
                other = "; for the whole policy, move expires to the top of the file"
                raise PolicyError(f'{key} needs then = "ask"' + (other if key == "expires" else ""))
        approvers = _approvers(table)
        approvals = _count("approvals", table.get("approvals", 1), 1, MAX_APPROVALS)
        if approvers and approvals > (named := len(distinct(approvers))):
            raise PolicyError(f"approvals is {approvals}, but approvers names {named}")
        return Rule(
            number=number,
            tools=tools,
            conditions=tuple(_conditions((), table["when"])) if "when" in table else (),
            ruling=ruling,
            name=_label("name", table.get("name")),
            reason=_label("reason", table.get("reason")),
            approvers=approvers,
            approvals=approvals,
            hold_seconds=_seconds("expires", table["expires"]) if "expires" in table else None,
        )


def _approvers(table: dict[str, Any]) -> tuple[str, ...]:
    names = _one_or_more("approvers", table["approvers"]) if "approvers" in table else []
    for name in names:
        if isinstance(name, str) and ("," in name or name != name.strip()):
            raise PolicyError(
                f"approver {show(name)} has a comma or a space at its edge; "
                'for several people, write approvers = ["a", "b"]'
            )
    return tuple(dict.fromkeys(str(_label("an approver", name)) for name in names))


def _count(key: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise PolicyError(
            f"{key} takes a whole number from {least} to {most:,}, without quotes, "
            f"not {show(value)}"
        )
    return value


def _limit(number: int, table: dict[str, Any]) -> Limit:
    with _inside(_place("limit", number, table)):
        _check_keys(table, _LIMIT_KEYS)
        tools, measures = _tools(table), [measure for measure in Measure if measure in table]
        if len(measures) != 1:
            raise PolicyError(
                'write exactly one of calls = 150, sum = "amount" with max = 1000, or '
                "concurrent = 4; for two of them, write two limits"
            )
        measure = measures[0]
        is_sum = measure is Measure.SUM
        if is_sum != ("max" in table):
            raise PolicyError('sum and max go together, as in sum = "amount" and max = 1000')
        if measure is Measure.CONCURRENT and "window" in table:
            raise PolicyError("concurrent counts the calls under way, so it takes no window")
        least = int(measure is Measure.CONCURRENT)
        return Limit(
            number=number,
            tools=tools,
            name=_label("name", table.get("name")),
            per=_per(table.get("per")),
            measure=measure,
            amount=_argument_path("sum", table["sum"]) if is_sum else None,
            bound=_max(table["max"])
            if is_sum
            else Decimal(_count(measure, table[measure], least, MAX_BOUND)),
            window_seconds=_seconds("window", table["window"]) if "window" in table else None,
        )


def _distinct(limits: tuple[Limit, ...]) -> tuple[Limit, ...]:
    named: dict[str, Limit] = {}
    for limit in limits:
        if limit.name and (first := named.setdefault(limit.name, limit)) is not limit:
            raise PolicyError(
                f"limits {first.number} and {limit.number} are both named {show(limit.name)}; "
                "rename one"
            )
    return limits


def _per(value: object) -> Literal["run", "gate"] | tuple[str, ...]:
    if value == "run":
        return "run"
    if value == "gate":
        return "gate"
    if isinstance(value, str) and value.startswith("args."):
        return _argument_path("per", value)
    problem = "is missing" if value is None else f"is {show(value)}"
    raise PolicyError(f'per {problem}; write "run", "gate", or an argument as "args.customer_id"')


def _max(value: object) -> Decimal:
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        bound = Decimal(value)
        if bound.is_finite() and 0 <= bound <= MAX_BOUND and bound == round(bound, SUM_PLACES):
            return bound
    raise PolicyError(
        f"max takes a number from 0 to {MAX_BOUND:,} with at most {SUM_PLACES} decimal places, "
        f"without quotes, not {show(value)}"
    )


def _requirement(number: int, table: dict[str, Any]) -> Requirement:
    with _inside(f"require {number}"):
        _check_keys(table, _REQUIRE_KEYS)
        return Requirement(
            number, _tools(table), _tools(table, "after"), _argument_paths("same", table)
        )


def _argument_paths(key: str, table: dict[str, Any]) -> tuple[tuple[str, ...], ...]:
    values = _one_or_more(key, table[key]) if key in table else []
    return tuple(dict.fromkeys(_argument_path(key, value) for value in values))


def _argument_path(key: str, value: object) -> tuple[str, ...]:
    """`per` needs the prefix "args.", so it means the same wherever a path is text."""
    path = tuple(value.removeprefix("args.").split(".")) if isinstance(value, str) else ("",)
    if any(not s or s != s.strip() or "," in s or _SUBSCRIPT.search(s) for s in path):
        raise PolicyError(
            f'{key} takes the path of an argument, such as "amount", "card.number" or '
            f'"items.0.sku", not {show(value)}'
        )
    if len(path) > MAX_PATH_DEPTH:
        raise PolicyError(_TOO_DEEP)
    return path


def _label(key: str, value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str) and 0 < len(value) <= MAX_LABEL_CHARS and not _CONTROL.search(value):
        return value
    raise PolicyError(f"{key} must be one line of text, of 1 to {MAX_LABEL_CHARS} characters")


def _conditions(path: tuple[str, ...], table: object) -> Iterator[Condition]:
    # No operand is a table. So a key that holds a table is an argument, whatever its name, and
    # any other key is an operator.
    place = show_path(("when", *path))
    if not isinstance(table, dict) or not table:
        example = f"{place} = {{ exists = true }}" if path else "when.amount = { le = 500 }"
        raise PolicyError(f"{place} holds no condition; remove it, or write one such as {example}")
    if len(path) > MAX_PATH_DEPTH:
        raise PolicyError(_TOO_DEEP)
    for key, value in table.items():
        if isinstance(value, dict):
            _check_step(path, key)
            yield from _conditions((*path, key), value)
        elif path and key in _OPERATORS:
            with _inside(place):
                yield Condition(path, Operator(key), _operands(Operator(key), value))
        else:
            op = "in" if isinstance(value, list) else "eq"
            spelling = f"{show_path(('when', *path, key))} = {{ {op} = {show(value)} }}"
            if not path:
                raise PolicyError(f"a condition needs an argument and an operator: {spelling}")
            problem = unknown("operator", key, _OPERATORS)
            raise PolicyError(f"{place}: {problem}. If it is an argument, write {spelling}")


def _check_step(path: tuple[str, ...], key: str) -> None:
    place = show_path(("when", *path, key))
    if _SUBSCRIPT.search(key):
        raise PolicyError(f"{place}: name one item of a list by its index, as in when.items.0.sku")
    # Further down, a dot is usually data, as in labels."app.kubernetes.io/name".
    if "." in key and not path:
        raise PolicyError(f"{place}: drop the quotes: {show_path(('when', *key.split('.')))}")


def _operands(op: Operator, value: object) -> tuple[Scalar, ...]:
    match op:
        case Operator.EXISTS:
            return (_flag(op, value),)
        case Operator.EQ | Operator.NE:
            if isinstance(value, list):
                plural = Operator.IN if op is Operator.EQ else Operator.NOT_IN
                raise PolicyError(f"{op} takes one value; for several, {plural} = {show(value)}")
            return (_scalar(op, value),)
        case Operator.GT | Operator.GE | Operator.LT | Operator.LE:
            if type(value) not in (int, Decimal):
                raise PolicyError(f"{op} takes a number, without quotes, not {show(value)}")
            return (_scalar(op, value),)
        case Operator.IN | Operator.NOT_IN:
            if not isinstance(value, list):
                raise PolicyError(f"{op} takes a list: {op} = [{show(value)}]")
            members = tuple(_scalar(op, item) for item in _one_or_more(op, value))
            if len(set(map(type, members))) > 1:
                raise PolicyError(f"{op} takes values of one type, not {show(value)}")
            return members
        case Operator.GLOB:
            return tuple(_glob(op, item) for item in _one_or_more(op, value))
        case Operator.UNDER:
            return tuple(map(_root, _one_or_more(op, value)))


def _one_or_more(key: str, value: object) -> list[object]:
    if value == []:
        raise PolicyError(f"{key} is an empty list; give it at least one value")
    return value if isinstance(value, list) else [value]


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise PolicyError(f"{key} takes true or false, without quotes, not {show(value)}")
    return value


def _scalar(key: str, value: object) -> Scalar:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int | Decimal) and (number := Decimal(value)).is_finite():
        return number
    raise PolicyError(f"{key} takes finite numbers, quoted text, true or false, not {show(value)}")


def _glob(key: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise PolicyError(f'{key} takes a glob such as "get_*", not {show(value)}')
    if _FOREIGN_GLOB.search(value):
        raise PolicyError(
            f"{key} {show(value)}: write [!x] for [^x], a list of globs for {{a,b}}, "
            "and [{] for a brace"
        )
    return value


def _tool_glob(value: object) -> str:
    pattern = _glob("tool", value)
    if pattern != pattern.strip() or "," in pattern or "|" in pattern:
        raise PolicyError(
            f"tool {show(value)} has a comma, a bar or a space at its edge; "
            'for several tools in a rule, write tool = ["a", "b"]'
        )
    return pattern


def _root(value: object) -> str:
    root = paths.normalise(value) if isinstance(value, str) and "*" not in value else None
    if root is None:
        raise PolicyError(
            f'under takes a plain directory such as "/srv/data" or "reports", not {show(value)}: '
            "no wildcard, backslash, drive or URL, and no ~, $, %, // or .. at the start"
        )
    return root
