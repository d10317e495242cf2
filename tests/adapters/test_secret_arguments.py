"""Adapters that read a held call back from the gate still give the tool its secrets."""

import pytest
from langchain_core.tools import tool

from adapters import test_pydantic_ai as pydantic_agents
from adapters.plain_loop import Loop, call
from effectgate import Gate, Policy
from langgraph_adapter import agents
from postgres.switch import stored

ARGS = {"user": "kim", "password": "hunter2"}
pytestmark = pytest.mark.parametrize("user", ["kim", "lee"], ids=["approved", "edited"])


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate.db", Policy.parse('[tools]\nlogin.secret = ["password"]')) as gate:
        yield gate
    assert b"hunter2" not in stored(tmp_path / "gate.db")


def approve(gate, user):
    [hold] = gate.pending()
    gate.approve(hold.id, by="dana", args=hold.args | {"user": user})


def test_the_kit(gate, user):
    loop = Loop(gate, gate)
    loop.play(call("login", **ARGS))
    approve(gate, user)
    loop.play(call("login", **ARGS))
    assert loop.done == [f"login hunter2 {user}"]


def test_langgraph(gate, user):
    done = []

    @tool
    def login(user: str, password: str) -> str:
        """Log in."""
        done.append((user, password))
        return f"welcome, {password}"

    agent = agents.gated_agent(gate, [login], [agents.call("login", **ARGS)])
    assert "hunter2" not in str(agents.requests(agent.invoke(agents.GO, agents.THREAD)))
    approve(gate, user)
    agent.invoke(None, agents.THREAD)
    assert done == [(user, "hunter2")]


def test_pydantic_ai(gate, user):
    done = []

    def login(user: str, password: str) -> str:
        done.append((user, password))
        return f"welcome, {password}"

    agent = pydantic_agents.Shop(gate).agent([("login", ARGS)], tools=[login])
    paused = pydantic_agents.start(agent)
    approve(gate, user)
    pydantic_agents.resume(agent, paused)
    assert done == [(user, "hunter2")]
