import asyncio

import pytest

from api.support import perform
from effectgate import Conflict, NotFound


def test_a_closed_run_replays_what_it_did_and_releases_nothing_new(gate, outside):
    with gate.run("child", parent="r"):
        perform(gate, outside, "child", "k")
    assert asyncio.run(gate.aio.close_run("r", by="dana")).closed
    assert gate.close_run("r").closed
    assert gate.lookup_run("child").closed
    assert perform(gate, outside, "child", "k").kind == "replayed"
    assert "was closed" in perform(gate, outside, "child", "new").message
    assert len(outside.seen) == 1
    assert [e.by for e in gate.timeline("r").events if e.action == "close"] == ["dana"]


@pytest.mark.parametrize("state", ["held", "running", "in doubt"])
def test_a_run_with_unfinished_work_stays_open(gate, state):
    with gate.run("child", parent="r"):
        verdict = gate.submit("child", "k", "refund" if state == "held" else "mail", {"amount": 1})
    if state == "in doubt":
        gate.fail(verdict.permit, TimeoutError())
    with pytest.raises(Conflict, match=f"is {state}"):
        gate.close_run("r")
    assert not gate.lookup_run("r").cancelled


def test_closing_a_mistyped_or_cancelled_run_changes_nothing(gate):
    with pytest.raises(NotFound):
        gate.close_run("r")
    gate.cancel("r")
    assert not gate.close_run("r").closed
