"""Who may do what. The tables here are written out by hand, apart from the server's own."""
# ruff: noqa: F811  (the fixture `stubs` is imported)

from contextlib import closing

import pytest

from effectgate import Forbidden, Gate, GateError
from effectgate.core import commands as c
from effectgate.core.table import Answer, Gauge, Level, Mode, Outcome, Touch
from effectgate.engine.requests import Notice, Query, Scan, Submission
from effectgate.sidecar import schema, wire
from effectgate.sidecar.address import Address
from effectgate.sidecar.remote import Remote
from sidecar.stubs import POLICY, call, status, stubs  # noqa: F401

ROLES = AGENT, APPROVER, AUDITOR, ADMIN = "agent", "approver", "auditor", "admin"
ANYONE = {AGENT, APPROVER, AUDITOR}
OPEN_POLICY = 'default = "allow"'


def _known_run(agent):
    agent.permit()
    return {"run": "r"}


def _held_effect(agent):
    agent.hold()
    return {"run": "r", "key": "k"}


def _hold(agent):
    return {"hold_id": agent.hold()}


def _calls(agent):
    return {"run": "r", "attempt": agent.attempt(), "calls": [call()]}


def _transaction(agent):
    return agent.put("k", 1).transaction


INTENT = {"id": "i", "owner": "w", "base": "b", "operations": [{"path": "a.py"}]}


def _intent(agent):
    return agent("DeclareIntent", **INTENT).intent.id


# Who besides an admin may call each method, and a good request, which an agent prepares.
METHODS = {
    "OpenAttempt": ({AGENT}, lambda a: {"run": "r"}),
    "Renew": ({AGENT}, lambda a: {"attempt": a.attempt()}),
    "EndAttempt": ({AGENT}, lambda a: {"attempt": a.attempt()}),
    "Submit": ({AGENT}, lambda a: {"run": "r", "attempt": a.attempt(), "call": call()}),
    "SubmitMany": ({AGENT}, _calls),
    "SubmitGroup": ({AGENT}, _calls),
    "Finish": ({AGENT}, lambda a: {"permit": a.permit()}),
    "Fail": ({AGENT}, lambda a: {"permit": a.permit(), "outcome": "failed"}),
    "Pause": ({AGENT}, lambda a: {"permit": a.permit()}),
    "Approve": ({APPROVER}, _hold),
    "Reject": ({APPROVER}, _hold),
    "Reuse": ({APPROVER}, lambda a: {"hold_id": a.twin()}),
    "Resolve": ({APPROVER}, lambda a: {**a.doubt(), "happened": False}),
    "Withdraw": ({AGENT, APPROVER}, _held_effect),
    "Cancel": ({AGENT, APPROVER}, _known_run),
    "CloseRun": ({AGENT, APPROVER}, lambda a: a.attempt() and {"run": "r"}),
    "Lookup": (ANYONE, _held_effect),
    "LookupHold": (ANYONE, _hold),
    "LookupRun": (ANYONE, _known_run),
    "Pending": (ANYONE, lambda a: {"run": _held_effect(a)["run"]}),
    "Doubts": (ANYONE, lambda a: {"run": a.doubt()["run"]}),
    "Wait": (ANYONE, _hold),
    "Watch": (ANYONE, lambda a: a.hold() and {}),
    "Timeline": ({APPROVER, AUDITOR}, _known_run),
    "Verify": ({AUDITOR}, lambda a: {}),
    "SetPolicy": (set(), lambda a: {"policy_toml": OPEN_POLICY}),
    "GrantBudget": ({AGENT}, lambda a: a("OpenAttempt", run="c", parent="r") and {"run": "c"}),
    "Spending": (ANYONE, lambda a: {}),
    "Freeze": ({APPROVER}, lambda a: {}),
    "Unfreeze": (set(), lambda a: {}),
    "Frozen": (ANYONE, lambda a: {}),
    "Read": (ANYONE, lambda a: {"name": "k"}),
    "Commit": ({AGENT}, lambda a: {"request_id": "1", "writes": [{"key": "k", "delete": True}]}),
    "Lease": ({AGENT}, lambda a: {"holder": a.attempt(), "key": "k"}),
    "RestOn": ({AGENT}, lambda a: {"name": "row", "version": "1"}),
    "ReportVersion": ({AGENT}, lambda a: {"name": "row", "version": "1"}),
    "RegisterTools": ({AGENT}, lambda a: {"tools": [{"name": "mail", "schema_json": "{}"}]}),
    "RemoveTool": ({AGENT}, lambda a: {"name": "mail"}),
    "Retract": ({AGENT, APPROVER}, lambda a: {"transaction": _transaction(a)}),
    "Retractions": (ANYONE, lambda a: {}),
    "DeclareIntent": ({AGENT}, lambda a: INTENT),
    "CheckClaim": (
        {AGENT},
        lambda a: {"claim": {"id": _intent(a), "version": 1, "token": 1}, "renew": True},
    ),
    "ReleaseIntent": ({AGENT, APPROVER}, lambda a: {"id": _intent(a)}),
    "LookupIntent": (ANYONE, lambda a: {"id": _intent(a)}),
    "Intents": (ANYONE, lambda a: _intent(a) and {}),
}


def _submission(attempt=1):
    return Submission("r", "k", "mail", b"{}", attempt, 1, None, True, False, None, None, ())


def _report(agent):
    return Notice(c.Report("r", "k", agent.permit().number, Outcome.DONE), b"null")


def _ask(name, *args):
    function = wire.FUNCTIONS[name]
    return Scan(function, args) if function in wire.SCANS else Query(function, args)


_COMMIT = c.Commit(1, Level.L4, (), (("0k", True),))
_DECLARE = c.Declare("i", "w", "b", (c.Op("f/a.py", Mode.WRITE),), (), 10**8, b"{}", 0, None)
_SEED = c.Commit(1, Level.L4, (), (("3h\0config/k", True),))
# The same for each request of the Batch stream.
REQUESTS = {
    "Submission": ({AGENT}, lambda a: _submission()),
    "Report": ({AGENT}, _report),
    "Enter": ({AGENT}, lambda a: Notice(c.Enter("r", None))),
    "Begin": ({AGENT}, lambda a: Notice(c.Begin(1, 1, None, 10**8, None))),
    "Finish": ({AGENT}, lambda a: Notice(c.Finish(1, True))),
    "Renew": ({AGENT}, lambda a: Notice(c.Renew(1, 10**8))),
    "Withdraw": ({AGENT, APPROVER}, lambda a: Notice(c.Withdraw(**_held_effect(a)))),
    "first_outsider": ({AGENT}, lambda a: _ask("first_outsider", _submission(), [("r", "k")])),
    "egress": ({AGENT}, lambda a: _ask("egress", 0)),
    "obstacle": ({AGENT}, lambda a: _ask("obstacle", _submission())),
    "kind_of": ({AGENT}, lambda a: _ask("kind_of", "mail", b"{}", None)),
    "hand_back": ({AGENT}, lambda a: _ask("hand_back", "r", "k", 1, 1)),
    "cancel": ({AGENT, APPROVER}, lambda a: _ask("cancel", "r", None)),
    "decide": ({APPROVER}, lambda a: _ask("decide", a.hold(), Answer.APPROVE, "x", None, None)),
    "resolve": (
        {APPROVER},
        lambda a: _ask("resolve", *a.doubt().values(), Outcome.DID_NOT_HAPPEN, "x", b""),
    ),
    "grant": ({AGENT}, lambda a: a("OpenAttempt", run="c", parent="r") and _ask("grant", "c", {})),
    "spending": (ANYONE, lambda a: _ask("spending", None, None)),
    "freeze": ({APPROVER}, lambda a: _ask("freeze", None, None)),
    "unfreeze": (set(), lambda a: _ask("unfreeze", None)),
    "has_secrets": (ANYONE, lambda a: _ask("has_secrets")),
    "conceal": ({AGENT}, lambda a: _ask("conceal", "r", ["mail"], ["k"])),
    "frozen": (ANYONE, lambda a: _ask("frozen")),
    "configure": (set(), lambda a: _ask("configure", OPEN_POLICY, 1)),
    "namespace_of": (ANYONE, lambda a: _ask("namespace_of")),
    "has_policy": (ANYONE, lambda a: _ask("has_policy", POLICY)),
    "lookup": (ANYONE, lambda a: _ask("lookup", "r", "k")),
    "lookup_run": (ANYONE, lambda a: _ask("lookup_run", "r")),
    "lookup_hold": (ANYONE, lambda a: _ask("lookup_hold", a.hold())),
    "pending": (ANYONE, lambda a: _ask("pending", None)),
    "waiting": (ANYONE, lambda a: _ask("waiting", "r")),
    "doubts": (ANYONE, lambda a: _ask("doubts", None)),
    "hold_changes": (ANYONE, lambda a: _ask("hold_changes", 0)),
    "timeline": ({APPROVER, AUDITOR}, lambda a: _ask("timeline", _known_run(a)["run"])),
    "close_run": ({AGENT, APPROVER}, lambda a: a.attempt() and _ask("close_run", "r", None)),
    "stored_blobs": ({AUDITOR}, lambda a: _ask("stored_blobs", 0, 1)),
    "stored_rows": ({AUDITOR}, lambda a: _ask("stored_rows", 0)),
    "verify": ({AUDITOR}, lambda a: _ask("verify")),
    "read_cells": (ANYONE, lambda a: _ask("read_cells", "0k", False, None)),
    "commit": ({AGENT}, lambda a: _ask("commit", _COMMIT, [b"1"])),
    "lock": ({AGENT}, lambda a: _ask("lock", 1, "0k", False)),
    "declare": ({AGENT}, lambda a: _ask("declare", {"1mail": b"{}"}, False)),
    "retract": ({AGENT, APPROVER}, lambda a: _ask("retract", int(_transaction(a)[1:], 16), None)),
    "retractions": (ANYONE, lambda a: _ask("retractions")),
    "reclaim": (set(), lambda a: _transaction(a) and _ask("reclaim", 0)),
    "anomalies": ({AUDITOR}, lambda a: _ask("anomalies")),
    "replay": ({AUDITOR}, lambda a: _ask("replay", 'default = "deny"')),
    "called_tools": ({AUDITOR}, lambda a: _ask("called_tools")),
    "history": ({AUDITOR}, lambda a: _ask("history")),
    "declare_intent": ({AGENT}, lambda a: _ask("declare_intent", _DECLARE)),
    "check_claim": ({AGENT}, lambda a: _ask("check_claim", c.Claim(_intent(a), 1, 1), True)),
    "end_intent": (
        {AGENT, APPROVER},
        lambda a: _ask("end_intent", c.End(_intent(a), None, False), b""),
    ),
    "intent_status": (ANYONE, lambda a: _ask("intent_status", _intent(a))),
    "list_intents": (ANYONE, lambda a: _ask("list_intents", True)),
    "integrations": (ANYONE, lambda a: _ask("integrations")),
    "alter": (
        {AGENT, APPROVER},
        lambda a: _ask("alter", _SEED, [b'{"value":1}'], None, (), b"{}"),
    ),
    "changes_above": (ANYONE, lambda a: _ask("changes_above", 1, False)),
}
# Only the gate writes these. Sent as they are, they would skip the policy or a decision's checks.
RAW_COMMANDS = {
    "Submit": c.Submit("r", "k", "t", bytes(32), 1, 1, 0, 0, True, False, False, None, None, ()),
    "Decide": c.Decide("r", "k", 1, Answer.APPROVE, bytes(32), False, "x"),
    "Cancel": c.Cancel("r"),
    "Configure": c.Configure(1),
    "Tick": c.Tick(),
    "Commit": _COMMIT,
    "Lock": c.Lock(1, "0k", False),
    "Retract": c.Retract(1),
    "Reclaim": c.Reclaim(1),
    "Declare": _DECLARE,
    "Extend": c.Extend(c.Claim("i", 1, 1)),
    "End": c.End("i", None, False),
    "Apply": c.Apply(1, "r", "k", (("3h\0config/k", Touch.WRITE),)),
    "Undo": c.Undo(1),
    "Grant": c.Grant("r", c.Charge("b", Gauge.TOTAL, True)),
}


def _call(stub, method, request):
    return next(stub.start(method, **request)) if method == "Watch" else stub(method, **request)


def _batch(stubs, stub, request):
    with closing(Remote(Address(stubs.url, stub.token, None, None), 10.0)) as remote:
        return remote.scan(request) if isinstance(request, Scan) else remote.execute([request])[0]


def test_the_tables_leave_nothing_out():
    assert {*METHODS, "Batch"} == set(schema.METHODS)
    commands = {command.__name__ for command in c.Command.__args__}
    assert {*REQUESTS, *RAW_COMMANDS} == {"Submission", *commands, *wire.FUNCTIONS}


@pytest.mark.parametrize("method", METHODS)
def test_each_role_against_each_method(stubs, method):
    allowed, prepare = METHODS[method]
    for role in ROLES:
        caller, auditor = stubs(role, namespace=role), stubs(AUDITOR, namespace=role)
        request = prepare(caller if role in (AGENT, ADMIN) else stubs(AGENT, namespace=role))
        before = auditor("Verify")
        if role in {*allowed, ADMIN}:
            assert status(_call, caller, method, request) == "OK", role
        else:
            assert status(_call, caller, method, request) == "PERMISSION_DENIED", role
            assert auditor("Verify") == before


@pytest.mark.parametrize("name", REQUESTS)
def test_each_role_against_each_request_of_a_batch(stubs, name):
    allowed, prepare = REQUESTS[name]
    for role in ROLES:
        caller, auditor = stubs(role, namespace=role), stubs(AUDITOR, namespace=role)
        request = prepare(caller if role in (AGENT, ADMIN) else stubs(AGENT, namespace=role))
        before = auditor("Verify")
        # `confine` relies on an admin's token being refused `egress`.
        if role in allowed or (role == ADMIN and name != "egress"):
            assert not isinstance(_batch(stubs, caller, request), Exception), role
        else:
            with pytest.raises(Forbidden, match=f"has the role {role}"):
                _batch(stubs, caller, request)
            assert auditor("Verify") == before


@pytest.mark.parametrize("role", ROLES)
def test_no_role_writes_a_raw_command(stubs, role):
    caller, auditor = stubs(role), stubs(AUDITOR)
    before = auditor("Verify")
    for command in RAW_COMMANDS.values():
        with pytest.raises(Forbidden):
            _batch(stubs, caller, Notice(command))
    assert auditor("Verify") == before


def test_no_method_answers_without_a_good_token(stubs):
    revoked = stubs(ADMIN)
    stubs.revoke(revoked)
    for stub in (revoked, stubs.presenting(None), stubs.presenting("egt_wrong")):
        statuses = {status(_call, stub, method, {}) for method in METHODS}
        assert statuses == {"UNAUTHENTICATED"}
        with pytest.raises(Forbidden):
            Gate(stubs.url, token=stub.token or "none")


@pytest.mark.parametrize("method", METHODS)
def test_an_admin_of_one_namespace_cannot_touch_another(stubs, method):
    owner, outsider = stubs(ADMIN, namespace="a"), stubs(ADMIN, namespace="b")
    request = METHODS[method][1](owner)
    before = owner("Verify")
    naming_it = stubs.presenting(outsider.token, namespace="a")
    assert status(_call, naming_it, method, request) == "PERMISSION_DENIED"
    if method != "Watch":  # it would wait, as the next test shows
        status(_call, outsider, method, request)
    assert owner("Verify") == before


def test_an_admin_of_one_namespace_cannot_see_another(stubs):
    owner, outsider = stubs(AGENT, namespace="a"), stubs(ADMIN, namespace="b")
    hold, _ = owner.hold(), owner.doubt("doubted")
    assert [*outsider("Pending").holds, *outsider("Doubts").effects] == []
    assert outsider("Verify").effects == 0
    assert status(outsider, "Lookup", run="r", key="k") == "NOT_FOUND"
    for method in "LookupRun", "Timeline":
        assert status(outsider, method, run="r") == "NOT_FOUND"
    for method in "LookupHold", "Wait", "Approve":
        assert status(outsider, method, hold_id=hold) == "NOT_FOUND"
    owner.put("k", "private")
    assert not outsider("Read", prefix=True).cells
    assert status(outsider, "LookupIntent", id=_intent(owner)) == "NOT_FOUND"
    assert not outsider("Intents", ended=True).intents
    watch = outsider.start("Watch")
    outsider.hold("its own")
    assert next(watch).run == "its own"
    with pytest.raises(Forbidden):
        Gate(stubs.url, token=outsider.token, namespace="a")
    with Gate(stubs.url, token=outsider.token) as gate:
        assert gate.lookup("r", "k") is None
        assert [each.run for each in gate.pending()] == ["its own"]


@pytest.mark.parametrize("name", REQUESTS)
def test_a_batch_in_one_namespace_does_not_touch_another(stubs, name):
    owner = stubs(ADMIN, namespace="a")
    outsider = stubs(AGENT if name == "egress" else ADMIN, namespace="b")
    request = REQUESTS[name][1](owner)
    before = owner("Verify")
    naming = "decide", "resolve", "lookup_hold", "timeline", "retract", "grant", "close_run"
    if name in (*naming, "end_intent", "intent_status"):
        with pytest.raises(LookupError):
            _batch(stubs, outsider, request)
    else:
        _batch(stubs, outsider, request)
    assert owner("Verify") == before


def test_an_agent_cannot_settle_another_tokens_permit(stubs):
    owner, other = stubs(AGENT), stubs(AGENT)
    permit = owner.permit()
    for method, more in ("Finish", {}), ("Pause", {}), ("Fail", {"outcome": "not_performed"}):
        assert status(other, method, permit=permit, **more) == "PERMISSION_DENIED"
    with pytest.raises(Forbidden):
        _batch(stubs, other, Notice(c.Report("r", "k", 1, Outcome.PAUSED)))
    assert owner("Lookup", run="r", key="k").state == "running"
    assert owner("Finish", permit=permit).changed


def test_an_agent_cannot_use_end_or_starve_another_tokens_attempt(stubs):
    owner, other = stubs(AGENT), stubs(AGENT)
    attempt = owner.attempt()
    assert other.submit(attempt).reason == "fenced"
    assert other.submit(other.attempt(outer=attempt)).reason == "fenced"
    other("EndAttempt", attempt=attempt)
    assert owner.submit(attempt).kind == "released"

    _batch(stubs, owner, Notice(c.Begin(7, 7, None, 10**8, None)))
    _batch(stubs, other, Notice(c.Renew(7, 0)))
    _batch(stubs, other, Notice(c.Finish(7, True)))
    request = _submission(attempt=7)
    request.run = "second"
    assert _batch(stubs, owner, request).kind == "released"
    _batch(stubs, other, _ask("hand_back", "second", "k", 7, request.ticket))
    assert owner("Lookup", run="second", key="k").state == "running"


@pytest.mark.parametrize("outcome", [Outcome.HAPPENED, Outcome.DID_NOT_HAPPEN, Outcome.LAPSED])
def test_an_agent_cannot_resolve_its_doubt_by_a_report(stubs, outcome):
    agent = stubs(AGENT)
    name = agent.doubt()
    with pytest.raises(Forbidden):
        _batch(stubs, agent, Notice(c.Report("r", "k", 1, outcome)))
    assert agent("Lookup", **name).state == "in_doubt"


@pytest.mark.parametrize("kind", ["read", "idempotent"])
def test_an_agent_cannot_claim_a_laxer_kind(stubs, kind):
    agent = stubs(AGENT)
    request = {"run": "r", "attempt": agent.attempt()}
    assert status(agent, "Submit", **request, call=call(kind=kind)) == "PERMISSION_DENIED"
    with Gate(stubs.url, token=agent.token) as gate, pytest.raises(Forbidden):
        gate.submit("r", "k", "mail", {}, kind=kind)
    assert status(agent, "Lookup", run="r", key="k") == "NOT_FOUND"
    assert agent("Submit", **request, call=call(tool="search", kind=kind)).permit.kind == "read"


def test_the_journal_names_the_token_that_decided(stubs):
    agent, approver = stubs(AGENT), stubs(APPROVER, name="support-desk")
    approver("Approve", hold_id=agent.hold("a"))
    with Gate(stubs.url, token=approver.token) as gate:
        gate.approve(agent.hold("b"), by="somebody else")
        gate.resolve(**agent.doubt("c"), happened=True, by="somebody else")
        agent.hold("d")
        gate.withdraw("d", "k", by="somebody else")
        gate.cancel("e", by="somebody else")
    for run in "abcde":
        events = approver("Timeline", run=run).events
        assert [event.by for event in events if event.by] == ["support-desk"], run


def test_a_revocation_reaches_an_open_batch_stream(stubs):
    agent = stubs(AGENT)
    with Gate(stubs.url, token=agent.token) as gate:
        assert gate.submit("r", "before", "mail", {}).kind == "released"
        stubs.revoke(agent)
        with pytest.raises(Forbidden):
            gate.submit("r", "after", "book", {})
    assert status(stubs(AUDITOR), "Lookup", run="r", key="after") == "NOT_FOUND"


def test_altering_a_harness_writes_no_other_cell(stubs):
    approver, auditor = stubs(APPROVER), stubs(AUDITOR)
    before = auditor("Verify")
    with pytest.raises(GateError):
        _batch(stubs, approver, _ask("alter", _COMMIT, [b"1"], None, (), b"{}"))
    assert auditor("Verify") == before
