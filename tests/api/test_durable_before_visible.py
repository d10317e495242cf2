"""A process is killed the moment it has its answer. tests/journal covers write errors."""

import signal

import pytest

from api import workers
from api.support import exit_code, perform

REFUND = ("r", "k", "refund", {"amount": 1})


@pytest.fixture
def answered_then_killed(gate, opener, spawn):
    def run(operation, *args, **options):
        worker = spawn(workers.die_after, opener, operation, args, options)
        assert exit_code(worker) == -signal.SIGKILL

    return run


def test_permit_is_not_given_again(answered_then_killed, open_gate, outside):
    answered_then_killed("submit", "r", "k", "mail", {})
    assert perform(open_gate(), outside, "r", "k").kind in ("running", "in_doubt")
    assert outside.seen == []


def test_hold_and_approval_survive(answered_then_killed, open_gate, outside):
    answered_then_killed("submit", *REFUND)
    [hold] = open_gate().pending()
    answered_then_killed("approve", hold.id, by="dana")
    perform(open_gate(), outside, *REFUND)
    assert outside.seen == ["k"]


def test_cancel_survives(answered_then_killed, open_gate, outside):
    answered_then_killed("cancel", "r")
    assert perform(open_gate(), outside, "r", "k").reason == "cancelled"
    assert outside.seen == []


def test_result_survives(gate, opener, shop, outside, spawn):
    assert exit_code(spawn(workers.mail_then_die, opener, outside)) == -signal.SIGKILL
    with gate.run("r"):
        assert shop.mail("ann") == "mail ann"
    assert outside.seen == ["mail ann"]


def test_body_starts_only_after_others_can_see_its_permit(gate, open_gate):
    other = open_gate()

    @gate.effect
    def look():
        return [effect.state for effect in other.timeline("r").effects]

    with gate.run("r"):
        assert look() == ["running"]
        assert other.timeline("r").effects[0].result == ["running"]
