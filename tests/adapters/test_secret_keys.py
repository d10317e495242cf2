"""No adapter stores a name that whoever knows a call's secret could work out for themselves."""

import asyncio
import re
import uuid

import pytest
from langchain_core.messages import AIMessage

from adapters.plain_loop import Loop, call
from adapters.test_claude import Claude, use
from api.conftest import served  # noqa: F401
from effectgate import Gate, Policy
from effectgate_adapters.kit.concealing import Concealer
from effectgate_adapters.langgraph.turns import latest_turn
from effectgate_adapters.mcp.places import Numbered

ASK = Policy.parse('default = "ask"')
MARKED = Policy.parse('default = "ask"\n[tools]\nunlock.secret = ["pin"]')


def kit(gate):
    with Loop(gate, gate).visit() as visit:
        turn = visit.turn([call("unlock", pin="1111"), call("mail", to="kim")])
        return turn.group, [hold.key for hold in turn.admit()]


def langgraph(gate):
    message = AIMessage("", id="m", tool_calls=[{"id": "1", "name": "unlock", "args": {"pin": 1}}])
    turn = latest_turn([message], Concealer(gate, "r"))
    gate.submit("r", turn.members[0].key, "unlock", {"pin": 1}, group=turn.group)
    return turn.group, turn.members[0].key


def claude(gate):
    asyncio.run(Claude(gate).call(use("1", "unlock", {"pin": "1111"})))
    return list(gate.memory.scan("claude/like/"))


def mcp(gate):
    place = Numbered(gate, "server", None, "unlock", {"pin": "1111"})
    asyncio.run(place.conceal())
    gate.submit(place.run, place.key, "unlock", {"pin": "1111"})
    return place.run, place.key


def hashes(names):
    return set(re.findall(r"[0-9a-f]{19,}", str(names)))


@pytest.fixture(params=["file", "sidecar"])
def gate(request, tmp_path):
    url, token = tmp_path / "gate.db", None
    if request.param == "sidecar":
        url, tokens = request.getfixturevalue("served")
        token = tokens.create("dana", "admin", uuid.uuid4().hex)
    with Gate(url, ASK, token=token) as gate:
        yield gate


each_adapter = pytest.mark.parametrize("propose", [kit, langgraph, claude, mcp])


@each_adapter
def test_the_same_call_in_a_gate_of_ones_own_gives_away_no_name(gate, tmp_path, propose):
    with Gate(tmp_path / "own.db", ASK) as own:
        guesses = hashes(propose(own))
    gate.set_policy(MARKED)
    names = propose(gate)
    assert guesses and hashes(names) and not hashes(names) & guesses
    assert propose(gate) == names


@each_adapter
def test_a_call_from_before_the_secret_was_marked_is_known_again(gate, propose):
    names, holds = propose(gate), gate.pending()
    gate.set_policy(MARKED)
    assert (propose(gate), gate.pending()) == (names, holds)
