"""A checked policy as plain data, with no behaviour, for whatever evaluates or analyses it."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Literal

from effectgate.core.table import Kind, Ruling
from effectgate.policy.hosts import Host

# The policy's integers are Decimals too, so that no number can be mistaken for a bool.
Scalar = bool | Decimal | str


class Operator(StrEnum):
    EQ = "eq"
    NE = "ne"
    GT = "gt"
    GE = "ge"
    LT = "lt"
    LE = "le"
    IN = "in"
    NOT_IN = "not_in"
    GLOB = "glob"
    UNDER = "under"
    EXISTS = "exists"


@dataclass(frozen=True, slots=True)
class Condition:
    """One operator on one argument. `operands` is never empty, and holds one type of value."""

    path: tuple[str, ...]
    operator: Operator
    operands: tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class Rule:
    """Applies to a tool that matches any of `tools`, when all of `conditions` hold."""

    number: int
    tools: tuple[str, ...]
    conditions: tuple[Condition, ...]
    ruling: Ruling
    name: str | None
    reason: str | None
    # The rest is for rules that ask.
    approvers: tuple[str, ...] = ()  # none: anyone
    approvals: int = 1
    hold_seconds: float | None = None  # none: the document's


@dataclass(frozen=True, slots=True)
class ToolEntry:
    """A line of `[tools]`. None is a setting that the line leaves to others."""

    pattern: str
    kind: Kind | None
    parallel: bool | None
    secret: tuple[tuple[str, ...], ...] = ()  # paths of arguments
    hosts: tuple[Host, ...] = ()


class Measure(StrEnum):
    CALLS = "calls"
    SUM = "sum"
    CONCURRENT = "concurrent"


@dataclass(frozen=True, slots=True)
class Limit:
    """Keeps what the tools that match any of `tools` use, together, at or under `bound`."""

    number: int
    tools: tuple[str, ...]
    name: str | None
    per: Literal["run", "gate"] | tuple[str, ...]  # a tuple is the path of an argument
    measure: Measure
    amount: tuple[str, ...] | None  # the path of the argument that a sum adds up
    bound: Decimal
    window_seconds: float | None
    continues: tuple[str, ...] = ()  # the tools that it had when it began to count
    replaces: tuple[str, ...] = ()  # the ids of earlier limits, whose spending is to be forgotten


@dataclass(frozen=True, slots=True)
class Requirement:
    """A tool of `tools` runs only once one of `after` has succeeded with equal `same` arguments."""

    number: int
    tools: tuple[str, ...]
    after: tuple[str, ...]
    same: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class Document:
    default: Ruling
    hold_seconds: float
    tools: tuple[ToolEntry, ...]
    rules: tuple[Rule, ...]
    limits: tuple[Limit, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    free_hosts: tuple[Host, ...] = ()
