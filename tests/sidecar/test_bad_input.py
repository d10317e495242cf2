"""Each bad client gets its own status, and the fixture checks that another is still served."""

import itertools
import resource
import socket
import time
from contextlib import ExitStack
from queue import SimpleQueue

import grpc
import msgspec
import pytest
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from effectgate.engine import service
from effectgate.sidecar import wire
from effectgate.sidecar.limits import PUBLIC_SEATS, Limits
from effectgate.sidecar.schema import SERVICE, Envelope
from effectgate.sidecar.server import MAX_MESSAGE_BYTES

LIMITS = Limits(calls=8, calls_per_token=3)
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
KEYS = map(str, itertools.count())


def envelope(payload):
    return Envelope(payload=payload).SerializeToString()


PENDING = envelope(wire.pack_jobs([[service.query(service.pending, None)]]))


def assert_served(gate):
    key = next(KEYS)
    gate.finish(gate.submit("other", key, "charge", {"order": key}).permit, 1)
    assert gate.lookup("other", key).state == "done"


@pytest.fixture
def sidecar(start_sidecar):
    sidecar = start_sidecar(limits=LIMITS)
    sidecar.bystander = sidecar.gate()
    yield sidecar
    assert_served(sidecar.bystander)


@pytest.fixture
def open_call(sidecar):
    """Start a call of any method, send these messages, and leave it open. `.send` sends more."""
    channel, calls = sidecar.channel(), []

    def start(method, token, *messages):
        queue = SimpleQueue()
        for message in messages:
            queue.put(message)
        stub = channel.stream_stream(method if "/" in method else f"/{SERVICE}/{method}")
        call = stub(iter(queue.get, None), metadata=sidecar.metadata(token), timeout=60)
        call.send = queue.put
        calls.append(call)
        return call

    yield start
    for call in calls:
        call.cancel()
        call.send(None)


def status(call):
    """OK if it gives one more answer, and otherwise how it ended."""
    try:
        next(call)
    except grpc.RpcError as error:
        return error.code()
    return StatusCode.OK


def eventually(condition):
    while not condition():  # pytest's own timeout ends a failure
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("Submit", b"\xff\xff\xff"),
        ("Submit", b""),
        ("Lookup", b"\x0a\x02\xff\xfe"),
        ("Watch", b"\xff"),
        ("Batch", b"\xff\xff\xff"),
        ("Batch", b""),
        ("Batch", PENDING[:-1]),
        ("Batch", envelope(b"\xc1")),
        ("Batch", envelope(b"\xdd\xff\xff\xff\xff")),
        ("Batch", envelope(b"\x91\x91\x93\x01" + b"\x91" * 100_000)),
        ("Batch", envelope(msgspec.msgpack.encode([[]]))),
        ("Batch", envelope(msgspec.msgpack.encode([[[2, "pending", [None]]]] * 5000))),
    ],
    ids=lambda value: value if isinstance(value, str) else value[:8].hex(),
)
def test_a_malformed_message_is_an_invalid_argument(sidecar, open_call, method, message):
    assert status(open_call(method, sidecar.token(), message)) == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("method", ["Submit", "Batch"])
def test_an_oversized_message_is_refused(sidecar, open_call, method):
    call = open_call(method, sidecar.token(), bytes(MAX_MESSAGE_BYTES + 1))
    assert status(call) == StatusCode.RESOURCE_EXHAUSTED


def test_a_message_within_the_limit_is_read(sidecar, open_call):
    call = open_call("Batch", sidecar.token(), bytes(MAX_MESSAGE_BYTES))
    assert status(call) == StatusCode.INVALID_ARGUMENT


def test_an_unknown_method_is_unimplemented(sidecar, open_call):
    assert status(open_call("Launch", sidecar.token(), b"")) == StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize("method", ["Submit", "Watch", "Batch"])
def test_without_a_good_token_a_silent_call_holds_no_thread(sidecar, open_call, method):
    revoked = sidecar.token(name="gone")
    sidecar.revoke("gone")
    tokens = [None, "wrong", revoked] * LIMITS.threads
    calls = [open_call(method, token) for token in tokens]
    assert set(map(status, calls)) == {StatusCode.UNAUTHENTICATED}


def test_a_revocation_ends_open_streams(sidecar, open_call):
    sidecar.gate().submit("r", "k", "refund", {})
    token = sidecar.token(name="gone")
    batch, watch = open_call("Batch", token, PENDING), open_call("Watch", token, b"")
    assert status(batch) == status(watch) == StatusCode.OK
    sidecar.revoke("gone")
    batch.send(PENDING)
    assert status(batch) == status(watch) == StatusCode.UNAUTHENTICATED


def test_one_token_cannot_take_every_seat(sidecar, open_call):
    token = sidecar.token()
    streams = [open_call("Batch", token, PENDING) for _ in range(LIMITS.calls_per_token)]
    assert set(map(status, streams)) == {StatusCode.OK}
    for method in ("Batch", "Pending"):
        assert status(open_call(method, token)) == StatusCode.RESOURCE_EXHAUSTED
    assert_served(sidecar.gate())
    streams[0].cancel()
    eventually(lambda: status(open_call("Batch", token, PENDING)) == StatusCode.OK)


def test_a_full_server_refuses_until_a_revoked_token_makes_room(sidecar, open_call):
    names = [f"idle-{number}" for number in range(LIMITS.calls - 1)]  # the bystander has one
    streams = [open_call("Batch", sidecar.token(name=name), PENDING) for name in names]
    assert set(map(status, streams)) == {StatusCode.OK}
    late = sidecar.token()
    assert status(open_call("Batch", late, PENDING)) == StatusCode.RESOURCE_EXHAUSTED
    assert HealthStub(sidecar.channel()).Check(HealthCheckRequest()).status
    sidecar.revoke(names[0])
    assert status(open_call("Batch", late, PENDING)) == StatusCode.OK
    assert status(streams[0]) == StatusCode.CANCELLED


def test_silent_health_calls_make_way_for_others(sidecar, open_call):
    calls = [open_call("/grpc.health.v1.Health/Check", None) for _ in range(2 * LIMITS.threads)]
    eventually(lambda: sum(not call.done() for call in calls) <= PUBLIC_SEATS)
    reply = HealthStub(sidecar.channel()).Check(HealthCheckRequest())
    assert reply.status == HealthCheckResponse.SERVING
    assert_served(sidecar.gate())


def test_a_client_that_stops_reading_is_not_read_from(sidecar, open_call):
    sidecar.gate().submit("r", "k", "refund", {"note": "x" * 500_000})
    call = open_call("Batch", sidecar.token(), *[PENDING] * 400)

    def batches_answered():
        [durations, *_] = sidecar.server.observer.collect()
        return sum(each.value for each in durations.samples if each.name.endswith("_count"))

    assert status(call) == StatusCode.OK
    seen = None
    while seen != (seen := batches_answered()):
        time.sleep(0.2)
    assert seen < 200
    assert_served(sidecar.bystander)
    assert {status(call) for _ in range(399)} == {StatusCode.OK}


def test_a_thousand_idle_connections_and_some_noise_stop_nobody(spawn_sidecar, socket_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))  # which the server inherits
        sidecar = spawn_sidecar()
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        for greeting in [b"", HTTP2_GREETING] * 500 + [b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 999]:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(str(socket_path))
            connection.sendall(greeting)
        with sidecar.gate() as gate:
            assert_served(gate)
        sidecar.process.terminate()
        assert sidecar.expect("stopped")["cut_short"] is False
        assert sidecar.process.wait() == 0
