from decimal import Decimal

import pytest

from effectgate import InvalidValue

SCHEMA = {
    "type": "object",
    "$defs": {
        "Line": {"type": "object", "properties": {"count": {"type": "integer"}}},
        "Loop": {"$ref": "#/$defs/Loop"},
    },
    "properties": {
        "amount": {"type": "integer"},
        "rate": {"type": "number"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "parsed": {"type": "string"},
        "loop": {"$ref": "#/$defs/Loop"},
        "odd": {"type": [{}], "anyOf": 3},
    },
}
ARGS = {"amount": 900, "rate": 1, "note": None, "lines": [], "parsed": 1, "loop": 1, "odd": 1}


@pytest.fixture
def hold(gate):
    gate.tools.register({"refund": SCHEMA})
    return gate.submit("r", "k", "refund", ARGS).hold


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"amount": "lots"}, "a whole number for 'amount', and the edit gives text"),
        ({"amount": Decimal("0.5")}, "gives a number"),
        ({"amount": None}, "gives null"),
        ({"rate": True}, "gives true or false"),
        ({"note": 3}, "text or null for 'note'"),
        ({"lines": [{"count": "2"}]}, r"'lines\[0\].count'"),
    ],
)
def test_edit_of_the_wrong_type_leaves_the_hold_pending(gate, hold, change, cause):
    with pytest.raises(InvalidValue, match=cause):
        gate.approve(hold.id, by="dana", args=ARGS | change)
    assert gate.pending() == [hold]


def test_edit_that_the_schema_does_not_rule_out_is_released(gate, hold):
    edit = {"amount": 4.0, "rate": 0.5, "note": "ok", "lines": [{"count": 2, "more": None}]}
    edit |= {"parsed": 2, "loop": "any", "odd": "any"}
    gate.approve(hold.id, by="dana", args=edit)
    assert gate.submit("r", "k", "refund", ARGS).permit.args == edit
