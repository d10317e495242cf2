"""The conformance suite in a sidecar, and the scratch namespaces that it runs in."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import grpc
import pytest
from click.testing import CliRunner

from api.support import eventually
from effectgate import Forbidden, Gate, InvalidValue, Misuse, Unreachable
from effectgate.cli import main
from effectgate.scratch import SidecarScratch
from effectgate.sidecar import scratch, wire
from effectgate.sidecar.access import ALLOWED
from effectgate.sidecar.schema import Envelope
from effectgate_conformance import suite

WEEK = 7 * 24 * 3600


@pytest.fixture
def folder(tmp_path, monkeypatch, socket_path):
    """Where a server in this process keeps its scratch namespaces."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def conformance(url, token):
    words = ["conformance", "--gate", url, "--json"]
    return CliRunner().invoke(main, words, env={"EFFECTGATE_TOKEN": token}, catch_exceptions=False)


def send(sidecar, token, header, payload):
    metadata = sidecar.metadata(token) + ([(scratch.HEADER, header)] if header else [])
    message = Envelope(payload=wire.pack(payload)).SerializeToString()
    stream = sidecar.channel().stream_stream(wire.METHOD)
    return list(stream(iter([message]), metadata=metadata, timeout=30))


def test_every_vector_and_scenario_passes_and_the_journal_is_untouched(spawn_sidecar):
    sidecar = spawn_sidecar()
    auditor = sidecar.gate("auditor")
    before = auditor.verify()
    result = conformance(sidecar.url, sidecar.token("admin"))
    results = json.loads(result.stdout)
    assert (result.exit_code, results["passed"]) == (0, True)
    assert results["implementations"] == ["the sidecar"]
    assert len(results["vectors"]) == len(list(suite.DATA.glob("vectors/*/*.jsonl")))
    assert len(results["scenarios"]) == len(list(suite.DATA.glob("scenarios/*/*.txt")))
    assert auditor.verify() == before


def test_scenarios_pass_through_the_sidecars_checks(start_sidecar, monkeypatch):
    """With decisions forbidden to every role, they have to fail."""
    sidecar = start_sidecar(listen="127.0.0.1:0")
    monkeypatch.setattr(suite, "_replay", lambda *_: None)
    monkeypatch.setitem(ALLOWED, wire.service.decide, ("decide", frozenset()))
    result = conformance(sidecar.url, sidecar.token("admin"))
    assert result.exit_code == 1
    assert "raised Forbidden" in result.stdout


@pytest.mark.parametrize("role", ["agent", "approver", "auditor"])
def test_only_an_admin_gets_a_scratch_namespace(sidecar, folder, role):
    with pytest.raises(Forbidden, match="takes: admin"):
        SidecarScratch(sidecar.url, token=sidecar.token(role))
    assert not list(folder.iterdir())


def test_its_clock_moves_no_other_namespace(sidecar):
    token = sidecar.token("admin", "dana")
    with (
        SidecarScratch(sidecar.url, token=token) as driven,
        SidecarScratch(sidecar.url, token=token) as other,
        Gate(sidecar.url, token=token) as real,
    ):
        gates = driven.open(), other.open(), real
        holds = [gate.submit("r", "k", "refund", {}).hold.id for gate in gates]
        driven.advance(WEEK)
        states = [gate.lookup_hold(hold).state for gate, hold in zip(gates, holds, strict=True)]
        assert states == ["expired", "pending", "pending"]
        assert gates[1].approve(holds[1], by="somebody else").by == "dana"


@pytest.mark.parametrize(
    ("header", "status"), [(None, "INVALID_ARGUMENT"), ("default", "PERMISSION_DENIED")]
)
def test_an_admin_cannot_send_a_clocks_order_to_a_real_namespace(sidecar, header, status):
    gate, token = sidecar.gate(), sidecar.token("admin")
    hold = gate.submit("r", "k", "refund", {}).hold
    order = scratch._Advance(WEEK * 1_000_000)
    assert len(send(sidecar, token, scratch.NEW, order)) == 1
    with pytest.raises(grpc.RpcError) as refusal:
        send(sidecar, token, header, order)
    assert refusal.value.code().name == status
    assert gate.lookup_hold(hold.id).state == "pending"


def test_another_admin_cannot_enter_it(sidecar):
    token = sidecar.token("admin")
    with SidecarScratch(sidecar.url, token=token) as driven:
        name = driven.open().namespace
        assert len(send(sidecar, token, name, [])) == 1
        with pytest.raises(grpc.RpcError, match="no such scratch"):
            send(sidecar, sidecar.token("admin"), name, [])


def test_revoking_the_token_ends_it(sidecar, folder):
    with SidecarScratch(sidecar.url, token=sidecar.token("admin", "dana")) as driven:
        gate = driven.open()
        sidecar.revoke("dana")
        for use in gate.pending, driven.describe:
            with pytest.raises(Forbidden):
                use()
        eventually(lambda: not list(folder.iterdir()))


def test_their_number_is_bounded_and_closing_makes_room(sidecar, folder):
    token = sidecar.token("admin")
    for _ in range(2):
        with ExitStack() as stack:
            for _ in range(scratch.MAX_SCRATCHES):
                stack.enter_context(SidecarScratch(sidecar.url, token=token))
            with pytest.raises(Unreachable, match="At most"):
                SidecarScratch(sidecar.url, token=token)
            assert len(list(folder.iterdir())) == scratch.MAX_SCRATCHES
        assert not list(folder.iterdir())


def test_it_is_deleted_when_its_client_is_killed(sidecar, folder):
    program = """
import sys
from effectgate.scratch import SidecarScratch
scratch = SidecarScratch(sys.argv[1], token=sys.argv[2])
print(scratch.open().submit("r", "k", "refund", {}).kind, flush=True)
input()
"""
    command = [sys.executable, "-c", program, sidecar.url, sidecar.token("admin")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"held\n"
        assert list(folder.glob("*/gate.db"))
        client.kill()
    eventually(lambda: not list(folder.iterdir()))


def test_a_bad_step_is_refused_and_the_next_is_answered(sidecar):
    with SidecarScratch(sidecar.url, token=sidecar.token("admin")) as driven:
        with pytest.raises(InvalidValue, match="launch"):
            driven.answer([[(0, {"op": "launch"})]])
        [[verdict]] = driven.answer([[(0, {"op": "cancel", "run": 0})]])
        assert verdict["code"] == "ok"
    with pytest.raises(Misuse, match="closed"):
        driven.describe()


def test_a_sidecar_that_is_not_there_does_not_pass_for_tested(socket_path):
    result = conformance(f"unix:{socket_path}", "egt_token")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Unreachable" in result.stderr
