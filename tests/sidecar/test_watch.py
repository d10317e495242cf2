"""The Watch stream, and the other calls that wait."""
# ruff: noqa: F811  (the fixture `stubs` is imported)

import time
from itertools import islice

from effectgate.engine.service import MAX_CHANGES
from sidecar.stubs import call, status, stubs  # noqa: F401


def _open_watch(stub, **request):
    watch = stub.start("Watch", **request)
    watch.initial_metadata()
    return watch


def test_a_watch_gives_the_past_and_then_the_news(stubs):
    agent, approver = stubs("agent"), stubs("approver")
    hold = agent.hold()
    watch = approver.start("Watch")
    raised = next(watch)
    approver("Reject", hold_id=hold)
    closed = next(watch)
    assert (raised.hold_id, raised.state, raised.cursor) == (hold, "pending", 1)
    assert (closed.hold_id, closed.state, closed.cursor) == (hold, "rejected", 2)


def test_a_watch_resumes_after_its_cursor_with_no_gap_or_repeat(stubs):
    agent, count = stubs("agent"), MAX_CHANGES + 20
    calls = [call(f"k{n}", "refund", {"n": n}) for n in range(count)]
    agent("SubmitGroup", run="r", attempt=agent.attempt(), calls=calls)
    first = agent.start("Watch")
    changes = list(islice(first, 10))
    first.cancel()
    changes += islice(agent.start("Watch", after=changes[-1].cursor), count - 10)
    assert [change.key for change in changes] == [each["key"] for each in calls]


def test_a_watch_tells_of_a_hold_that_expires_unattended(stubs):
    stubs("admin")("SetPolicy", policy_toml='default = "ask"\nexpires = "1s"')
    agent = stubs("agent")
    agent.hold()
    assert [change.state for change in islice(agent.start("Watch"), 2)] == ["pending", "expired"]


def test_a_revocation_ends_an_idle_watch(stubs):
    approver = stubs("approver")
    watch = _open_watch(approver)
    stubs.revoke(approver)
    assert status(next, watch) == "UNAUTHENTICATED"


def test_a_revoked_watcher_hears_of_no_later_hold(stubs):
    agent, approver = stubs("agent"), stubs("approver")
    attempt, watch = agent.attempt(), _open_watch(approver)
    stubs.revoke(approver)
    agent.submit(attempt, tool="refund")
    assert status(next, watch) == "UNAUTHENTICATED"


def test_a_waiting_submit_is_not_released_to_a_revoked_token(stubs):
    agent, approver = stubs("agent"), stubs("approver")
    request = {"run": "r", "attempt": agent.attempt(), "call": call(tool="refund")}
    waiting = agent.start("Submit", **request, wait_seconds=20)
    hold = next(approver.start("Watch")).hold_id
    stubs.revoke(agent)
    approver("Approve", hold_id=hold)
    assert status(waiting.result) == "UNAUTHENTICATED"
    assert approver("Lookup", run="r", key="k").state == "approved"


def test_a_cancelled_watch_is_no_longer_served(stubs):
    watch = _open_watch(stubs("auditor"))
    assert stubs.open_streams() == 1
    watch.cancel()
    while stubs.open_streams():
        time.sleep(0.01)


def test_a_shutdown_ends_a_watch(stubs):
    watch = _open_watch(stubs("auditor"))
    stubs.stop()
    assert status(next, watch) == "UNAVAILABLE"


def test_a_shutdown_ends_a_waiting_submit(stubs):
    agent = stubs("agent")
    request = {"run": "r", "attempt": agent.attempt(), "call": call(tool="refund")}
    waiting = agent.start("Submit", **request, wait_seconds=25)
    assert next(agent.start("Watch")).state == "pending"
    stubs.stop()
    assert status(waiting.result) == "UNAVAILABLE"
    assert "stopping" in waiting.details()
