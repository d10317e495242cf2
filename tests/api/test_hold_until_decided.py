import pytest

from api.support import LONG, Shop, eventually, perform
from effectgate import Conflict, Held, NotFound


def test_held_call_runs_only_when_made_again_after_approval(gate, open_gate, shop, outside):
    with pytest.raises(Held) as held, gate.run("r"):
        shop.refund("o-1")
    approver = open_gate()
    [hold] = approver.pending()
    assert hold == held.value.hold
    assert (hold.run, hold.tool, hold.args) == ("r", "refund", {"order": "o-1", "amount": 900})
    approver.approve(hold.id, by="dana")
    assert outside.seen == []
    with gate.run("r"):
        shop.refund("o-1")
    assert outside.seen == ["refund o-1 900"]


def test_asking_again_raises_no_second_hold(gate, shop, outside):
    for _ in range(3):
        with pytest.raises(Held), gate.run("r"):
            shop.refund("o-1")
    assert len(gate.pending()) == 1
    assert outside.seen == []


def test_allowed_call_does_not_leak_while_a_hold_is_undecided(gate, shop, outside):
    with gate.run("r"):
        with pytest.raises(Held) as refund:
            shop.refund("o-1")
        with pytest.raises(Held) as mail:
            shop.mail("ann")
    assert mail.value.hold.id == refund.value.hold.id
    assert outside.seen == []


def test_reads_and_other_runs_pass_a_hold(gate, shop, outside):
    with gate.run("r"):
        with pytest.raises(Held):
            shop.refund("o-1")
        shop.get_order("o-1")
    with gate.run("other"):
        shop.mail("ann")
    assert outside.seen == ["read o-1", "mail ann"]


def test_barrier_stays_up_until_the_last_hold_is_decided(gate, outside):
    first, second = (gate.submit("r", key, "refund", {"amount": 1}).hold for key in "ab")
    gate.approve(first.id, by="dana")
    verdict = perform(gate, outside, "r", "a", "refund", {"amount": 1})
    assert (verdict.kind, verdict.reason, verdict.hold.id) == ("waiting", "barrier", second.id)
    gate.approve(second.id, by="dana")
    perform(gate, outside, "r", "a", "refund", {"amount": 1})
    assert outside.seen == ["a"]


def test_stopped_call_runs_after_the_hold_that_it_stood_behind(gate, shop, outside, threads):
    with gate.run("r", wait=LONG) as run:

        def call(tool, argument):
            with run.step("turn"):
                return tool(argument)

        refund = threads.submit(call, shop.refund, "o-1")
        [hold] = eventually(gate.pending)
        mail = threads.submit(call, shop.mail, "ann")
        eventually(lambda: len(gate.timeline("r").effects) == 2)
        assert outside.seen == []
        gate.approve(hold.id, by="dana")
        assert [refund.result(LONG), mail.result(LONG)] == ["refund o-1 900", "mail ann"]
    assert outside.seen == ["refund o-1 900", "mail ann"]


def test_everything_asks_without_a_policy(open_gate, outside):
    gate = open_gate()
    with pytest.raises(Held), gate.run("r"):
        Shop(gate, outside).mail("ann")
    assert outside.seen == []


@pytest.mark.parametrize(("first", "contrary"), [("approve", "reject"), ("reject", "approve")])
def test_same_decision_is_harmless_and_a_contrary_one_raises(gate, outside, first, contrary):
    hold = gate.submit("r", "k", "refund", {"amount": 1}).hold
    getattr(gate, first)(hold.id, by="dana")
    assert getattr(gate, first)(hold.id, by="eli").by == "dana"
    with pytest.raises(Conflict, match="dana"):
        getattr(gate, contrary)(hold.id, by="eli")
    perform(gate, outside, "r", "k", "refund", {"amount": 1})
    assert outside.seen == (["k"] if first == "approve" else [])


def test_mistyped_hold_id_approves_nothing(gate):
    hold = gate.submit("r", "k", "refund", {"amount": 1}).hold
    for wrong in (hold.id[:-1], hold.id[:-1] + ("1" if hold.id[-1] == "0" else "0"), "0"):
        with pytest.raises(NotFound):
            gate.approve(wrong, by="dana")
    assert gate.pending() == [hold]
