import pytest

from api.support import LONG, perform
from effectgate import Blocked, Call


def mails(keys):
    return [(key, "mail", {"to": key}) for key in keys]


def test_executors_that_start_in_reverse_run_in_the_listed_order(gate, outside, threads):
    calls = mails("abcdef")
    assert [verdict.permit for verdict in gate.submit_group("r", calls)] == [None] * 6
    executors = [threads.submit(perform, gate, outside, "r", *c, wait=LONG) for c in calls[::-1]]
    assert {executor.result(LONG).kind for executor in executors} == {"released"}
    assert outside.seen == list("abcdef")


def test_blocked_submit_names_its_blocker_and_its_wait_ends(gate):
    first, second = mails("ab")
    gate.submit_group("r", [first, second])
    permit = gate.submit("r", *first).permit
    verdict = gate.submit("r", *second, wait=0.02)
    assert (verdict.kind, verdict.reason, verdict.blocker.key) == ("waiting", "order", "a")
    gate.fail(permit, "bounced")
    assert gate.submit("r", *second).kind == "released"


def test_withdrawn_member_lets_the_next_one_go(gate, outside):
    first, second = mails("ab")
    gate.submit_group("r", [first, second])
    gate.withdraw("r", "a")
    for call in (second, first):
        perform(gate, outside, "r", *call)
    assert outside.seen == ["b"]


def test_member_in_doubt_holds_back_the_next_until_resolved(gate, outside):
    first, second = mails("ab")
    gate.submit_group("r", [first, second])
    gate.fail(gate.submit("r", *first).permit, TimeoutError())
    assert perform(gate, outside, "r", *second).blocker.state == "in_doubt"
    gate.resolve("r", "a", happened=True, by="dana")
    perform(gate, outside, "r", *second)
    assert outside.seen == ["b"]


def test_order_does_not_bind_reads_parallel_tools_or_other_groups(gate, outside):
    free = [("read", "get_order", {}), ("parallel", "notify", {})]
    gate.submit_group("r", [*mails("a"), *free])
    for call in free:
        perform(gate, outside, "r", *call)
    perform(gate, outside, "r", "elsewhere", group="another")
    assert outside.seen == ["read", "parallel", "elsewhere"]


def test_effect_inside_a_member_does_not_wait_for_that_member(gate, outside):
    gate.submit_group("r", mails("ab"), group="turn")
    assert gate.submit("r", *mails("a")[0]).kind == "released"
    perform(gate, outside, "r", "inner", group="turn", parent="a")
    assert outside.seen == ["inner"]


def test_order_of_approvals_does_not_change_the_order_of_effects(gate, outside):
    calls = [(key, "refund", {"amount": n}) for n, key in enumerate("abc")]
    for verdict in gate.submit_group("r", calls)[::-1]:
        gate.approve(verdict.hold.id, by="dana")
    for call in calls[::-1] * 3:
        perform(gate, outside, "r", *call)
    assert outside.seen == list("abc")


@pytest.mark.parametrize("other_run", ["r", "another"])
def test_group_is_not_admitted_behind_a_call_that_is_under_way_outside_it(gate, other_run):
    charge, ship = Call("charge:o-1", "charge", {}, business=True), Call("ship", "ship", {})
    permit = gate.submit(other_run, *charge[:3], business=True).permit
    for settle in (lambda: gate.fail(permit, TimeoutError()), lambda: gate.finish(permit)):
        with pytest.raises(Blocked, match="not admitted"):
            gate.submit_group("r", [charge, ship])
        assert gate.lookup("r", "ship") is None
        settle()
    assert [each.kind for each in gate.submit_group("r", [charge, ship])] == ["replayed", "waiting"]
