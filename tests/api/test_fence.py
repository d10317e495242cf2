import threading

import pytest

from api.support import LONG, eventually, perform
from effectgate import Conflict, Held, Misuse, Refused


def test_cancel_is_final_for_every_attempt(gate, open_gate, shop, outside):
    with gate.run("r"):
        shop.mail("ann")
        open_gate().cancel("r", by="dana")
        with pytest.raises(Refused) as refused:
            shop.mail("bob")
    with pytest.raises(Refused), gate.run("r"):
        shop.get_order("o-1")
    assert refused.value.reason == "cancelled"
    assert outside.seen == ["mail ann"]


def test_cancel_that_comes_before_the_run_still_holds(gate, outside):
    gate.cancel("r")
    assert perform(gate, outside, "r", "k").reason == "cancelled"
    assert outside.seen == []


def test_finished_effect_of_a_cancelled_run_still_reports_its_result(gate, shop, outside):
    for _ in range(2):
        with gate.run("r"):
            assert shop.mail("ann") == "mail ann"
        gate.cancel("r")
    assert outside.seen == ["mail ann"]


def test_cancel_closes_holds_and_voids_approvals(gate, outside):
    approved, undecided = (gate.submit("r", key, "refund", {"amount": 1}).hold for key in "ab")
    gate.approve(approved.id, by="dana")
    gate.cancel("r")
    assert gate.pending() == []
    with pytest.raises(Conflict, match="cancelled"):
        gate.approve(undecided.id, by="dana")
    assert perform(gate, outside, "r", "a", "refund", {"amount": 1}).reason == "cancelled"
    assert outside.seen == []


def test_cancel_returns_what_is_running_and_its_late_result_is_recorded(gate):
    permit = gate.submit("r", "k", "mail", {}).permit
    gate.submit("other", "x", "mail", {})
    assert [effect.key for effect in gate.cancel("r")] == ["k"]
    assert gate.finish(permit, "late")
    assert gate.lookup("r", "k").result == "late"


def test_thread_that_outlives_its_attempt_is_refused(gate, shop, outside, threads):
    left = threading.Event()

    def straggler(run):
        with run.step("late"):
            assert left.wait(LONG)
            shop.mail("ann")

    with gate.run("r") as run:
        late = threads.submit(straggler, run)
    left.set()
    assert late.exception(LONG).reason == "fenced"
    assert outside.seen == []


def test_fenced_submit_changes_no_effect_and_the_run_stays_open(gate, outside):
    attempt = gate.open_attempt("r")
    gate.end_attempt(attempt)
    assert gate.submit("r", "k", "refund", {"amount": 1}, attempt=attempt).reason == "fenced"
    assert (gate.lookup("r", "k"), gate.pending()) == (None, [])
    perform(gate, outside, "r", "k", attempt=gate.open_attempt("r"))
    assert outside.seen == ["k"]


def test_timeout_ends_the_wait_and_leaves_the_hold_to_the_next_attempt(gate, shop, outside):
    with pytest.raises(Held) as held, gate.run("r"):
        shop.refund("o-1")
    with gate.run("r", timeout=0.05, wait=LONG):
        with pytest.raises(Refused) as refused:
            shop.refund("o-1")
        gate.approve(held.value.hold.id, by="dana")
        with pytest.raises(Refused):
            shop.refund("o-1")
    assert (refused.value.reason, outside.seen) == ("fenced", [])
    with gate.run("r"):
        shop.refund("o-1")
    assert outside.seen == ["refund o-1 900"]


def test_cancel_ends_a_wait_for_a_person(gate, shop, outside, threads):
    def agent():
        with gate.run("r", wait=LONG):
            shop.refund("o-1")

    waiting = threads.submit(agent)
    eventually(gate.pending)
    gate.cancel("r")
    assert waiting.exception(LONG).reason == "cancelled"
    assert outside.seen == []


def test_attempt_is_of_no_use_to_another_gate(gate, open_gate):
    with pytest.raises(Misuse, match="open_attempt"):
        open_gate().submit("r", "k", "mail", {}, attempt=gate.open_attempt("r"))


def test_closed_gate_releases_nothing(gate, shop, outside):
    with gate.run("r"):
        gate.close()
        with pytest.raises(Misuse, match="closed"):
            shop.mail("ann")
    assert outside.seen == []
