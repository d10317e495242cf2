from datetime import timedelta

import pytest

from api.support import ASK_REFUNDS, LONG, eventually, perform
from effectgate import Conflict

BRIEF = 'expires = "0.05s"' + ASK_REFUNDS
REFUND = ("a", "refund", {"amount": 1})
MAIL = ("b", "mail", {})


def test_hold_lasts_seven_days_by_default(gate):
    hold = gate.submit("r", *REFUND).hold
    assert hold.expires - hold.created == timedelta(days=7)


def test_expired_hold_takes_its_group_with_it_and_lifts_the_barrier(open_gate, outside):
    gate = open_gate(BRIEF)
    hold = gate.submit_group("r", [REFUND, MAIL])[0].hold
    assert gate.wait(hold.id, LONG).state == "expired"
    with pytest.raises(Conflict, match="expired"):
        gate.approve(hold.id, by="dana")
    reasons = [perform(gate, outside, "r", *call).reason for call in (REFUND, MAIL)]
    assert reasons == ["expired", "group"]
    perform(gate, outside, "r", "later")
    assert outside.seen == ["later"]


def test_unused_approval_expires(gate, open_gate, outside):
    hold = gate.submit("r", *REFUND).hold
    open_gate(BRIEF).approve(hold.id, by="dana")
    eventually(lambda: gate.lookup("r", "a").state == "refused")
    assert perform(gate, outside, "r", *REFUND).reason == "expired"
    assert outside.seen == []
