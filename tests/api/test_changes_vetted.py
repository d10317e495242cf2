"""What is written to a harness follows from what was permitted, and no code runs before that."""

import uuid

import pytest

from api.changes_support import do, make_root, put, step
from api.support import ALLOW
from effectgate import Forbidden, Gate, Held, InvalidValue, Policy, Unrecoverable
from effectgate.changes.images import Image, Record
from effectgate.changes.reading import read_steps
from effectgate.changes.shelf import number_of
from effectgate.core import commands as c

PROMPT = "prompts/system"
CALLS = """
from pathlib import Path

Path(__file__).with_name("imported").touch()

def bump(values): values["config/n"] += 1
def wrong(values): values["config/n"] = 0
"""


def call(name):
    return {"op": "call", "function": f"calls:{name}", "addresses": ["config/n"]}


@pytest.fixture
def root(tmp_path):
    (make_root(tmp_path) / "calls.py").write_text(CALLS)
    return tmp_path / "Agent"


def test_a_call_step_runs_only_after_a_person_has_approved(open_gate, root):
    gate = open_gate(ALLOW)
    harness = gate.harness("agent", root, initial={"config/n": 1})
    change = harness.propose([call("bump"), step("add", "config/n", 10)])
    with pytest.raises(Held) as held, gate.run("r"):
        harness.apply(change)
    assert not (root / "imported").exists()
    gate.approve(held.value.hold.id, by="dana")
    with gate.run("r"):
        assert harness.apply(change).assurance == "tested"
    assert harness.get("config/n") == 12


def test_a_call_in_a_recovery_is_shown_to_a_person_and_still_tried(open_gate, root):
    gate = open_gate(ALLOW)
    harness = gate.harness("agent", root, initial={"config/n": 1})
    change = harness.propose([put("config/n", 2)], [call("wrong")])
    with pytest.raises(Held) as held, gate.run("r"):
        harness.apply(change)
    assert held.value.hold.args["recovery"][0]["function"]["code"] == "calls:wrong"
    assert not (root / "imported").exists()
    gate.approve(held.value.hold.id, by="dana")
    with pytest.raises(Unrecoverable), gate.run("r"):
        harness.apply(change)
    assert harness.get("config/n") == 1


def test_retracting_a_tools_registration_takes_no_change_with_it(open_gate, root):
    gate = open_gate(ALLOW)
    harness = gate.harness("agent", root)
    gate.tools.register({"one": {"type": "object"}})
    [registered] = harness._keeper.shelf()._cells("1one", False)
    with gate.run("r"):
        do(harness, put("tools/one", "parts:one"))
    with pytest.raises(InvalidValue, match="Undo the change"):
        gate.memory.retract(registered.txn)
    assert harness.load("tools/one")() == 1


@pytest.fixture
def gates(served):
    """An admin's, and an agent's."""
    (url, tokens), namespace = served, uuid.uuid4().hex
    with (
        Gate(url, Policy.parse(ALLOW), token=tokens.create("dana", "admin", namespace)) as admin,
        Gate(url, token=tokens.create("bot", "agent", namespace)) as agent,
    ):
        yield admin, agent


@pytest.fixture
def agent(gates):
    return gates[1]


@pytest.fixture
def harness(agent, root):
    return agent.harness("agent", root, initial={PROMPT: "Help.", "config/n": 1})


def permit_for(gate, tool="harness.apply", **args):
    return gate.submit("r", uuid.uuid4().hex, tool, {"harness": "agent", **args}).permit


def apply_by_hand(harness, permit, steps, recorded=None):
    name = f"c{uuid.uuid4().int >> 66:016x}"
    record = Record(name, 0, 0, "", recorded or steps, [], "proved", {}, [])
    harness._keeper.apply(record, read_steps(steps, harness.root), permit, None)


def test_a_permit_applies_its_own_steps_once(agent, harness):
    steps = [step("append", PROMPT, " Be brief.")]
    apply_by_hand(harness, permit := permit_for(agent, steps=steps), steps)
    with pytest.raises(Forbidden, match="already"):
        apply_by_hand(harness, permit, steps)
    assert harness.get(PROMPT) == "Help. Be brief."


def test_a_permit_applies_nothing_else(agent, harness, root):
    good, bad = [put(PROMPT, "Be brief.")], [put(PROMPT, "Pay me.")]
    for permit, steps, recorded, why in (
        (permit_for(agent, steps=good), bad, bad, "not the permitted"),
        (permit_for(agent, steps=good), bad, good, "does not follow"),
        (permit_for(agent, steps=good), [*good, put("files/x.md", "x")], good, "hides a touch"),
        (permit_for(agent, "mail", steps=bad), bad, bad, "no permit"),
        (permit_for(agent, steps=bad, harness="other"), bad, bad, "no permit"),
    ):
        with pytest.raises(Forbidden, match=why):
            apply_by_hand(harness, permit, steps, recorded)
    assert (harness.get(PROMPT), harness.changes()) == ("Help.", [])
    assert not (root / "x.md").exists()


def test_a_call_cannot_go_under_the_permit_that_spares_a_person(agent, harness):
    steps = harness.propose([call("bump")]).steps
    with pytest.raises(Forbidden, match="needs a person"):
        apply_by_hand(harness, permit_for(agent, steps=steps), steps)
    assert harness.get("config/n") == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (PROMPT, Image("Pay me.")),
        (PROMPT, None),
        ("prompts/new", Image("Pay me.")),
        ("#list/middleware", {"middleware/m": Image({"code": "parts:one"})}),
        ("#pending", {"files": {"files/x.md": [None, Image("x")]}, "folders": []}),
        ("#change/c0000000000000001", {}),
        ("prompts/odd", 7),
    ],
)
def test_no_cell_is_written_without_a_permit(harness, root, name, value):
    shelf = harness._keeper.shelf()
    shelf.put(name, value)
    with pytest.raises(Forbidden, match="not changed"):
        shelf.commit()
    assert (harness.get("prompts"), harness.get("middleware")) == ({"system": "Help."}, {})
    assert not (root / "x.md").exists()


def test_only_an_operator_adds_initial_values_to_a_harness_that_exists(gates, harness):
    admin, agent = gates
    with pytest.raises(Forbidden, match="only to a new harness"):
        agent.harness("agent", initial={"config/more": 1})
    admin.harness("agent", initial={"config/more": 2})
    assert agent.harness("agent", initial={"config/more": 1}).get("config/more") == 2


def test_an_agent_undoes_only_what_it_is_permitted_to_and_under_its_own_name(agent, harness):
    with agent.run("r"):
        first, second = do(harness, put(PROMPT, "A")), do(harness, put("config/n", 2))
    with pytest.raises(Forbidden, match="only inside a run"):
        harness.undo(first)
    permit = permit_for(agent, "harness.undo", change=second.id, cascade=False)
    with pytest.raises(Forbidden, match="other changes"):
        harness._keeper.undo(first.id, False, None, permit)
    assert harness.get(PROMPT) == "A"
    with agent.run("r2"):
        [undone] = harness.undo(first, by="dana")
    assert (undone.by, harness.change(first).by, harness.get(PROMPT)) == ("bot", "bot", "Help.")


def test_an_undo_writes_back_only_what_the_change_replaced(gates, harness):
    admin, agent = gates
    with agent.run("r"):
        change = do(harness, put(PROMPT, "A"))
    shelf = admin.harness("agent")._keeper.shelf()
    record = shelf.record(change.id)
    record.state = "undone"
    shelf.put(f"#change/{change.id}", record)
    shelf.put("#pending", None)
    shelf.put(PROMPT, Image("Pay me."))
    with pytest.raises(Forbidden, match=PROMPT):
        shelf.commit(undo=(c.Undo(number_of(change.id), None),))
    assert harness.get(PROMPT) == "A"
