"""Turns a policy's text into a `Document`, or says what is wrong with it and where."""

import re
import tomllib
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal

from effectgate.core.table import Kind, Ruling
from effectgate.errors import PolicyError
from effectgate.policy import fields, hosts
from effectgate.policy.model import (
    Document,
    Limit,
    Measure,
    Requirement,
    Rule,
    ToolEntry,
)
from effectgate.policy.people import distinct
from effectgate.policy.secrets import refuse_reading_secrets
from effectgate.policy.when import read_conditions
from effectgate.policy.wording import show, unknown

MAX_POLICY_BYTES = 1 << 20
MAX_APPROVALS = 100
# A sum is counted in millionths, and the journal's integers have 63 bits.
SUM_PLACES = 6
MAX_BOUND = 10**12

_TOP_KEYS = ("default", "expires", "tools", "rule", "limit", "require", "network")
_TOOL_KEYS = ("kind", "parallel", "secret", "hosts")
_NETWORK_KEYS = ("free",)
_ASK_KEYS = ("approvers", "approvals", "expires")
_RULE_KEYS = ("tool", "when", "then", "name", "reason", *_ASK_KEYS)
_LIMIT_KEYS = (
    "tool", "name", "per", "calls", "sum", "max", "concurrent", "window", "continues", "replaces",
)  # fmt: skip
_REQUIRE_KEYS = ("tool", "after", "same")
# tomllib takes time and memory quadratic in the parts of one dotted key.
_OVERLONG_KEY = re.compile(
    r"""(?:^|[\[{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.)"""
    f"{{{2 * fields.MAX_PATH_DEPTH}}}",
    re.MULTILINE,
)


def read_document(text: str, source: str) -> Document:
    with fields.inside(source):
        top = _toml(text)
        _check_keys(top, _TOP_KEYS)
        tools = top.get("tools", {})
        if not isinstance(tools, dict):
            raise PolicyError('write [tools], then lines such as "get_*" = { kind = "read" }')
        document = Document(
            default=fields.word(Ruling, "default", top.get("default", "ask")),
            hold_seconds=fields.seconds("expires", top.get("expires", "7d")),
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
            problem = fields.TOO_DEEP
        else:
            return tomllib.loads(text, parse_float=Decimal)
    except ValueError as error:
        problem = f"not valid TOML: {error}"
    except ArithmeticError:
        problem = "a number's exponent is out of range"
    except RecursionError:
        problem = fields.TOO_DEEP
    raise PolicyError(problem)


def _check_keys(table: dict[str, Any], valid: tuple[str, ...]) -> None:
    for key in table:
        if key in valid:
            continue
        if key in ("default", "expires"):
            raise PolicyError(f"move {key} to the top of the file, above [tools] and [[rule]]")
        raise PolicyError(unknown("key", key, valid))


def _tool_entry(pattern: str, settings: object) -> ToolEntry:
    with fields.inside(f"[tools] {show(pattern)}"):
        if pattern in ("default", "expires") and not isinstance(settings, dict):
            _check_keys({pattern: settings}, ())
        if not isinstance(settings, dict) or not settings:
            raise PolicyError('write its settings as { kind = "read" } or { parallel = true }')
        for key, value in settings.items():
            if isinstance(value, dict):
                raise PolicyError(f"quote a name that has a dot: {show(f'{pattern}.{key}')}")
        _check_keys(settings, _TOOL_KEYS)
        return ToolEntry(
            pattern=fields.tool_glob(pattern),
            kind=fields.word(Kind, "kind", settings["kind"]) if "kind" in settings else None,
            parallel=fields.flag("parallel", settings["parallel"])
            if "parallel" in settings
            else None,
            secret=fields.argument_paths("secret", settings),
            hosts=fields.host_patterns("hosts", settings),
        )


def _free_hosts(network: object) -> tuple[hosts.Host, ...]:
    if not isinstance(network, dict):
        raise PolicyError('write [network], then a line such as free = ["api.example.com"]')
    with fields.inside("[network]"):
        _check_keys(network, _NETWORK_KEYS)
        return fields.host_patterns("free", network)


def _place(word: str, number: int, table: dict[str, Any]) -> str:
    return f"{word} {number}" + (f" ({show(table['name'])})" if "name" in table else "")


def _tools(table: dict[str, Any], key: str = "tool") -> tuple[str, ...]:
    if key not in table:
        raise PolicyError(f'{key} is missing; name one, or write {key} = "*" for every tool')
    return tuple(map(fields.tool_glob, fields.one_or_more(key, table[key])))


def _rule(number: int, table: dict[str, Any]) -> Rule:
    with fields.inside(_place("rule", number, table)):
        _check_keys(table, _RULE_KEYS)
        tools = _tools(table)
        if "then" not in table:
            raise PolicyError('then is missing; write then = "allow", "ask" or "deny"')
        ruling = fields.word(Ruling, "then", table["then"])
        for key in _ASK_KEYS:
            if key in table and ruling is not Ruling.ASK:
                other = "; for the whole policy, move expires to the top of the file"
                raise PolicyError(f'{key} needs then = "ask"' + (other if key == "expires" else ""))
        approvers = _approvers(table)
        approvals = fields.count("approvals", table.get("approvals", 1), 1, MAX_APPROVALS)
        if approvers and approvals > (named := len(distinct(approvers))):
            raise PolicyError(f"approvals is {approvals}, but approvers names {named}")
        return Rule(
            number=number,
            tools=tools,
            conditions=tuple(read_conditions((), table["when"])) if "when" in table else (),
            ruling=ruling,
            name=fields.label("name", table.get("name")),
            reason=fields.label("reason", table.get("reason")),
            approvers=approvers,
            approvals=approvals,
            hold_seconds=fields.seconds("expires", table["expires"])
            if "expires" in table
            else None,
        )


def _approvers(table: dict[str, Any]) -> tuple[str, ...]:
    names = fields.one_or_more("approvers", table["approvers"]) if "approvers" in table else []
    for name in names:
        if isinstance(name, str) and ("," in name or name != name.strip()):
            raise PolicyError(
                f"approver {show(name)} has a comma or a space at its edge; "
                'for several people, write approvers = ["a", "b"]'
            )
    return tuple(dict.fromkeys(str(fields.label("an approver", name)) for name in names))


def _limit(number: int, table: dict[str, Any]) -> Limit:
    with fields.inside(_place("limit", number, table)):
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
        replaces = fields.one_or_more("replaces", table["replaces"]) if "replaces" in table else ()
        return Limit(
            number=number,
            tools=tools,
            name=fields.label("name", table.get("name")),
            per=_per(table.get("per")),
            measure=measure,
            amount=fields.argument_path("sum", table["sum"]) if is_sum else None,
            bound=_max(table["max"])
            if is_sum
            else Decimal(fields.count(measure, table[measure], least, MAX_BOUND)),
            window_seconds=fields.seconds("window", table["window"]) if "window" in table else None,
            continues=_tools(table, "continues") if "continues" in table else (),
            replaces=tuple(str(fields.label("replaces", each)) for each in replaces),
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
        return fields.argument_path("per", value)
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
    with fields.inside(f"require {number}"):
        _check_keys(table, _REQUIRE_KEYS)
        return Requirement(
            number, _tools(table), _tools(table, "after"), fields.argument_paths("same", table)
        )
