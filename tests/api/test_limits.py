"""never_overspent, grant_is_reserved and after_needs_success, as a user meets them."""

import asyncio
import re
import threading
from decimal import Decimal

import pytest

from api.limits_workers import released, sixteen_callers
from api.support import ALLOW, LONG, exit_code, perform
from effectgate import Blocked, Conflict, InvalidValue, NotPerformed, PolicyError, Refused
from effectgate.scratch import Scratch


def limit(*lines, per="run", tool="*", top=ALLOW):
    return "\n".join([top, "[[limit]]", f'tool = "{tool}"', f'per = "{per}"', *lines])


NINE_CALLS = limit('name = "calls"', "calls = 9")
MONEY = limit('name = "money"', 'sum = "amount"', "max = 1000", tool="refund")
REQUIRE = ALLOW + '\n[[require]]\ntool = "deploy"\nafter = "test"\nsame = ["commit"]'


def test_eight_delegates_at_once_share_the_parents_nine_calls(open_gate, outside, threads):
    gate, start = open_gate(NINE_CALLS), threading.Barrier(8)

    def delegate(n):
        with gate.run(f"child-{n}", parent="parent"):
            start.wait(LONG)
            return released(gate, outside, f"child-{n}", 3)

    assert sum(threads.map(delegate, range(8))) == len(outside.seen) == 9
    assert released(gate, outside, "parent", 1) == 0
    assert released(gate, outside, "another", 1) == 1
    gate.verify()


def test_64_callers_in_4_processes_spend_exactly_1000(opener, open_gate, outside, spawn):
    gate = open_gate(limit("calls = 1000", per="gate"))
    workers = [spawn(sixteen_callers, opener, outside, n) for n in range(4)]
    assert [exit_code(worker) for worker in workers] == [0] * 4
    assert len(set(outside.seen)) == len(outside.seen) == gate.spending()[0].spent == 1000


def test_failed_and_doubtful_calls_count_and_replays_do_not(open_gate, outside):
    gate = open_gate(limit("calls = 3"))
    gate.fail(gate.submit("r", "failed", "a", {}).permit, ValueError("no"))
    gate.fail(gate.submit("r", "doubt", "b", {}).permit, TimeoutError())
    assert [perform(gate, outside, "r", "k").kind for _ in "123"] == ["released", *["replayed"] * 2]
    assert perform(gate, outside, "r", "more", "c").reason == "over_limit"
    assert outside.seen == ["k"]


def test_a_call_that_did_nothing_is_not_charged_twice(open_gate, outside):
    gate = open_gate(limit("calls = 1"))
    gate.fail(gate.submit("r", "k", "mail", {}).permit, NotPerformed())
    assert released(gate, outside, "r", 1) == 0
    assert perform(gate, outside, "r", "k").kind == "released"
    assert gate.spending("r")[0].spent == 1


def test_a_refusal_names_the_limit_what_is_spent_and_what_to_do(open_gate, outside):
    gate = open_gate(MONEY)
    refund = gate.effect(name="refund")(lambda amount: outside.do(str(amount)))
    with gate.run("r"):
        refund(999.9)
        with pytest.raises(Refused) as refusal:
            refund(0.2)
        refund(Decimal("0.10"))
    assert outside.seen == ["999.9", "0.10"]
    assert str(refusal.value) == (
        'refund(amount=0.2) was not run: it is over limit "money" (refund: 1000 of amount per run):'
        " 999.9 of 1000 is spent. Stay within the 0.1 left, or ask a person to raise the limit."
    )


def test_an_amount_that_cannot_be_charged_is_denied(open_gate, outside):
    gate = open_gate(MONEY)
    for n, args in enumerate([{}, *({"amount": bad} for bad in (-1, "5", True, None, [5]))]):
        verdict = perform(gate, outside, "r", f"k{n}", "refund", args)
        assert verdict.reason == "denied"
        assert "needs amount to be a number of 0 or more" in verdict.message
    assert perform(gate, outside, "r", "big", "refund", {"amount": 10**40}).reason == "over_limit"
    assert outside.seen == []


def test_each_customer_has_one_budget_however_it_is_spelled(open_gate, outside):
    gate = open_gate(limit("calls = 1", per="args.customer"))
    for n, customer in enumerate([9, 9.0, "9", 10, None, [11]]):
        perform(gate, outside, f"r{n}", f"k{n}", args={"customer": customer})
    assert outside.seen == ["k0", "k3"]
    spent = [gate.spending(args=args)[0].spent for args in ({"customer": 9}, {"customer": 8}, {})]
    assert spent == [1, 0, None]


def test_what_is_spent_survives_a_restart_and_an_edit_of_the_policy(open_gate, outside):
    with open_gate(limit("calls = 2")) as gate:
        assert released(gate, outside, "r", 3) == 2
    assert released(open_gate(), outside, "r", 3) == 0
    gate = open_gate(limit('name = "more"', "calls = 3", top=limit("calls = 50", per="gate")))
    assert released(gate, outside, "r", 5) == 1
    gate.verify()


def test_a_window_slides(outside):
    with Scratch() as scratch:
        gate = scratch.open(limit("calls = 2", 'window = "1h"', per="gate"), lease=10**5)
        assert released(gate, outside, "a", 1) == 1
        scratch.advance(1800)
        assert released(gate, outside, "b", 2) == 1
        scratch.advance(1799)
        assert "leave the window" in gate.submit("c", "k", "mail", {}).message
        scratch.advance(1)
        assert gate.spending()[0].spent == 1
        assert released(gate, outside, "c", 2) == 1


def test_an_approvers_edit_is_what_is_charged(open_gate, outside):
    gate = open_gate(MONEY.replace(ALLOW, ""))
    for key, amount in ("small", 600), ("large", 500):
        hold = gate.submit("r", key, "refund", {"amount": 1, "key": key}).hold
        with pytest.raises(Conflict, match="0 or more"):
            gate.approve(hold.id, by="dana", args={"amount": -1, "key": key})
        gate.approve(hold.id, by="dana", args={"amount": amount, "key": key})
        verdict = perform(gate, outside, "r", key, "refund", {"amount": 1, "key": key})
    assert "600 of 1000 is spent" in verdict.message
    assert outside.seen == ["small"]
    gate.verify()


def test_a_childs_budget_is_its_own_and_no_longer_its_parents(open_gate, outside):
    gate = open_gate(NINE_CALLS)
    with gate.run("parent"):
        with gate.run("child", budget={"calls": 4}):
            assert released(gate, outside, "child", 1) == 1
        assert released(gate, outside, "parent", 9) == 5
        with gate.run("child", budget={"calls": 4}):
            assert released(gate, outside, "child", 9) == 3
        with pytest.raises(Conflict, match="budget of 4"), gate.run("child", budget={"calls": 5}):
            pass
    assert [(each.spent, each.bound) for each in gate.spending("child")] == [(4, 4)]
    gate.verify()


def test_a_budget_is_handed_over_whole_or_not_at_all(open_gate):
    gate = open_gate(NINE_CALLS + MONEY.replace(ALLOW, ""))
    too_much = gate.run("child", parent="parent", budget={"calls": 4, "money": 1000.01})
    with pytest.raises(Refused, match="0 of 1000 is spent"), too_much:
        pass
    for bad in {"cals": 1}, {"calls": -1}, {"calls": 1.5}, {"calls": "1"}, {"money": float("nan")}:
        with pytest.raises(InvalidValue), gate.run("child", parent="parent", budget=bad):
            pass
    with pytest.raises(InvalidValue, match="no parent"), gate.run("root", budget={"calls": 1}):
        pass
    assert [each.spent for each in gate.spending("parent")] == [0, 0]


def test_a_call_waits_for_room_and_not_for_ever(open_gate, outside, threads):
    gate = open_gate(limit("concurrent = 2", per="gate"), patience=0.05)
    gate.fail(gate.submit("a", "doubt", "mail", {}).permit, TimeoutError())
    running = gate.submit("b", "running", "mail", {}).permit
    mail = gate.effect(name="mail")(lambda: outside.do("mail"))
    with gate.run("c"), pytest.raises(Blocked, match="2 calls at once") as blocked:
        mail()
    assert (blocked.value.effect.key, outside.seen) == ("running", [])
    waiter = threads.submit(perform, gate, outside, "d", "waiter", patience=LONG)
    gate.finish(running, None)
    assert (waiter.result(LONG).kind, outside.seen) == ("released", ["waiter"])
    gate.verify()


def test_room_that_comes_free_in_the_waiter_s_own_commit_is_taken(open_gate):
    gate = open_gate(limit("concurrent = 2", per="gate"))
    gate.fail(gate.submit("a", "doubt", "mail", {}).permit, TimeoutError())
    running = gate.submit("b", "running", "mail", {}).permit

    async def together():
        waiter = gate.aio.submit("c", "waiter", "mail", {}, patience=LONG)
        return await asyncio.gather(waiter, gate.aio.finish(running))

    assert asyncio.run(together())[0].kind == "released"


def test_a_freeze_stops_everything_and_keeps_approvals(open_gate, gate, outside):
    perform(gate, outside, "r", "done")
    gate.approve(gate.submit("r", "approved", "refund", {"amount": 5}).hold.id, by="dana")
    gate.freeze(by="dana", reason="incident")
    later = open_gate()
    calls = ("approved", "refund", {"amount": 5}), ("read", "get_order"), ("new", "notify")
    for call in calls:
        verdict = perform(later, outside, "r", *call)
        assert (verdict.reason, "'incident'" in verdict.message) == ("frozen", True)
    assert perform(later, outside, "r", "done").kind == "replayed"
    assert open_gate(ALLOW, namespace="other").submit("r", "k", "mail", {}).kind == "released"
    assert (later.frozen().by, outside.seen) == ("dana", ["done"])
    assert [gate.unfreeze(by="dana"), gate.unfreeze(), gate.frozen()] == [True, False, None]
    for call in calls:
        perform(later, outside, "r", *call)
    assert outside.seen == ["done", "approved", "read", "new"]
    gate.verify()
    assert not gate.anomalies().anomalies


def test_a_group_hears_of_a_freeze_at_once_and_keeps_its_order(gate, outside):
    gate.submit_group("r", [("first", "mail", {}), ("second", "mail", {"n": 2})])
    calls = ("second", "mail", {"n": 2}), ("first", "mail", {})
    gate.freeze()
    assert [perform(gate, outside, "r", *call).reason for call in calls] == ["frozen"] * 2
    gate.unfreeze()
    assert [perform(gate, outside, "r", *call).reason for call in calls] == ["order", None]


def test_only_a_commit_whose_tests_passed_in_the_run_is_deployed(open_gate, outside):
    gate = open_gate(REQUIRE)

    def deploy(commit, run="r"):
        return perform(gate, outside, run, f"deploy {commit}", "deploy", {"commit": commit})

    gate.fail(gate.submit("r", "bad", "test", {"commit": "bad"}).permit, ValueError("red"))
    testing = gate.submit("r", "good", "test", {"commit": "good"}).permit
    assert "only after test has succeeded with the same commit" in deploy("good").message
    gate.finish(testing, None)
    assert {deploy("bad").reason, deploy("other").reason, deploy("good", "x").reason} == {
        "too_early"
    }
    assert deploy(None).reason == "denied"
    deploy("good")
    assert outside.seen == ["deploy good"]
    gate.verify()


def test_an_edit_cannot_pass_one_commits_tests_off_as_anothers(open_gate):
    gate = open_gate(REQUIRE)
    gate.fail(gate.submit("r", "k", "test", {"commit": "a"}).permit, NotPerformed())
    gate = open_gate(REQUIRE.replace("allow", "ask"))
    hold = gate.submit("r", "k", "test", {"commit": "a"}).hold
    with pytest.raises(Conflict, match="released before"):
        gate.approve(hold.id, by="dana", args={"commit": "b"})


def test_editing_a_limits_tools_keeps_what_is_spent_or_is_refused(open_gate, outside):
    gate = open_gate(limit("calls = 3", per="gate", tool="mail"))
    assert released(gate, outside, "a", 2) == 2
    with pytest.raises(PolicyError, match=r'give it continues = \["mail"\]'):
        open_gate(limit("calls = 3", per="gate", tool="m*"))
    open_gate(limit("calls = 3", 'continues = ["mail"]', per="gate", tool="m*"))
    assert released(gate, outside, "b", 3) == 1
    assert gate.submit("b", "k", "memo", {}).reason == "over_limit"
    gate.verify()


def test_a_limit_starts_afresh_only_when_told_to_and_only_once(open_gate, outside):
    gate = open_gate(limit("calls = 2", 'window = "1d"'))
    assert released(gate, outside, "r", 3) == 2
    with pytest.raises(PolicyError, match="would start from zero") as refusal:
        open_gate(limit("calls = 2", 'window = "2d"'))
    assert gate.spending("r")[0].spent == 2
    replaces = re.search(r'replaces = "\w+"', str(refusal.value))[0]
    open_gate(limit("calls = 2", 'window = "2d"', replaces))
    assert gate.spending("r")[0].spent == 0
    with pytest.raises(PolicyError, match="would start from zero"):
        open_gate(limit("calls = 2", 'window = "3d"', replaces))


def test_two_limits_on_different_tools_cannot_share_what_is_spent(open_gate, outside):
    gate = open_gate(first := limit("calls = 2", tool="mail"))
    assert released(gate, outside, "r", 1) == 1
    with pytest.raises(PolicyError, match="would share"):
        open_gate(limit("calls = 2", 'continues = "mail"', tool="memo", top=first))
