"""A client with several sidecars on one journal, of which some are dead, frozen or foreign."""

import asyncio
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import grpc
import pytest
from click.testing import CliRunner

from api.support import ALLOW, LONG, Outside, eventually, perform
from effectgate import Forbidden, Gate, InvalidValue, JournalError, Policy, Unreachable
from effectgate.cli import main
from effectgate.journal.copying import copy_gate
from effectgate.sidecar import failover, handover, streams, wire
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from journal.support import sql
from postgres import switch

SECRET = ALLOW + '\n[tools]\n"login" = { secret = ["password"] }'


@pytest.fixture
def short_silence(monkeypatch):
    monkeypatch.setattr(failover, "MAX_SILENCE_SECONDS", 0.25)


class Fleet:
    """Servers in this process, each with an engine and connections of its own."""

    def __init__(self, folder, sockets, stack):
        self.path, self._sockets, self._stack, self._count = folder / "gate.db", sockets, stack, 0
        self.first, self.second = self.serve(self.path), self.serve(self.path)
        with closing(TokenStore(self.path)) as tokens:
            self.token = tokens.create("root", "admin")
        self.outside = Outside(folder / "outside.txt")

    def serve(self, path):
        self._count += 1
        listen, policies = f"unix:{self._sockets}/{self._count}", {"default": Policy.parse(ALLOW)}
        return self._stack.enter_context(Server(path, listen, policies))

    def gate(self, *servers, **options):
        url = ",".join(each.url for each in servers or (self.first, self.second))
        gate = Gate(url, token=self.token, **{"deadline": LONG, **options})
        self._stack.callback(self._close, gate)
        return gate

    @staticmethod
    def _close(gate):
        with suppress(Unreachable):
            gate._session.engine.deadline = 0.1  # its sidecars may be gone
            gate.close()

    def copy(self):
        path = self.path.with_name("copy.db")
        if switch.is_in_postgres(self.path):
            switch.detach(shutil.copy(self.path, path))
        else:
            copy_gate(str(self.path), str(path))
        return path


@pytest.fixture
def fleet(tmp_path, socket_path):
    with ExitStack() as stack:
        yield Fleet(tmp_path, socket_path.parent, stack)


class Stall:
    """Holds the next write that any server reads, just short of the journal, until `wake`."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._execute = monkeypatch, handover.NamedStream.execute
        self.then = lambda requests: None
        self.holding, self._woken, self._applied = (threading.Event() for _ in range(3))

    def arm(self):
        self._monkeypatch.setattr(handover.NamedStream, "execute", lambda *args: self._hold(*args))

    def _hold(self, stream, requests):
        if not failover._writes(requests):
            return self._execute(stream, requests)
        handover.NamedStream.execute = self._execute
        self.holding.set()
        assert self._woken.wait(LONG)
        try:
            replies = self._execute(stream, requests)
            self.then(requests)
            return replies
        finally:
            self._applied.set()

    def wake(self):
        self._woken.set()
        assert self._applied.wait(LONG)


@pytest.fixture
def stall(monkeypatch, short_silence):
    return Stall(monkeypatch)


@pytest.fixture(params=["thread", "asyncio", "asyncio beside another loop"])
def caller(request, monkeypatch):
    """Gives `call(name, *args)` for a gate. One event loop makes all the calls."""
    if request.param == "asyncio beside another loop":
        monkeypatch.setattr(streams._poller, "claim", lambda loop: False)
    with asyncio.Runner() as runner:

        def caller(gate):
            def call(name, *args, **options):
                if request.param == "thread":
                    return getattr(gate, name)(*args, **options)
                return runner.run(getattr(gate.aio, name)(*args, **options))

            call("finish", call("submit", "warm", "k", "mail", {}).permit, None)
            return call

        yield caller


def test_calls_go_on_through_the_next_sidecar(fleet, caller):
    call = caller(fleet.gate())
    permit = call("submit", "r", "k", "mail", {}).permit
    fleet.first.stop()
    call("finish", permit, "sent")
    assert call("submit", "r", "k", "mail", {}).result == "sent"
    assert call("verify").effects == 2


def test_late_submit_does_not_take_a_permit_that_was_handed_back(fleet, caller, stall):
    call = caller(fleet.gate())
    stall.arm()
    call("pause", call("submit", "r", "k", "mail", {}).permit)
    stall.wake()
    assert call("submit", "r", "k", "mail", {}).kind == "released"


def test_late_freeze_does_not_undo_an_unfreeze(fleet, caller, stall):
    call = caller(fleet.gate())
    stall.arm()
    call("freeze", by="dana")
    call("unfreeze", by="dana")
    stall.wake()
    assert call("submit", "r", "k", "mail", {}).kind == "released"


def test_late_policy_does_not_replace_a_stricter_one(fleet, stall):
    gate = fleet.gate()
    stall.arm()
    gate.set_policy(Policy.parse(ALLOW + "\n# again"))
    gate.set_policy(Policy.parse('default = "deny"'))
    stall.wake()
    assert gate.submit("r", "k", "mail", {}).kind == "refused"


def write(gate):
    with gate.memory.transaction() as txn:
        txn.put("k", 1)


LATE = {
    "begin": lambda gate: gate.end_attempt(gate.open_attempt("r")),
    "unfreeze": lambda gate: (gate.unfreeze(by="dana"), gate.freeze(by="dana")),
    "commit": write,
    "cancel": lambda gate: gate.cancel("r"),
}


@pytest.mark.parametrize("name", LATE)
def test_sidecar_that_wakes_writes_nothing(fleet, stall, name):
    gate = fleet.gate(lease=10 * LONG)
    stall.arm()
    LATE[name](gate)
    records = gate.verify().records
    stall.wake()
    assert gate.verify().records == records


def test_permit_of_a_cancelled_task_is_not_left_to_a_late_submit(fleet, monkeypatch):
    monkeypatch.setattr(failover, "MAX_SILENCE_SECONDS", LONG)
    gate, stall = fleet.gate(lease=10 * LONG), Stall(monkeypatch)

    async def give_up():
        await gate.aio.finish((await gate.aio.submit("warm", "k", "mail", {})).permit, None)
        stall.arm()
        task = asyncio.create_task(gate.aio.submit("r", "k", "mail", {}))
        await asyncio.to_thread(stall.holding.wait, LONG)
        task.cancel()
        # The hand-back finds nothing, and the submit then commits without a word to the client.
        await asyncio.sleep(0)
        eventually(lambda: not gate._session._owed)
        stall.then = fail
        stall.wake()
        assert gate.lookup("r", "k").state == "running"
        await asyncio.to_thread(eventually, lambda: gate.lookup("r", "k").state != "running")

    asyncio.run(give_up())
    assert perform(gate, fleet.outside, "r", "k").kind == "released"


def fail(requests):
    raise JournalError("The disk is full.")


def test_sidecar_whose_journal_is_unavailable_is_left(fleet, caller):
    call = caller(fleet.gate())
    fleet.first.door.engine("default").execute = fail
    assert call("submit", "r", "k", "mail", {}).kind == "released"


def test_outage_of_all_names_each_cause(fleet):
    gate = fleet.gate(deadline=1)
    fleet.first.door.engine("default").execute = fail
    fleet.second.stop()
    with pytest.raises(Unreachable, match=r"/1: .*disk is full.*/2: UNAVAILABLE"):
        perform(gate, fleet.outside, "r", "k")
    assert fleet.outside.seen == []


def test_slow_batch_is_given_longer_each_round(fleet, short_silence):
    gate = fleet.gate()
    for server in fleet.first, fleet.second:
        engine = server.door.engine("default")

        def slowly(requests, real=engine.execute):
            threading.Event().wait(0.3 if len(requests) > 1 else 0)
            return real(requests)

        engine.execute = slowly
    assert gate.submit("r", "k", "mail", {}).kind == "released"


def test_frozen_process_is_left_by_calls_and_scans(fleet, spawn_sidecar, short_silence):
    process = spawn_sidecar()
    gates = [fleet.gate(process, fleet.second, lease=10 * LONG) for _ in range(2)]
    process.process.send_signal(signal.SIGSTOP)
    os.waitpid(process.process.pid, os.WUNTRACED)
    perform(gates[0], fleet.outside, "r", "k", "charge")
    assert gates[1].verify().effects == 1
    process.process.send_signal(signal.SIGCONT)
    with Gate(process.url, token=fleet.token) as gate:
        assert perform(gate, fleet.outside, "r", "k", "charge").kind == "replayed"
    assert fleet.outside.seen == ["k"]


def test_scan_moves_on_when_its_sidecar_fails_meanwhile(fleet):
    gate, engine = fleet.gate(), fleet.first.door.engine("default")
    perform(gate, fleet.outside, "r", "k")
    done = threading.Event()

    def hang(scan):
        engine.execute = fail
        done.wait(LONG)
        fail(scan)

    engine.scan = hang
    with ThreadPoolExecutor() as pool:
        try:
            assert pool.submit(gate.verify).result(LONG / 2).effects == 1
        finally:
            done.set()


@pytest.mark.parametrize("kind", ["another gate", "a copy", "a copy that has moved on"])
def test_second_journal_does_not_release_again(fleet, kind):
    other = fleet.serve(
        fleet.path.with_name("other.db") if kind == "another gate" else fleet.copy()
    )
    if kind == "a copy that has moved on":
        for key in "abcdef":
            perform(fleet.gate(other), Outside(fleet.path.with_name("elsewhere")), "s", key)
    gate = fleet.gate(fleet.first, other, deadline=1)
    perform(gate, fleet.outside, "r", "k")
    fleet.first.stop()
    with pytest.raises(Unreachable, match="token" if kind == "another gate" else "a copy"):
        perform(gate, fleet.outside, "r", "k")
    assert fleet.outside.seen == ["k"]


def test_client_whose_last_record_was_archived_still_moves_on(fleet):
    idle = fleet.gate(lease=10 * LONG)
    perform(idle, fleet.outside, "old", "k")
    words = ["archive", str(fleet.path.with_name("old.archive")), "--gate", str(fleet.path)]
    idle.cancel("old")
    seen = idle._session.engine._route.seen.records
    result = CliRunner().invoke(main, [*words, "--before", "0s"])
    assert result.exit_code == 0, result.output
    assert not sql(fleet.path, "select 1 from journal where id = ?", seen - 1)
    fleet.first.stop()
    assert perform(idle, fleet.outside, "new", "k").kind == "released"


def test_token_that_every_sidecar_refuses_is_forbidden(fleet):
    with pytest.raises(Forbidden, match="revoked"):
        Gate(f"{fleet.first.url}, {fleet.second.url}", token="egt_wrong", deadline=LONG)


def test_result_of_a_secret_call_is_withheld_by_a_sidecar_that_never_saw_the_secret(fleet):
    gate = fleet.gate()
    gate.set_policy(Policy.parse(SECRET))
    permit = gate.submit("r", "k", "login", {"password": "correct horse"}).permit
    fleet.first.stop()
    gate.finish(permit, "welcome, correct horse")
    effect = gate.lookup("r", "k")
    assert (effect.state, effect.result_json) == ("done", None)


@pytest.mark.parametrize("url", ["grpc://a:1,b:2", "grpc://a:1,", "unix:a,postgresql://h:1"])
def test_list_with_something_else_in_it_is_refused(url):
    with pytest.raises(InvalidValue, match="commas"):
        Gate(url, token="t")


def test_malformed_greeting_is_refused(fleet):
    metadata = ("authorization", f"Bearer {fleet.token}"), (handover.HEADER, b"\x01")
    with grpc.insecure_channel(fleet.first.url) as channel, pytest.raises(grpc.RpcError) as raised:
        list(channel.stream_stream(wire.METHOD)(iter([]), metadata=metadata))
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
