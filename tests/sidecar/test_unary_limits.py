"""Budgets, spending and the freeze, as a client in another language uses them."""
# ruff: noqa: F811  (the fixture `stubs` is imported)

import grpc
import pytest

from sidecar.stubs import call, stubs  # noqa: F401

POLICY = """
default = "allow"
limit = [{ name = "money", tool = "refund", per = "run", sum = "amount", max = 10 }]
"""


def refund(agent, run, attempt, key, amount):
    asked = {"key": key, "tool": "refund", "args_json": f'{{"amount": {amount}}}'}
    return agent("Submit", run=run, attempt=attempt, call=asked)


def test_a_child_spends_only_the_budget_that_it_is_handed(stubs):
    agent = stubs("agent")
    stubs("admin")("SetPolicy", policy_toml=POLICY)
    attempt, _ = (agent("OpenAttempt", run=run, parent="p").id for run in "cd")
    agent("GrantBudget", run="c", budget={"money": "2.5"})
    assert refund(agent, "c", attempt, "a", 2.25).kind == "released"
    assert refund(agent, "c", attempt, "b", 0.5).reason == "over_limit"
    [money] = agent("Spending", run="c").limits
    assert (money.name, money.spent, money.bound) == ("money", "2.25", "2.5")
    assert not agent("Spending").limits[0].HasField("spent")
    for amount, code in ("8", "FAILED_PRECONDITION"), ("lots", "INVALID_ARGUMENT"):
        with pytest.raises(grpc.RpcError) as refusal:
            agent("GrantBudget", run="d", budget={"money": amount})
        assert refusal.value.code().name == code


def test_nothing_is_released_during_a_freeze(stubs):
    agent, admin = stubs("agent"), stubs("admin")
    admin("SetPolicy", policy_toml=POLICY)
    asked = {"run": "r", "attempt": agent.attempt(), "call": call()}
    order = stubs("approver")("Freeze", reason="double refunds")
    assert order.by and (order.reason, agent("Frozen").freeze) == ("double refunds", order)
    assert agent("Submit", **asked).reason == "frozen"
    assert [admin("Unfreeze").changed for _ in range(2)] == [True, False]
    assert not agent("Frozen").HasField("freeze")
    assert agent("Submit", **asked).kind == "released"
