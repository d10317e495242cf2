import json
from collections import OrderedDict
from dataclasses import InitVar, dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, localcontext
from enum import Enum, StrEnum
from pathlib import PurePosixPath
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AnyUrl, BaseModel, Field, RootModel, Secret, SecretStr, field_serializer

from effectgate.errors import InvalidValue
from effectgate.values import (
    MAX_BYTES,
    MAX_DIGITS,
    check_id,
    decode,
    decode_exact,
    decode_result,
    encode_args,
    encode_result,
    parse_json,
)

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
floats = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.none() | st.booleans() | st.integers() | floats | st.text()
decimals = st.decimals(allow_nan=False, allow_infinity=False)
trees = st.recursive(
    scalars | decimals, lambda t: st.lists(t) | st.dictionaries(st.text(), t), max_leaves=10
)


class Colour(Enum):
    RED = 1


class Size(StrEnum):
    BIG = "big"


class Card(BaseModel, extra="allow"):
    number: str

    @field_serializer("number")
    def mask(self, _):
        return "****"


class Excluded(BaseModel):
    pin: str = Field(exclude=True)


class Private(BaseModel):
    _pin: str = "hunter2"


@dataclass
class Stashed:
    pin: InitVar[str]

    def __post_init__(self, pin):
        self._pin = pin


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def doubled(times, leaf):
    for _ in range(times):
        leaf = [leaf, leaf]
    return leaf


def exact(value):
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [exact(item) for item in value]
    return Decimal(repr(value)) if isinstance(value, float) else value


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("9", [9, 9.0, Decimal("9.00")]),
        ("0", [0, -0.0, Decimal("-0.00")]),
        ("0.1", [0.1, Decimal("0.10")]),
        ("1.5e-7", [1.5e-7, Decimal("0.000000150")]),
        ("1" + "0" * 22, [1e22, 10**22, Decimal("1e22")]),
        ("true", [True]),
        ("1", [1, Colour.RED, RootModel[int](1)]),
        ("[9,10]", [{10, 9}, (9, 10), frozenset([10.0, 9])]),
        ('"-_8="', [b"\xfb\xff", bytearray(b"\xfb\xff")]),
        ('{"1":2,"big":3}', [{Size.BIG: 3, 1: 2}, OrderedDict({"big": 3, 1.0: 2})]),
        ('"2020-01-02T00:00:00Z"', [datetime(2020, 1, 2, tzinfo=UTC)]),
        ('["2020-01-02","P1D"]', [[date(2020, 1, 2), timedelta(1)]]),
        ('["/a","x://y"]', [[PurePosixPath("/a"), AnyUrl("x://y")]]),
        (f'"{UUID(int=1)}"', [UUID(int=1)]),
        ('{"cvc":1,"number":"42"}', [Card(number="42", cvc=1)]),
    ],
)
def test_equal_values_have_one_spelling(text, values):
    assert {encode_args({"x": value}) for value in values} == {b'{"x":%s}' % text.encode()}


def test_decimal_context_rounds_nothing():
    with localcontext(prec=2):
        data = encode_args({"x": Decimal("1.00000000000000000000000000000001")})
        assert data == b'{"x":1.00000000000000000000000000000001}' == encode_args(decode(data))


@seeded
@given(st.dictionaries(st.text(), scalars))
def test_flat_and_general_paths_agree(args):
    assert encode_args(args) == encode_args(OrderedDict(exact(args)))
    assert encode_result(args) == encode_result(OrderedDict(args))


@seeded
@given(st.dictionaries(st.text(), trees, max_size=3))
def test_arguments_survive_exactly(args):
    data = encode_args(args)
    assert json.loads(data, parse_float=Decimal) == exact(args) == decode_exact(data)
    assert encode_args(decode(data)) == encode_args(parse_json(data)) == data
    assert encode_args(decode_result(encode_result(args))) == data


@pytest.mark.parametrize("encode", [encode_args, encode_result])
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: float("nan"), "NaN"),
        (lambda: Decimal("sNaN"), "NaN"),
        (lambda: "\ud800", "surrogate"),
        (lambda: {"\ud800": 1}, "surrogate"),
        (lambda: 10**MAX_DIGITS, "digits"),
        (lambda: Decimal("1e999999999"), "digits"),
        (lambda: Decimal("1e-999999999"), "digits"),
        (object, "no JSON form"),
        (lambda: Card, "no JSON form"),
        (lambda: {1: 0, "1": 0}, "two keys"),
        (lambda: {(1, 2): 0}, "JSON key"),
        (lambda: SecretStr("hunter2"), "secret"),
        (lambda: Secret[str]("hunter2"), "secret"),
        (lambda: Excluded(pin="hunter2"), "excluded"),
        (Private, "private"),
        (lambda: Stashed("hunter2"), "private"),
        (lambda: nested(100), "nested"),
        (lambda: "x" * MAX_BYTES, "MiB"),
        (lambda: "\0" * (MAX_BYTES // 5), "MiB"),
        (lambda: doubled(90, []), "MiB"),
        (lambda: [[0] * 10_000] * 10_000, "MiB"),
    ],
)
def test_bad_value_is_refused_with_its_reason(encode, make, reason):
    with pytest.raises(InvalidValue, match=reason) as error:
        encode({"x": make()})
    assert "hunter2" not in str(error.value)


def test_values_at_the_limits_are_accepted():
    for value in (nested(99), "x" * (MAX_BYTES - 8), 1 - 10**MAX_DIGITS, doubled(12, "a")):
        assert decode(encode_args({"x": value})) == {"x": value}


def test_cycle_is_refused():
    cycle = {}
    cycle["a"] = cycle["b"] = cycle
    with pytest.raises(InvalidValue, match="contains itself"):
        encode_args(cycle)


def test_shared_member_is_refused_where_it_lies_too_deep():
    shared = ["x" * 1000, nested(98)]
    with pytest.raises(InvalidValue, match="nested"):
        encode_args({"a": shared, "b": [shared]})


def test_iterator_is_refused_unread_and_by_path():
    items = iter([1])
    with pytest.raises(InvalidValue, match=r"args\.a\[1\]\['b c'\]: an iterator"):
        encode_args({"a": [0, {"b c": items}]})
    assert list(items) == [1]


def test_result_keeps_order_and_spelling():
    assert encode_result({"b": 9.0, "a": Decimal("9.00")}) == b'{"b":9.0,"a":9.00}'
    assert type(decode_result(b"9.0")) is float


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"a":1,"\\u0061":2}', "duplicate key 'a'"),
        ("[NaN]", "NaN"),
        ('"\\ud800"', "surrogate"),
        (b'"\xff"', "UTF-8"),
        ("[" * 101 + "]" * 101, "nested"),
        ("[" * 100_000, "nested"),
        ("1" * 5000, "digits"),
        ("1e" + "9" * 30, "digits"),
        (" " * MAX_BYTES + "1", "MiB"),
        ("{'a':1}", "line 1 column 2"),
    ],
    ids=range(10),
)
def test_bad_json_is_refused(text, reason):
    with pytest.raises(InvalidValue, match=reason):
        parse_json(text)


def test_ids_are_measured_in_bytes():
    check_id("run id", "é" * 512)
    for bad in ("é" * 513, "a" * 1025, "", "\ud800", 7, b"a"):
        with pytest.raises(InvalidValue, match="run id"):
            check_id("run id", bad)
