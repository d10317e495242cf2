"""The unary methods, as a client in another language uses them."""
# ruff: noqa: F811  (the fixture `stubs` is imported)

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import grpc
import pytest

from sidecar.stubs import call, status, stubs  # noqa: F401


@pytest.fixture
def agent(stubs):
    return stubs("agent")


@pytest.fixture
def approver(stubs):
    return stubs("approver")


def test_money_and_big_integers_stay_exact(agent):
    args = '{"amount":0.1000000000000000000001,"id":123456789012345678901234567890}'
    attempt = agent.attempt()
    permit = agent.submit(attempt, args=args).permit
    assert permit.args_json == args
    assert agent("Finish", permit=permit, result_json=args).changed
    assert not agent("Finish", permit=permit, result_json="0").changed
    replay = agent.submit(attempt, args=args)
    assert (replay.kind, replay.effect.result_json) == ("replayed", args)
    assert not replay.HasField("permit")


@pytest.mark.parametrize("args", ['{"a":1,"a":2}', "", "[]", "null", '{"a":NaN}', "[" * 5000])
def test_arguments_that_are_no_plain_object_admit_nothing(agent, args):
    with pytest.raises(grpc.RpcError, match="args_json") as raised:
        agent.submit(agent.attempt(), args=args)
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert status(agent, "Lookup", run="r", key="k") == "NOT_FOUND"


@pytest.mark.parametrize(
    ("method", "fields", "cause"),
    [
        ("Submit", {"run": "r", "call": call()}, "OpenAttempt"),
        ("Renew", {"attempt": f"a{1:016x}-{0:016x}"}, "OpenAttempt"),
        ("EndAttempt", {"attempt": f"a{1:016x}-{2**63:016x}"}, "OpenAttempt"),
        ("OpenAttempt", {}, "run must not be empty"),
        ("OpenAttempt", {"run": "r", "lease_seconds": float("nan")}, "lease_seconds"),
        ("OpenAttempt", {"run": "r", "lease_seconds": 0}, "lease_seconds"),
        ("Finish", {}, "permit is required"),
        ("Fail", {"permit": {"run": "r", "key": "k", "number": 1}}, "outcome must be"),
        ("Resolve", {"run": "r", "key": "k"}, "happened must be"),
        ("Approve", {"hold_id": "h", "args_json": ""}, "args_json"),
        ("Wait", {"hold_id": "h", "timeout_seconds": -1}, "timeout"),
        ("SetPolicy", {}, "is empty"),
        ("SetPolicy", {"policy_toml": 'default = "maybe"'}, "maybe"),
    ],
)
def test_a_bad_request_names_its_cause(stubs, method, fields, cause):
    with pytest.raises(grpc.RpcError, match=cause) as raised:
        stubs("admin")(method, **fields)
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_bytes_that_are_no_message_are_refused(agent):
    assert status(agent.send("Submit", b"\xff\xff\xff").result) == "INVALID_ARGUMENT"
    assert status(agent.send("LookupRun", b"\x0a\x01\xff").result) == "INVALID_ARGUMENT"
    assert agent.permit().number == 1


def test_an_error_about_long_names_keeps_its_status(agent):
    assert status(agent, "Lookup", run="😀" * 256, key="😀" * 256) == "NOT_FOUND"


def test_a_resend_gets_the_same_permit_and_nobody_else_does(stubs, agent):
    attempt, other = agent.attempt(), stubs("agent")
    first = agent.submit(attempt, request_id="one")
    assert first.kind == "released"
    assert agent.submit(attempt, request_id="one").permit == first.permit
    others = [
        agent.submit(attempt, request_id="two"),
        agent.submit(attempt),
        agent.submit(agent.attempt(), request_id="one"),
        other.submit(other.attempt(), request_id="one"),
    ]
    assert [verdict.kind for verdict in others] == ["running"] * 4
    assert not other.submit(attempt, request_id="one").HasField("permit")


def test_one_of_many_racing_submits_is_released(agent):
    attempt = agent.attempt()
    with ThreadPoolExecutor(8) as pool:
        kinds = list(pool.map(lambda _: agent.submit(attempt).kind, range(16)))
    assert sorted(kinds) == ["released"] + ["running"] * 15


def test_a_key_given_twice_in_a_batch_is_released_once_even_when_resent(agent):
    batch = {"run": "r", "attempt": agent.attempt(), "calls": [call(), call()], "request_id": "x"}
    first, again = (agent("SubmitMany", **batch).verdicts for _ in range(2))
    assert [verdict.kind for verdict in (*first, *again)] == ["released", "running"] * 2
    assert first[0].permit == again[0].permit


def test_a_group_runs_in_order(agent):
    attempt = agent.attempt()
    agent("SubmitGroup", run="r", attempt=attempt, calls=[call("a", "book"), call("b")])
    waiting = agent.submit(attempt, "b")
    assert (waiting.kind, waiting.reason, waiting.effect.key) == ("waiting", "order", "a")
    assert agent("Withdraw", run="r", key="a").changed
    assert agent.submit(attempt, "b").kind == "released"


@pytest.mark.parametrize(
    ("outcome", "kind"),
    [("failed", "replayed"), ("not_performed", "released"), ("in_doubt", "in_doubt")],
)
def test_the_outcome_of_a_failure_decides_the_next_verdict(agent, outcome, kind):
    attempt = agent.attempt()
    agent("Fail", permit=agent.submit(attempt).permit, error="no", outcome=outcome)
    assert agent.submit(attempt).kind == kind


def test_a_resolved_doubt_is_replayed(agent, approver):
    name = agent.doubt()
    assert [effect.key for effect in approver("Doubts").effects] == ["k"]
    approver("Resolve", **name, happened=True, result_json="7")
    assert agent.submit(agent.attempt()).effect.result_json == "7"


def test_a_lease_lapses_for_its_own_attempt_only(agent):
    dying, living = agent.attempt(), agent.attempt()
    agent.submit(dying, "a", args={"n": 1})
    agent.submit(living, "b", args={"n": 2})
    agent("Renew", attempt=dying, lease_seconds=0.01)
    while not agent("Doubts").effects:
        time.sleep(0.01)
    assert [effect.key for effect in agent("Doubts").effects] == ["a"]
    agent("Renew", attempt=dying)
    assert agent.submit(dying, "c").reason == "fenced"
    assert agent.submit(living, "c").kind == "released"


def test_an_attempt_is_fenced_with_its_outer_one(agent):
    outer = agent.attempt()
    inner = agent.attempt("child", parent="r", outer=outer)
    assert agent.submit(inner, "a", run="child").kind == "released"
    agent("EndAttempt", attempt=outer)
    assert agent.submit(inner, "b", "book", run="child").reason == "fenced"
    assert agent("LookupRun", run="child").parent == "r"


def test_a_waiting_submit_gets_the_edited_arguments(agent, approver):
    request = {"run": "r", "attempt": agent.attempt(), "call": call("k", "refund", {"cents": 900})}
    waiting = agent.start("Submit", **request, wait_seconds=20)
    hold = approver("LookupHold", hold_id=next(approver.start("Watch")).hold_id)
    assert datetime.fromisoformat(hold.created) < datetime.fromisoformat(hold.expires)
    approver("Approve", hold_id=hold.id, args_json='{"cents": 5}')
    permit = waiting.result().permit
    assert (permit.args_json, permit.edited) == ('{"cents":5}', True)


def test_a_second_and_different_decision_is_a_conflict(agent, approver):
    hold = agent.hold()
    assert agent("Wait", hold_id=hold, timeout_seconds=0.01).state == "pending"
    approver("Reject", hold_id=hold, reason="too much")
    assert status(approver, "Approve", hold_id=hold) == "FAILED_PRECONDITION"
    assert agent("Wait", hold_id=hold, timeout_seconds=20).note == "too much"


def test_a_twin_can_be_answered_with_the_first_result(agent, approver):
    assert approver("Reuse", hold_id=agent.twin()).twin_of.key == "k"
    assert agent.submit(agent.attempt(), "again").effect.result_json == '"sent"'


def test_logs_hold_no_argument_values(agent, caplog):
    caplog.set_level(logging.DEBUG)
    attempt = agent.attempt()
    agent.submit(attempt, args={"card": "s3cret"})
    assert status(agent.submit, attempt, args='{"s3cret":1,"s3cret":2}') == "INVALID_ARGUMENT"
    logged = str([vars(record) for record in caplog.records])
    assert "INVALID_ARGUMENT" in logged
    assert "s3cret" not in logged
