from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from effectgate import Held, InvalidValue, Misuse, ResultNotStored


class Receipt(BaseModel):
    total: Decimal
    at: datetime


@pytest.mark.parametrize(
    ("first", "second", "executions"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, 1),
        (Decimal("9.0"), Decimal("9.00"), 1),
        ({1, 9}, {9, 1}, 1),
        (1, True, 2),
        (1, "1", 2),
        (2**70, 2**70 + 1, 2),
        ([1, 2], [2, 1], 2),
    ],
)
def test_arguments_compare_as_json_values(gate, shop, outside, first, second, executions):
    for value in (first, second):
        with gate.run("r"):
            shop.mail(value)
    assert len(outside.seen) == executions


def test_positions_names_and_defaults_make_the_same_call(gate, outside):
    @gate.effect
    def pay(order, amount=5):
        outside.do("pay")

    for args, kwargs in ((["o"], {}), (["o", 5], {}), ([], {"amount": 5, "order": "o"})):
        with gate.run("r"):
            pay(*args, **kwargs)
    assert outside.seen == ["pay"]


def test_replayed_result_has_the_declared_type(gate, outside):
    receipt = Receipt(total=Decimal("0.10"), at=datetime(2025, 1, 2, tzinfo=UTC))

    @gate.effect
    def pay() -> list[Receipt]:
        outside.do("pay")
        return [receipt]

    for _ in range(2):
        with gate.run("r"):
            assert pay() == [receipt]
    assert outside.seen == ["pay"]


def test_edited_argument_has_the_declared_type(gate):
    received = []

    @gate.effect
    def refund(amount: Decimal):
        received.append(amount)

    with pytest.raises(Held) as held, gate.run("r"):
        refund(Decimal("9.99"))
    gate.approve(held.value.hold.id, by="dana", args={"amount": 0.1})
    with gate.run("r"):
        refund(Decimal("9.99"))
    assert received == [Decimal("0.1")]


def test_ignored_parameter_is_no_part_of_the_call(gate, outside):
    class Mailer:
        @gate.effect(ignore=["self"])
        def send(self, to):
            outside.do(to)

    for _ in range(2):
        with gate.run("r"):
            Mailer().send("ann")
    assert outside.seen == ["ann"]


@pytest.mark.parametrize("value", [iter([1]), object()], ids=["iterator", "object"])
def test_bad_argument_is_refused_before_anything_is_held(gate, shop, outside, value):
    with pytest.raises(InvalidValue, match="order"), gate.run("r"):
        shop.refund(value)
    assert (gate.pending(), outside.seen) == ([], [])


def test_result_that_cannot_be_stored_still_marks_the_effect_done(gate, outside):
    connection = object()

    @gate.effect
    def connect():
        outside.do("connect")
        return connection

    for result in (connection, None):
        with pytest.raises(ResultNotStored) as error, gate.run("r"):
            connect()
        assert error.value.result is result
    assert outside.seen == ["connect"]


def test_generator_cannot_be_gated(gate):
    with pytest.raises(Misuse, match="generator"):
        gate.effect(lambda: (yield))
