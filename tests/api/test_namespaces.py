import pytest

from api.support import ALLOW, Shop, perform
from effectgate import Misuse, NotFound


def test_keys_and_cancels_stay_in_their_namespace(gate, open_gate, outside):
    for each in (gate, open_gate(ALLOW, namespace="other")):
        with each.run("r"):
            Shop(each, outside).charge("o-1")
        each.cancel("r")
        assert each.verify().effects == 1
    assert outside.seen == ["charge o-1 5"] * 2


def test_policy_and_holds_stay_in_their_namespace(gate, open_gate, outside):
    other = open_gate(namespace="other")
    theirs = perform(other, outside, "r", "k").hold
    ours = gate.submit("r", "k", "refund", {"amount": 1}).hold
    with pytest.raises(NotFound):
        gate.approve(theirs.id, by="dana")
    assert (gate.pending(), other.pending(), outside.seen) == ([ours], [theirs], [])


def test_permit_settles_nothing_in_another_namespace(gate, open_gate):
    other = open_gate(ALLOW, namespace="other")
    ours, theirs = (each.submit("r", "k", "mail", {}).permit for each in (gate, other))
    assert ours.idempotency_key != theirs.idempotency_key
    with pytest.raises(Misuse, match="namespace"):
        gate.pause(theirs)
    assert gate.submit("r", "k", "mail", {}).kind == "running"
