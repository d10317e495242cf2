import pytest

from api.support import LONG, eventually
from effectgate import Held


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_waiting_call_hears_a_decision_made_elsewhere(
    gate, open_gate, shop, outside, threads, answer
):
    def agent():
        with gate.run("r", wait=LONG):
            shop.refund("o-1")

    waiting, approver = threads.submit(agent), open_gate()
    [hold] = eventually(approver.pending)
    getattr(approver, answer)(hold.id, by="dana")
    if answer == "approve":
        assert (waiting.exception(LONG), outside.seen) == (None, ["refund o-1 900"])
    else:
        assert (waiting.exception(LONG).reason, outside.seen) == ("rejected", [])


def test_wait_that_runs_out_leaves_the_hold_pending(gate, shop, outside):
    with pytest.raises(Held) as held, gate.run("r", wait=0.02):
        shop.refund("o-1")
    assert gate.wait(held.value.hold.id, 0.02).state == "pending"
    assert outside.seen == []


def test_wait_returns_the_decided_hold(gate, open_gate, threads):
    hold = gate.submit("r", "k", "refund", {"amount": 1}).hold
    waiting = threads.submit(gate.wait, hold.id, LONG)
    open_gate().reject(hold.id, by="dana", reason="no")
    decided = waiting.result(LONG)
    assert (decided.state, decided.by, decided.note) == ("rejected", "dana", "no")


def test_watch_gives_each_change_once_and_its_cursor_outlives_the_gate(gate, open_gate, threads):
    assert gate.watch() == []
    hold = gate.submit("r", "k", "refund", {"amount": 1}).hold
    [raised] = gate.watch()
    watching = threads.submit(open_gate().watch, raised.cursor, wait=LONG)
    gate.approve(hold.id, by="dana")
    [decided] = watching.result(LONG)
    assert (raised.state, decided.state) == ("pending", "approved")
    assert raised.hold_id == decided.hold_id == hold.id
    assert gate.watch(decided.cursor, wait=0.02) == []
