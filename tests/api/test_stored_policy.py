import pytest

from api.support import ALLOW, perform
from effectgate import PolicyError


def test_gate_opened_without_a_policy_uses_the_stored_one(gate, open_gate, outside):
    gate.close()
    later = open_gate()
    assert perform(later, outside, "r", "big", "refund", {"amount": 20000}).reason == "denied"
    perform(later, outside, "r", "mail")
    assert outside.seen == ["mail"]


def test_new_policy_binds_a_gate_that_is_already_open(gate, open_gate, outside):
    perform(gate, outside, "a", "before")
    open_gate('default = "deny"')
    assert perform(gate, outside, "b", "after").reason == "denied"
    assert outside.seen == ["before"]


def test_laxer_policy_does_not_release_a_hold(gate, open_gate, outside):
    gate.submit("r", "k", "refund", {"amount": 1})
    assert perform(open_gate(ALLOW), outside, "r", "k", "refund", {"amount": 1}).kind == "held"


@pytest.mark.parametrize("text", ["", 'defualt = "allow"'])
def test_bad_policy_file_leaves_the_stored_one_in_force(gate, tmp_path, text):
    (path := tmp_path / "policy.toml").write_text(text)
    with pytest.raises(PolicyError, match=r"policy\.toml"):
        gate.set_policy(path)
    assert gate.submit("r", "k", "refund", {"amount": 20000}).reason == "denied"


def test_kind_in_the_policy_beats_the_authors(open_gate, outside):
    gate = open_gate(ALLOW + '\n[tools]\npay = { kind = "once" }')
    for _ in range(2):
        perform(gate, outside, "r", "k", "pay", kind="read")
    assert outside.seen == ["k"]
