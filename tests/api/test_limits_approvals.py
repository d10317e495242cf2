"""Who may approve, how many have to, and for how long."""

import uuid

import pytest

from api.support import perform
from effectgate import Conflict, Forbidden, Gate, InvalidValue, JournalDamaged, Policy
from effectgate.core import commands as c
from effectgate.core.table import Level
from effectgate.engine import cells, controls, rows, service
from effectgate.policy.quorum import Quorum
from effectgate.scratch import Scratch

POLICY = """
[[rule]]
tool = "wire"
then = "ask"
approvers = ["ann", "bob", "cat"]
approvals = 2
[[rule]]
tool = "wire"
when.amount = { gt = 1000 }
then = "ask"
approvers = ["cfo"]
expires = "1h"
"""
SMALL, LARGE = {"amount": 5}, {"amount": 5000}


@pytest.fixture(params=["embedded", "sidecar"])
def gate_of(request, tmp_path):
    """Opens the gate afresh for a person, so that nothing rests on one process's memory."""
    namespace, gates, secrets = uuid.uuid4().hex, [], {}

    def open_for(name, role="approver", policy=None):
        if request.param == "embedded":
            gates.append(Gate(tmp_path / "gate.db", policy))
        else:
            url, tokens = request.getfixturevalue("served")
            secrets[name] = secrets.get(name) or tokens.create(name, role, namespace)
            gates.append(Gate(url, policy, token=secrets[name]))
        return gates[-1]

    admin = open_for("root", "admin", Policy.parse(POLICY))
    yield open_for
    admin.verify()
    for gate in gates:
        gate.close()


def approve(gate_of, hold, name, args=None):
    hold = gate_of(name).approve(hold.id, by=name, args=args)
    return hold.state, hold.approved_by, hold.approvals_needed


def test_it_takes_two_distinct_people_of_those_named(gate_of, outside):
    agent = gate_of("agent", "agent")
    hold = agent.submit("r", "k", "wire", SMALL).hold
    for decide in gate_of("eve").approve, gate_of("eve").reject:
        with pytest.raises(Forbidden, match=r'takes 2 of \["ann"'):
            decide(hold.id, by="eve")
    for _ in range(2):
        assert approve(gate_of, hold, "ann") == ("pending", ["ann"], 2)
    assert perform(agent, outside, "r", "k", "wire", SMALL).hold.approved_by == ["ann"]
    assert outside.seen == []
    assert approve(gate_of, hold, "bob") == ("approved", ["ann", "bob"], 2)
    perform(agent, outside, "r", "k", "wire", SMALL)
    assert outside.seen == ["k"]


def test_one_person_rejects_what_another_approved(gate_of):
    agent = gate_of("agent", "agent")
    hold = agent.submit("r", "k", "wire", SMALL).hold
    approve(gate_of, hold, "ann")
    gate_of("bob").reject(hold.id, by="bob")
    with pytest.raises(Conflict):
        approve(gate_of, hold, "cat")
    assert agent.submit("r", "k", "wire", SMALL).reason == "rejected"


def test_an_edit_starts_the_count_again_and_meets_the_rules_of_both_versions(gate_of):
    agent = gate_of("agent", "agent")
    hold = agent.submit("r", "k", "wire", SMALL).hold
    approve(gate_of, hold, "ann")
    with pytest.raises(Forbidden):
        approve(gate_of, hold, "cfo", LARGE)
    assert approve(gate_of, hold, "bob", LARGE) == ("pending", ["bob"], 3)
    with pytest.raises(Conflict, match="amount=5000"):
        approve(gate_of, hold, "ann")
    assert approve(gate_of, hold, "ann", LARGE) == ("pending", ["bob", "ann"], 3)
    assert approve(gate_of, hold, "cfo", LARGE)[0] == "approved"
    assert agent.submit("r", "k", "wire", SMALL).permit.args == LARGE


def test_using_an_earlier_result_takes_the_same_people(gate_of):
    agent = gate_of("agent", "agent")
    first = agent.open_attempt("r")
    hold = agent.submit("r", "k", "wire", SMALL, attempt=first).hold
    with pytest.raises(Conflict, match="no earlier call"):
        gate_of("ann").reuse(hold.id, by="ann")
    for name in "ann", "bob":
        approve(gate_of, hold, name)
    agent.finish(agent.submit("r", "k", "wire", SMALL, attempt=first).permit, "sent")
    agent.end_attempt(first, clean=False)
    twin = agent.submit("r", "again", "wire", SMALL).hold
    with pytest.raises(Forbidden):
        gate_of("eve").reuse(twin.id, by="eve")
    assert gate_of("ann").reuse(twin.id, by="ann").state == "pending"
    assert gate_of("bob").reuse(twin.id, by="bob").state == "reused"
    assert agent.submit("r", "again", "wire", SMALL).result == "sent"


def test_a_rules_expiry_covers_its_holds_and_their_unused_approvals():
    with Scratch() as scratch:
        gate = scratch.open(POLICY, lease=10**5)
        calls = {"held": LARGE, "approved": LARGE, "small": SMALL}
        holds = {run: gate.submit(run, "k", "wire", args).hold for run, args in calls.items()}
        for name in "ann", "bob", "cfo":
            gate.approve(holds["approved"].id, by=name)
        scratch.advance(3599)
        assert len(gate.pending()) == 2
        scratch.advance(1)
        reasons = [gate.submit(run, "k", "wire", args).reason for run, args in calls.items()]
        assert reasons == ["expired", "expired", "policy"]


def test_an_agents_token_cannot_write_or_retract_a_freeze_or_an_approval(served):
    url, tokens = served
    namespace = uuid.uuid4().hex
    with (
        Gate(url, token=tokens.create("agent", "agent", namespace)) as agent,
        Gate(url, token=tokens.create("ann", "approver", namespace)) as ann,
    ):
        ann.freeze()
        commit = c.Commit(1, Level.L0, (), ((controls.FROZEN, False),))
        for request in (
            service.query(cells.commit, commit, [b""]),
            service.query(cells.declare, {controls.ballot_key(0, 1): b"{}"}, False),
            service.query(cells.retract, -1, None),
        ):
            with pytest.raises(InvalidValue):
                agent._session.drive(step for step in [[request]])
        assert agent.frozen().by == "ann"


@pytest.mark.parametrize("fault", ["uncharged", "unfrozen", "too few people"])
def test_an_audit_finds_terms_that_were_not_kept(tmp_path, monkeypatch, fault):
    policy = Policy.parse(POLICY + '[[limit]]\ntool = "mail"\nper = "gate"\ncalls = 1')
    with Gate(tmp_path / "gate.db", policy) as gate:
        hold = gate.submit("r", "k", "wire", SMALL).hold
        with monkeypatch.context() as faulty:
            if fault == "uncharged":
                assess = Policy.assess
                faulty.setattr(Policy, "assess", lambda *call: (assess(*call)[0], (), 0))
            elif fault == "unfrozen":
                gate.freeze()
                faulty.setattr(rows, "is_frozen", lambda _: False)
            else:
                faulty.setattr(Quorum, "missing", lambda *_: 0)
            gate.approve(hold.id, by="ann")
            gate.submit("other", "k", "mail", {})
        with pytest.raises(JournalDamaged, match="its policy does not give"):
            gate.verify()


ANY_TWO = '[[rule]]\ntool = "wire"\nthen = "ask"\napprovals = 2\n'


def test_other_spellings_of_a_name_are_not_a_second_person(tmp_path):
    with Gate(tmp_path / "gate.db", Policy.parse(ANY_TWO)) as gate:
        hold = gate.submit("r", "k", "wire", SMALL).hold
        for name in "ann", "ann ", "Ann", "ann\u200b", "\uff41nn", "ann\ufe0f":
            hold = gate.approve(hold.id, by=name)
            assert (hold.state, hold.approved_by, hold.approvals_needed) == ("pending", ["ann"], 2)
        assert gate.submit("r", "k", "wire", SMALL).kind == "held"
        assert gate.approve(hold.id, by="bob").approved_by == ["ann", "bob"]
        assert gate.submit("r", "k", "wire", SMALL).kind == "released"
        gate.verify()


def test_an_audit_finds_a_quorum_of_one_person_spelled_twice(tmp_path, monkeypatch):
    with Gate(tmp_path / "gate.db", Policy.parse(ANY_TWO)) as gate:
        hold = gate.submit("r", "k", "wire", SMALL).hold
        with monkeypatch.context() as patch:
            patch.setattr("effectgate.policy.quorum.distinct", list)
            gate.approve(hold.id, by="ann")
            assert gate.approve(hold.id, by="Ann").state == "approved"
        with pytest.raises(JournalDamaged):
            gate.verify()
