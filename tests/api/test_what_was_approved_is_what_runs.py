import pytest

from api.support import ALLOW, LONG, eventually, perform
from effectgate import Conflict, Held, InvalidValue, Refused


@pytest.fixture
def hold(gate, shop):
    with pytest.raises(Held) as held, gate.run("r"):
        shop.refund("o-1", 900)
    return held.value.hold


@pytest.mark.parametrize(("tool", "args"), [("refund", {"amount": 2}), ("mail", {"amount": 1})])
def test_approved_key_is_refused_for_another_call(gate, outside, tool, args):
    gate.approve(gate.submit("r", "k", "refund", {"amount": 1}).hold.id, by="dana")
    assert perform(gate, outside, "r", "k", tool, args).reason == "mismatch"
    assert outside.seen == []
    assert gate.submit("r", "k", "refund", {"amount": 1}).permit.args == {"amount": 1}


def test_approval_covers_no_other_arguments_and_no_other_run(gate, shop, outside, hold):
    gate.approve(hold.id, by="dana")
    for run, amount in (("r", 901), ("other", 900)):
        with pytest.raises(Held), gate.run(run):
            shop.refund("o-1", amount)
    assert outside.seen == []


def test_edit_is_what_the_function_gets(gate, shop, outside, hold):
    gate.approve(hold.id, by="dana", args={"order": "o-1", "amount": 400})
    for _ in range(2):
        with gate.run("r"):
            assert shop.refund("o-1", 900) == "refund o-1 400"
    assert outside.seen == ["refund o-1 400"]


@pytest.mark.parametrize(
    ("edit", "error"),
    [({"order": "o-1", "amount": 20000}, Conflict), ({"amount": 400}, InvalidValue)],
    ids=["denied", "incomplete"],
)
def test_bad_edit_leaves_the_hold_pending(gate, hold, edit, error):
    with pytest.raises(error):
        gate.approve(hold.id, by="dana", args=edit)
    assert gate.pending() == [hold]


def test_edit_that_does_not_fit_the_function_runs_neither_version(gate, shop, outside, hold):
    gate.approve(hold.id, by="dana", args={"order": "o-1", "amount": 400, "extra": 1})
    for error in (InvalidValue, Refused):
        with pytest.raises(error), gate.run("r"):
            shop.refund("o-1", 900)
    assert outside.seen == []


def test_second_approval_cannot_change_the_arguments(gate, shop, outside, hold):
    edit = {"order": "o-1", "amount": 400}
    gate.approve(hold.id, by="dana", args=edit)
    gate.approve(hold.id, by="dana", args=edit)
    for other in (None, {**edit, "amount": 500}):
        with pytest.raises(Conflict, match="other arguments"):
            gate.approve(hold.id, by="eli", args=other)
    with gate.run("r"):
        shop.refund("o-1", 900)
    assert outside.seen == ["refund o-1 400"]


def test_deny_at_release_beats_an_approval(gate, open_gate, shop, outside, hold):
    gate.approve(hold.id, by="dana")
    open_gate('default = "deny"')
    with pytest.raises(Refused) as refused, gate.run("r"):
        shop.refund("o-1", 900)
    assert (refused.value.reason, outside.seen) == ("denied", [])


def test_policy_at_release_judges_the_edit(gate, open_gate, shop, outside, hold):
    gate.approve(hold.id, by="dana", args={"order": "o-1", "amount": 5000})
    open_gate(ALLOW + '\n[[rule]]\ntool = "refund"\nwhen.amount = { gt = 1000 }\nthen = "deny"')
    with pytest.raises(Refused), gate.run("r"):
        shop.refund("o-1", 900)
    assert outside.seen == []
    assert gate.verify().effects == 1


def test_arguments_changed_during_the_wait_do_not_run(gate, shop, outside, threads):
    orders = ["o-1"]

    def agent():
        with gate.run("r", wait=LONG):
            shop.refund(orders)

    waiting = threads.submit(agent)
    [hold] = eventually(gate.pending)
    orders.append("o-2")
    gate.approve(hold.id, by="dana")
    assert waiting.exception(LONG).reason == "mismatch"
    assert outside.seen == []


def test_original_issued_again_after_an_edit_is_told_of_the_change(open_gate, outside):
    gate = open_gate()
    original, edited = {"to": "all@example.com"}, {"to": "ann@example.com"}
    gate.approve(gate.submit("r", "k", "mail", original).hold.id, by="dana", args=edited)
    permit = gate.submit("r", "k", "mail", original).permit
    assert permit.edited
    gate.finish(permit, outside.do(permit.args["to"]))

    for version in (original, edited):
        again = gate.submit("r", "k", "mail", version)
        assert (again.kind, again.result) == ("replayed", "ann@example.com")
        assert (again.effect.proposed_args, again.effect.args) == (original, edited)
    told = gate.submit("r", "k", "mail", original).message
    assert "a person changed" in told
    assert "ann@example.com" in told
    assert perform(gate, outside, "r", "new id", "mail", original).kind == "held"
    assert outside.seen == ["ann@example.com"]
    proposed, approved, *_ = gate.timeline("r").events
    assert b"all@example.com" in proposed.value_json
    assert (approved.by, b"ann@example.com" in approved.value_json) == ("dana", True)
