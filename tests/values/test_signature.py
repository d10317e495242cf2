from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, RootModel, TypeAdapter
from typing_extensions import TypeAliasType, TypedDict

from effectgate.errors import InvalidValue, Misuse
from effectgate.values import Signature, decode, encode_args


class Buy(BaseModel):
    qty: int
    note: str = ""


class RushBuy(Buy):
    pass


@dataclass
class Sell:
    qty: int
    note: str = ""


class Basket(BaseModel):
    orders: list[Buy | Sell]
    first: Buy | None = None


class Receipt(BaseModel, strict=True):
    total: Decimal = Field(alias="Total")
    scan: bytes
    at: datetime
    rest: Any = None


class Line(TypedDict):
    price: Decimal


class Pair(NamedTuple):
    price: Decimal
    weight: float


Order = TypeAliasType("Order", Buy | Sell)
NOON = TypeAdapter(datetime).validate_python("2020-01-02T12:00:00Z")


def typed(hint):
    def function(x): ...

    function.__annotations__ = {"x": hint, "return": hint}
    return Signature(function)


def edit(hint, before, after):
    return typed(hint).edited({"x": before}, encode_args({"x": after}))[0][0]


def send(self, to: str, /, count: int = 1, *files: Path, urgent: bool = False, **headers: int): ...


SEND = Signature(send, ignore=["self"])


def test_call_is_bound_and_flattened():
    bound = SEND.bind((object(), "a", 2, Path("f")), {"ttl": 3})
    assert SEND.encode(bound) == b'{"count":2,"files":["f"],"to":"a","ttl":3,"urgent":false}'


def test_bad_call_raises_what_python_raises():
    with pytest.raises(TypeError) as expected:
        send(1)
    with pytest.raises(TypeError) as raised:
        SEND.bind((1,), {})
    assert str(raised.value) == str(expected.value)


def test_keyword_cannot_shadow_a_parameter():
    with pytest.raises(InvalidValue, match=r"args\.to: both"):
        SEND.encode(SEND.bind((None, "a"), {"to": "b"}))


def test_ignore_is_checked_and_suggested():
    with pytest.raises(Misuse, match="'slef'"):
        Signature(send, ignore=["slef"])
    signature = Signature(send)
    with pytest.raises(InvalidValue, match=r'ignore=\["self"\]'):
        signature.encode(signature.bind((object(), "a"), {}))


@pytest.mark.parametrize(
    ("hint", "value", "tags"),
    [
        (Buy, Buy(qty=1), 0),
        ("Buy | None", Buy(qty=1), 0),
        (tuple[Buy, Sell], (Buy(qty=1), Sell(1)), 0),
        (Buy, RushBuy(qty=1), 1),
        (Order, Sell(1), 1),
        (dict[str, list[Annotated[Order, "doc"]]], {"a": [Buy(qty=1), Sell(1)]}, 2),
        (Basket, Basket(orders=[Sell(1)], first=Buy(qty=1)), 1),
        (RootModel[list[Buy]], RootModel[list[Buy]]([Buy(qty=1)]), 0),
        ("Unresolvable", Sell(1), 1),
    ],
)
def test_class_is_named_unless_the_annotation_pins_it(hint, value, tags):
    assert typed(hint).encode({"x": value}).count(b'"$type"') == tags


def test_edit_keeps_the_callers_unchanged_objects():
    me, file = object(), Path("f")
    bound = SEND.bind((me, "a", 2, file), {"ttl": 3})
    approved = encode_args({"to": "a", "count": 5, "files": ["f"], "urgent": True, "hops": 1})
    args, kwargs = SEND.edited(bound, approved)
    assert (args, kwargs) == ((me, "a", 5, file), {"urgent": True, "hops": 1})
    assert args[3] is file


@pytest.mark.parametrize(
    ("hint", "after", "runs"),
    [
        (Decimal, 0.1, Decimal("0.1")),
        (float, 2, 2.0),
        (bytes, "-_8=", b"\xfb\xff"),
        (datetime, "2020-01-02 12:00:00+00:00", NOON),
        (set[int], [2, 1], {1, 2}),
        (Buy, {"qty": 2}, Buy(qty=2)),
        (Order, {"$type": "Sell", "qty": 2}, Sell(2)),
        (Buy, {"$type": "RushBuy", "qty": 2}, RushBuy(qty=2)),
        (Any, {"$type": "Sell", "qty": 2}, Sell(2)),
        (Signature, [0.5], [0.5]),
    ],
)
def test_edit_arrives_in_the_declared_type(hint, after, runs):
    value = edit(hint, Sell(1), after)
    assert (value, type(value)) == (runs, type(runs))


@pytest.mark.parametrize(
    ("hint", "after"),
    [
        (int, "900"),
        (int, True),
        (bool, 1),
        (int, 1.5),
        (Decimal, "900"),
        (float, 2**53 + 1),
        (datetime, 900),
        (Path, "/etc//passwd"),
        (set[int], ["1"]),
        (dict[int, int], {"01": 1}),
        (Buy, {"qty": "900"}),
        (Buy, {"qty": 1, "typo": 1}),
        (Order, {"qty": 1}),
        (Order, {"$type": "Basket", "qty": 1}),
    ],
)
def test_edit_that_would_run_as_another_value_is_refused(hint, after):
    with pytest.raises(InvalidValue, match=r"edited args\.x"):
        edit(hint, None, after)


def test_edit_must_name_exactly_the_arguments():
    with pytest.raises(InvalidValue, match="missing"):
        typed(int).edited({"x": 1}, b"{}")
    with pytest.raises(InvalidValue, match="no such argument"):
        typed(int).edited({"x": 1}, b'{"x":1,"y":1}')
    with pytest.raises(InvalidValue, match="no such argument"):
        SEND.edited(SEND.bind((None, "a"), {}), b'{"self":1}')


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Decimal, Decimal("9.00")),
        (Receipt, Receipt(Total=Decimal("9.00"), scan=b"\xff", at=NOON, rest=[0.1])),
        (tuple[UUID, bytes, float], (UUID(int=1), b"\xff", 9.0)),
        (frozenset[int], frozenset([1])),
        (dict[int, Line], {1: {"price": Decimal("1.10")}}),
        (Pair, Pair(Decimal("1.10"), 1.1)),
        (list[Order], [Sell(1), Buy(qty=1)]),
        (Basket, Basket(orders=[Sell(1)], first=RushBuy(qty=1))),
        (RootModel[list[bytes]], RootModel[list[bytes]]([b"\xff"])),
        (Buy | None, None),
        (int, "900"),
        (int, True),
        (Buy, {"qty": 1, "error": "no"}),
        (Buy, "failed"),
    ],
)
def test_replay_equals_what_was_returned(hint, value):
    signature = typed(hint)
    assert repr(signature.decode_result(signature.encode_result(value))) == repr(value)


def test_result_of_no_declared_type_is_plain_json():
    assert decode(typed(Any).encode_result(Sell(1))) == {"qty": 1, "note": ""}
