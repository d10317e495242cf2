"""Reads a rule's `when` table as conditions."""

from collections.abc import Iterator
from decimal import Decimal

from effectgate.errors import PolicyError
from effectgate.policy import fields, paths
from effectgate.policy.model import (
    Condition,
    Operator,
    Scalar,
)
from effectgate.policy.wording import show, show_path, unknown

_OPERATORS = tuple(map(str, Operator))


def read_conditions(path: tuple[str, ...], table: object) -> Iterator[Condition]:
    # No operand is a table. So a key that holds a table is an argument, whatever its name, and
    # any other key is an operator.
    place = show_path(("when", *path))
    if not isinstance(table, dict) or not table:
        example = f"{place} = {{ exists = true }}" if path else "when.amount = { le = 500 }"
        raise PolicyError(f"{place} holds no condition; remove it, or write one such as {example}")
    if len(path) > fields.MAX_PATH_DEPTH:
        raise PolicyError(fields.TOO_DEEP)
    for key, value in table.items():
        if isinstance(value, dict):
            _check_step(path, key)
            yield from read_conditions((*path, key), value)
        elif path and key in _OPERATORS:
            with fields.inside(place):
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
    if fields.SUBSCRIPT.search(key):
        raise PolicyError(f"{place}: name one item of a list by its index, as in when.items.0.sku")
    # Further down, a dot is usually data, as in labels."app.kubernetes.io/name".
    if "." in key and not path:
        raise PolicyError(f"{place}: drop the quotes: {show_path(('when', *key.split('.')))}")


def _operands(op: Operator, value: object) -> tuple[Scalar, ...]:
    match op:
        case Operator.EXISTS:
            return (fields.flag(op, value),)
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
            members = tuple(_scalar(op, item) for item in fields.one_or_more(op, value))
            if len(set(map(type, members))) > 1:
                raise PolicyError(f"{op} takes values of one type, not {show(value)}")
            return members
        case Operator.GLOB:
            return tuple(fields.glob(op, item) for item in fields.one_or_more(op, value))
        case Operator.UNDER:
            return tuple(map(_root, fields.one_or_more(op, value)))


def _scalar(key: str, value: object) -> Scalar:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int | Decimal) and (number := Decimal(value)).is_finite():
        return number
    raise PolicyError(f"{key} takes finite numbers, quoted text, true or false, not {show(value)}")


def _root(value: object) -> str:
    root = paths.normalise(value) if isinstance(value, str) and "*" not in value else None
    if root is None:
        raise PolicyError(
            f'under takes a plain directory such as "/srv/data" or "reports", not {show(value)}: '
            "no wildcard, backslash, drive or URL, and no ~, $, %, // or .. at the start"
        )
    return root
