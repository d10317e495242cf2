import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

from effectgate import Conflict, Gate, InvalidValue, JournalDamaged, Policy, PolicyError
from effectgate.sidecar.observer import Observer
from effectgate.sidecar.schema import SERVICE
from effectgate.sidecar.server import Server
from journal.support import sql

SECRET = "4111-1111-1111-1111"


def charge(gate, key="k"):
    verdict = gate.submit("r", key, "charge", {"card": SECRET})
    if verdict.kind == "released":
        gate.finish(verdict.permit, SECRET)
    return verdict.kind


def test_health_and_reflection_need_no_token(sidecar):
    channel = sidecar.channel()
    for service in ("", SERVICE):
        reply = HealthStub(channel).Check(HealthCheckRequest(service=service))
        assert reply.status == HealthCheckResponse.SERVING
    reflection = ProtoReflectionDescriptorDatabase(channel)
    assert SERVICE in reflection.get_services()
    assert reflection.FindFileContainingSymbol(SERVICE).package == "effectgate.v1"


@pytest.mark.parametrize(("words", "mode"), [((), 0o600), (("--socket-mode", "660"), 0o660)])
def test_the_socket_is_its_owners_unless_told_otherwise(spawn_sidecar, socket_path, words, mode):
    spawn_sidecar(*words)
    assert socket_path.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("options", [{}, {"listen": "127.0.0.1:0"}], ids=["unix", "tcp"])
def test_a_second_server_takes_neither_the_address_nor_the_policy(start_sidecar, options):
    first = start_sidecar(**options)
    with pytest.raises(Conflict, match="in use"):
        start_sidecar('default = "deny"', listen=first.url.removeprefix("grpc://"))
    assert charge(first.gate()) == "released"


def test_a_sockets_path_is_taken_literally(start_sidecar, socket_path):
    odd = socket_path.with_name("a b%41?.sock")
    assert charge(start_sidecar(listen=f"unix:{odd}").gate(deadline=2)) == "released"
    assert odd.is_socket()


def test_a_file_in_the_sockets_place_is_left_alone(start_sidecar, socket_path):
    socket_path.write_text("mine")
    with pytest.raises(Conflict, match="not a socket"):
        start_sidecar()
    assert socket_path.read_text() == "mine"


@pytest.mark.parametrize("listen", ["gate.sock", "7411", ":7411", "127.0.0.1:99999", "unix:"])
def test_a_bad_address_creates_nothing(tmp_path, listen):
    with pytest.raises(InvalidValue, match="HOST:PORT"):
        Server(tmp_path / "gate.db", listen)
    assert list(tmp_path.iterdir()) == []


def test_a_bad_policy_stops_the_start(tmp_path, socket_path):
    with pytest.raises(PolicyError):
        Server(tmp_path / "gate.db", f"unix:{socket_path}", {"default": tmp_path / "none.toml"})
    assert not socket_path.exists()


def test_a_damaged_journal_stops_the_start_and_frees_the_address(start_sidecar, socket_path):
    first = start_sidecar()
    first.token()
    first.server.stop()
    sql(first.path, "update journal set time = time + 1")
    with pytest.raises(JournalDamaged):
        start_sidecar(namespaces=())
    assert not socket_path.exists()


def test_a_restart_after_a_kill_takes_the_old_socket_and_remembers(spawn_sidecar, socket_path):
    first = spawn_sidecar()
    assert first.expect("gate_created")["path"] == str(first.path)
    with first.gate() as gate:
        assert charge(gate) == "released"
    first.process.kill()
    first.process.wait()
    assert socket_path.is_socket()
    with spawn_sidecar().gate() as gate:
        assert charge(gate) == "replayed"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_although_streams_are_open(spawn_sidecar, socket_path, number):
    sidecar = spawn_sidecar()
    assert sidecar.gate("auditor").pending() == []
    health = HealthStub(sidecar.channel()).Watch(HealthCheckRequest())
    assert next(health).status == HealthCheckResponse.SERVING
    sidecar.process.send_signal(number)
    assert next(health).status == HealthCheckResponse.NOT_SERVING
    assert sidecar.expect("stopped")["cut_short"] is False
    assert sidecar.process.wait() == 0
    assert not socket_path.exists()


@pytest.mark.parametrize("way", ["batch", "unary"])
def test_a_call_in_hand_is_answered_before_the_stop(sidecar, monkeypatch, way):
    with sidecar.gate() as agent:
        hold = agent.submit("r", "k", "refund", {}).hold
    approver, token = sidecar.gate("approver"), sidecar.token("approver")
    health = HealthStub(sidecar.channel()).Watch(HealthCheckRequest())
    next(health)
    engine = sidecar.server.door.engine("default")
    execute, in_hand, go_on = engine.execute, threading.Event(), threading.Event()

    def slowly(requests):
        in_hand.set()
        go_on.wait()
        return execute(requests)

    monkeypatch.setattr(engine, "execute", slowly)
    with ThreadPoolExecutor() as pool:
        if way == "batch":
            decided = pool.submit(approver.approve, hold.id, by="dana")
        else:
            decided = pool.submit(sidecar.call, "Approve", token, hold_id=hold.id)
        in_hand.wait()
        stopped = pool.submit(sidecar.server.stop)
        assert next(health).status == HealthCheckResponse.NOT_SERVING
        threading.Timer(0.2, go_on.set).start()
        assert decided.result().state == "approved"
        stopped.result()


def test_a_reload_stores_a_good_policy_and_keeps_the_old_for_a_bad(spawn_sidecar, tmp_path):
    (tmp_path / "eu.toml").write_text('default = "deny"')
    sidecar = spawn_sidecar("--policy", f"eu={tmp_path / 'eu.toml'}")
    gate, eu = sidecar.gate(), sidecar.gate(namespace="eu")
    assert charge(eu) == "refused"
    (tmp_path / "eu.toml").write_text('default = "allow"')
    for key, bad in enumerate([b"default = ", b"", b"\xff", None]):
        sidecar.policy_file.unlink() if bad is None else sidecar.policy_file.write_bytes(bad)
        sidecar.process.send_signal(signal.SIGHUP)
        assert "policy.toml" in sidecar.expect("policy_kept")["error"]
        assert sidecar.expect("policy_loaded")["namespace"] == "eu"
        assert charge(gate, str(key)) == charge(eu, str(key)) == "released"
    sidecar.policy_file.write_text('default = "deny"')
    sidecar.process.send_signal(signal.SIGHUP)
    assert sidecar.expect("policy_loaded")["namespace"] == "default"
    assert charge(gate, "last") == "refused"


def test_without_a_policy_the_stored_one_applies(tmp_path, socket_path):
    Gate(tmp_path / "gate.db", Policy.parse('default = "deny"')).close()
    with (
        Server(tmp_path / "gate.db", f"unix:{socket_path}") as server,
        Gate(server.url, token=server.tokens.create("a", "agent")) as gate,
    ):
        assert charge(gate) == "refused"


def test_logs_are_json_with_no_value_and_no_token(spawn_sidecar):
    sidecar = spawn_sidecar("--log-level", "debug")
    token = sidecar.token(name="billing")
    with Gate(sidecar.url, token=token) as gate:
        charge(gate)
    for given in (token, token + "x"):
        with pytest.raises(grpc.RpcError):
            sidecar.call("Submit", given, run="r", call={"args_json": f"{{{SECRET}"})
    sidecar.process.terminate()
    sidecar.expect("stopped")
    calls = [line for line in map(json.loads, sidecar.lines) if line["event"] == "call"]
    assert {(line.get("caller"), line["method"], line["status"]) for line in calls} == {
        ("billing", "Batch", "OK"),
        ("billing", "Submit", "INVALID_ARGUMENT"),
        (None, "Submit", "UNAUTHENTICATED"),
    }
    assert [line for line in sidecar.lines if SECRET in line or token in line] == []


def test_a_flood_of_refusals_is_counted_but_not_all_logged(caplog):
    observer = Observer()
    for _ in range(1000):
        observer.served("Submit", None, 1, 0.0, "UNAUTHENTICATED", {})
    [_, requests, *_] = observer.collect()
    assert requests.samples[0].value == 1000
    assert 1 <= len(caplog.records) < 100


def test_metrics_count_verdicts_refusals_and_streams(start_sidecar):
    sidecar = start_sidecar(metrics="127.0.0.1:0")
    gate = sidecar.gate()
    assert [charge(gate, key) for key in "aab"] == ["released", "replayed", "released"]
    with pytest.raises(grpc.RpcError):
        sidecar.call("Pending", "wrong")
    with closing(HTTPConnection("127.0.0.1", sidecar.server.metrics_port)) as http:
        http.request("GET", "/metrics")
        page = http.getresponse().read().decode()
    samples = {
        (sample.name.removeprefix("effectgate_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    assert samples["verdicts_total", "default", "released"] == 2
    assert samples["verdicts_total", "default", "replayed"] == 1
    assert samples["call_seconds_count", "", "Pending", "UNAUTHENTICATED"] == 1
    assert samples["open_streams",] == 1


def test_a_span_joins_the_callers_trace(start_sidecar, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    sidecar = start_sidecar(observer=Observer())
    charge(sidecar.gate(name="billing"))
    metadata = [*sidecar.metadata(sidecar.token()), ("traceparent", f"00-{7:032x}-{9:016x}-01")]
    sidecar.channel().unary_unary(f"/{SERVICE}/Pending")(b"", metadata=metadata)
    *batches, call = exporter.get_finished_spans()
    assert {(span.name, span.attributes["effectgate.caller"]) for span in batches} == {
        (f"{SERVICE}/Batch", "billing")
    }
    assert (call.name, call.context.trace_id, call.parent.span_id) == (f"{SERVICE}/Pending", 7, 9)
    assert not any(SECRET in span.to_json() for span in batches)


def test_a_taken_metrics_port_stops_the_start(start_sidecar, socket_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Conflict, match="metrics"):
        start_sidecar(metrics=f"127.0.0.1:{taken.getsockname()[1]}")
    assert not socket_path.exists()


def test_without_the_extra_tokens_work_and_serve_says_what_to_install(tmp_path):
    def run(*words):
        program = "import sys; sys.modules['grpc'] = None; from effectgate.cli import main; main()"
        command = [sys.executable, "-c", program, *words, "--gate", "gate.db"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run("token", "create", "a", "--role", "agent").returncode == 0
    assert "pip install 'effectgate[sidecar]'" in run("serve", "--listen", "unix:s").stderr
