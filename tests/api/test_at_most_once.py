import pytest

from api import workers
from api.support import LONG, Shop, eventually, exit_code, perform, processes
from effectgate import Blocked, Failed, Held, Misuse, NotPerformed


def test_later_attempt_gets_the_recorded_result(gate, open_gate, outside):
    for each in (gate, gate, open_gate()):
        with each.run("r"):
            assert Shop(each, outside).mail("ann") == "mail ann"
    assert outside.seen == ["mail ann"]


def test_later_attempt_gets_the_recorded_error(gate, outside):
    @gate.effect
    def pay():
        outside.do("pay")
        raise ValueError("card declined")

    with pytest.raises(ValueError, match="declined"), gate.run("r"):
        pay()
    with pytest.raises(Failed) as failed, gate.run("r"):
        pay()
    assert failed.value.effect.error == "ValueError: card declined"
    assert outside.seen == ["pay"]


@pytest.mark.parametrize(("kind", "error"), [("once", NotPerformed), ("idempotent", ValueError)])
def test_second_permit_follows_a_failure_that_is_safe_to_repeat(gate, outside, kind, error):
    @gate.effect(kind=kind)
    def pay():
        outside.do("try")
        if len(outside.seen) == 1:
            raise error
        return "paid"

    with pytest.raises(error), gate.run("r"):
        pay()
    for _ in range(2):
        with gate.run("r"):
            assert pay() == "paid"
    assert outside.seen == ["try", "try"]


def test_inner_not_performed_does_not_free_the_enclosing_effect(gate, outside):
    @gate.effect
    def inner():
        raise NotPerformed

    @gate.effect
    def outer():
        outside.do("outer")
        inner()

    for error in (NotPerformed, Failed):
        with pytest.raises(error), gate.run("r"):
            outer()
    assert outside.seen == ["outer"]


def test_body_paused_by_an_inner_hold_resumes_without_repeats(gate, shop, outside):
    @gate.effect
    def settle():
        return [shop.mail("ann"), shop.refund("o-1")]

    with pytest.raises(Held) as held, gate.run("r"):
        settle()
    gate.approve(held.value.hold.id, by="dana")
    with gate.run("r"):
        assert settle() == ["mail ann", "refund o-1 900"]
    assert outside.seen == ["mail ann", "refund o-1 900"]


def test_body_that_returns_a_coroutine_is_not_run_again(gate, outside):
    async def confirm():
        outside.do("confirm")

    @gate.effect
    def pay():
        outside.do("pay")
        return confirm()

    with pytest.raises(Misuse, match="coroutine"), gate.run("r"):
        pay()
    with pytest.raises(Failed, match="coroutine"), gate.run("r"):
        pay()
    assert outside.seen == ["pay"]


def test_reads_always_run_afresh(gate, shop, outside):
    for _ in range(2):
        with gate.run("r"):
            shop.get_order("o-1")
            shop.get_order("o-1")
    assert outside.seen == ["read o-1"] * 4


def test_permit_is_settled_once(gate):
    permit = gate.submit("r", "k", "mail", {}).permit
    assert gate.submit("r", "k", "mail", {}).kind == "running"
    assert gate.finish(permit, "first")
    assert not gate.finish(permit, "second")
    assert not gate.fail(permit, NotPerformed())
    assert not gate.pause(permit)
    assert gate.submit("r", "k", "mail", {}).result == "first"


def test_paused_permit_keeps_its_approval_and_cannot_settle_the_next(gate):
    call = "r", "k", "refund", {"amount": 1}
    gate.approve(gate.submit(*call).hold.id, by="dana")
    first = gate.submit(*call).permit
    assert gate.pause(first)
    second = gate.submit(*call).permit
    assert (first.number, second.number) == (1, 2)
    assert not gate.fail(first, NotPerformed())
    assert gate.submit(*call).kind == "running"


def test_key_given_twice_in_one_batch_gets_one_permit(gate):
    verdicts = gate.submit_many("r", [(str(n % 300), "mail", {"n": n % 300}) for n in range(600)])
    assert [verdict.kind for verdict in verdicts] == ["released"] * 300 + ["running"] * 300


def test_verdict_has_no_truth_value(gate, outside):
    with pytest.raises(Misuse, match="released"):
        bool(perform(gate, outside, "r", "k"))


def test_second_worker_waits_for_the_first_and_gets_its_result(
    gate, open_gate, opener, shop, outside, spawn, threads
):
    go_on = processes.Event()
    first = spawn(workers.mail_slowly, opener, outside, go_on)
    eventually(lambda: outside.seen)

    def second_worker(gate):
        with gate.run("r"):
            return Shop(gate, outside).mail("ann")

    second = threads.submit(second_worker, gate)
    eventually(lambda: any(event.answer == "running" for event in gate.timeline("r").events))
    with pytest.raises(Blocked, match="another caller"):
        second_worker(open_gate(patience=0.01))
    go_on.set()
    assert second.result(LONG) == "sent by the first worker"
    assert exit_code(first) == 0
    assert outside.seen == ["mail ann"]


@pytest.mark.parametrize("business", [False, True], ids=["run keys", "business keys"])
def test_eight_processes_create_the_gate_and_race_on_a_thousand_keys(
    open_gate, opener, outside, spawn, business
):
    start = processes.Barrier(8)
    racers = [spawn(workers.race, opener, outside, start, n, 1000, business) for n in range(8)]
    assert [exit_code(racer) for racer in racers] == [0] * 8
    expected = [f"charge {key} 5" if business else f"mail {key}" for key in range(1000)]
    assert sorted(outside.seen) == sorted(expected)
    assert open_gate().verify().effects == 1000
