import json
import shlex
import tempfile

import pytest
from click.testing import CliRunner

from effectgate import Gate, Policy
from effectgate.cli import main
from effectgate.sidecar.server import Server

POLICY = Policy.parse('default = "ask"\n[[rule]]\ntool = "charge"\nthen = "allow"')


@pytest.fixture
def server(tmp_path):
    with (
        tempfile.TemporaryDirectory(prefix="eg") as folder,  # short enough for a socket
        Server(tmp_path / "gate.db", f"unix:{folder}/gate.sock", {"eu": POLICY}) as server,
    ):
        yield server


@pytest.fixture
def agent(server):
    with Gate(server.url, token=server.tokens.create("bot", "agent", "eu")) as gate:
        yield gate


def invoke(server, token, *words):
    env = {"EFFECTGATE_URL": server.url, "EFFECTGATE_TOKEN": token}
    return CliRunner().invoke(main, words, env=env, catch_exceptions=False)


@pytest.fixture
def dana(server):
    token = server.tokens.create("dana", "approver", "eu")

    def run(*words):
        result = invoke(server, token, *words)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    return run


def test_an_edit_is_approved_in_the_tokens_name_and_namespace(agent, dana):
    hold = agent.submit("r", "k", "refund", {"amount": 900}).hold
    assert "amount = 900" in dana("pending")
    assert "approved by dana" in dana("approve", hold.id, "--set", "amount=5", "--by", "the-boss")
    assert agent.submit("r", "k", "refund", {"amount": 900}).permit.args == {"amount": 5}
    assert "approved by dana" in dana("show", "r")


def test_reject_withdraw_and_cancel_reach_the_agent(agent, dana):
    holds = {run: agent.submit(run, "k", "refund", {}).hold for run in "abc"}
    assert "rejected by dana" in dana("reject", holds["a"].id, "--reason", "no", "--by", "x")
    dana("withdraw", "b", "k", "--by", "x")
    dana("cancel", "c", "--by", "x")
    reasons = [agent.lookup(run, "k").reason for run in "abc"]
    assert reasons == ["rejected", "withdrawn", "cancelled"]
    for run in "abc":
        events = json.loads(dana("show", run, "--json"))["events"]
        assert {event["by"] for event in events} - {None} == {"dana"}


def test_a_printed_command_resolves_the_doubt_and_shows_no_token(server, agent, tmp_path):
    agent.fail(agent.submit("r", "k", "charge", {}).permit, TimeoutError())
    token = server.tokens.create("sam", "approver", "eu")
    (tmp_path / "sam token").write_text(token + "\n")
    shown = invoke(server, "not this one", "doubts", "--token-file", f"{tmp_path}/sam token").stdout
    assert token not in shown
    assert invoke(server, None, *shlex.split(shown.splitlines()[-2])[1:]).exit_code == 0
    assert agent.lookup("r", "k").state == "done"


def test_an_auditor_verifies(server, agent):
    agent.submit("r", "k", "refund", {})
    result = invoke(server, server.tokens.create("a", "auditor", "eu"), "audit", "verify", "--json")
    assert json.loads(result.stdout)["effects"] == 1


def test_a_wrong_role_namespace_or_token_decides_nothing(server, agent, tmp_path):
    hold = agent.submit("r", "k", "refund", {}).hold
    (tmp_path / "empty").write_text("\n")
    approver = server.tokens.create("dana", "approver", "eu")
    for token, words, complaint in [
        (server.tokens.create("other-bot", "agent", "eu"), [], "cannot decide"),
        (approver, ["--namespace", "us"], "'eu' only"),
        ("wrong", [], "unknown or revoked"),
        (None, [], "EFFECTGATE_TOKEN"),
        (approver, ["--token-file", f"{tmp_path}/empty"], "one token"),
    ]:
        result = invoke(server, token, "approve", hold.id, *words)
        assert (result.exit_code, result.stdout) == (1, "")
        assert complaint in result.stderr
    assert agent.pending() == [hold]


def test_a_token_file_is_not_ignored_on_a_journal(desk):
    assert "for a sidecar" in desk.error("pending", "--token-file", "dana.token", status=2)
