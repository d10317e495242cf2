import pytest

from api.support import perform
from effectgate import Held, Refused

REFUND = ("a", "refund", {"amount": 1})
MAIL = ("b", "mail", {})


def test_rejected_call_never_runs_and_tells_why(gate, shop, outside):
    with pytest.raises(Held) as held, gate.run("r"):
        shop.refund("o-1")
    gate.reject(held.value.hold.id, by="dana", reason="not our order")
    for _ in range(2):
        with pytest.raises(Refused, match=r"dana.*not our order") as refused, gate.run("r"):
            shop.refund("o-1")
        assert refused.value.reason == "rejected"
    assert outside.seen == []


@pytest.mark.parametrize("calls", [[REFUND, MAIL], [MAIL, REFUND]], ids=["after", "before"])
@pytest.mark.parametrize("ending", ["rejected", "withdrawn"])
def test_sibling_does_not_run_after_the_hold_falls(gate, outside, calls, ending):
    gate.submit_group("r", calls)
    if ending == "rejected":
        gate.reject(gate.pending()[0].id, by="dana")
    else:
        assert gate.withdraw("r", "a")
    reasons = {call[0]: perform(gate, outside, "r", *call).reason for call in calls}
    assert reasons == {"a": ending, "b": "group"}
    assert outside.seen == []


def test_call_stopped_by_the_barrier_falls_with_the_hold(gate, shop, outside):
    with gate.run("r"):
        for tool in (shop.refund, shop.mail):
            with pytest.raises(Held) as held:
                tool("x")
    gate.reject(held.value.hold.id, by="dana")
    with pytest.raises(Refused) as refused, gate.run("r"):
        shop.mail("x")
    assert refused.value.reason == "group"
    assert outside.seen == []


def test_sibling_that_a_person_approved_still_runs(gate, outside):
    other = ("c", "refund", {"amount": 2})
    first, _, last = gate.submit_group("r", [REFUND, MAIL, other])
    gate.reject(first.hold.id, by="dana")
    gate.approve(last.hold.id, by="dana")
    for call in (REFUND, MAIL, other):
        perform(gate, outside, "r", *call)
    assert outside.seen == ["c"]


def test_late_member_of_a_fallen_group_is_refused_and_a_later_group_is_not(gate, outside):
    [verdict] = gate.submit_group("r", [REFUND], group="turn-1")
    gate.reject(verdict.hold.id, by="dana")
    assert perform(gate, outside, "r", "late", group="turn-1").reason == "group"
    perform(gate, outside, "r", "next", group="turn-2")
    assert outside.seen == ["next"]


def test_withdraw_leaves_a_released_effect_alone(gate):
    permit = gate.submit("r", *MAIL).permit
    assert not gate.withdraw("r", "b")
    assert not gate.withdraw("r", "unknown")
    assert gate.finish(permit, "sent")
