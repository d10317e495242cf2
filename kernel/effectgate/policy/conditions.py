"""Compiles a condition to a closure that answers True, False, or None for "cannot be evaluated"."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from effectgate.policy import globs, paths
from effectgate.policy.model import Condition, Operator

Test = Callable[[Any], bool | None]

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_ORDERINGS = {
    Operator.GT: operator.gt,
    Operator.GE: operator.ge,
    Operator.LT: operator.lt,
    Operator.LE: operator.le,
}
# Compared with type(), not isinstance(): true is not 1.
_COMPARABLE_TYPES: dict[type, tuple[type, ...]] = {
    bool: (bool,),
    str: (str,),
    Decimal: (int, Decimal),
}


def list_index(key: str) -> int | None:
    return int(key) if _INDEX.fullmatch(key) else None


def compile_path(path: tuple[str, ...]) -> Callable[[Any], Any]:
    """Finds an argument: None if it is absent, and `...` if the path leads through a scalar."""
    steps = [(key, list_index(key)) for key in path]

    def find(value: Any) -> Any:
        for key, index in steps:
            if type(value) is dict:
                value = value.get(key)
            elif type(value) is list and index is not None:
                value = value[index] if index < len(value) else None
            elif value is not None:
                return ...
        return value

    return find


def compile_condition(condition: Condition) -> Test:
    """A test of a call's decoded arguments."""
    find, test = compile_path(condition.path), _value_test(condition.operator, condition.operands)
    if len(condition.path) == 1:
        [name] = condition.path
        return lambda arguments: test(arguments.get(name))
    return lambda arguments: None if (value := find(arguments)) is ... else test(value)


def _value_test(op: Operator, operands: tuple[Any, ...]) -> Test:
    """A test of one value. None stands for both null and missing."""
    first = operands[0]
    types = _COMPARABLE_TYPES[type(first)]
    if type(first) is Decimal and -(2**63) < first < 2**63 and first == int(first):
        first = int(first)  # which compares several times as fast
    match op:
        case Operator.EXISTS:
            return lambda value: (value is not None) is first
        case Operator.EQ | Operator.IN | Operator.NE | Operator.NOT_IN:
            members = frozenset(operands)
            wanted = op in (Operator.EQ, Operator.IN)
            return lambda value: (value in members) is wanted if type(value) in types else None
        case Operator.GT | Operator.GE | Operator.LT | Operator.LE:
            compare = _ORDERINGS[op]
            return lambda value: compare(value, first) if type(value) in types else None
        case Operator.GLOB:
            matchers = [globs.matcher(pattern) for pattern in operands]
            return lambda value: any(m(value) for m in matchers) if type(value) is str else None
        case Operator.UNDER:
            return lambda value: paths.is_under(value, operands) if type(value) is str else None
