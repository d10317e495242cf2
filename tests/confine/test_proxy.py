"""The proxy alone, with a gate and a resolver that the test controls."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from confine.rig import PATIENCE, Site
from effectgate import Policy, Unreachable
from effectgate.confine import proxy, warden
from effectgate.engine.egress import Egress, Outstanding
from effectgate.policy.hosts import patterns


class Bench:
    def __init__(self, site):
        self.site, self.port = site, site.server_port
        self.answer, self.looked_up, self.reports = Egress((), [], {}), [], []
        self.during_look_up = lambda: None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname()

    def free(self, *hosts):
        self.answer = Egress(Policy.parse(f"network.free = {[*hosts]}").document.free_hosts, [], {})

    async def ask(self):
        if self.answer is None:
            raise Unreachable("gone")
        return self.answer

    async def resolve(self, name):
        self.looked_up.append(name)
        self.during_look_up()
        return ["127.0.0.1"]

    async def serve(self):
        with suppress(asyncio.CancelledError):
            served = proxy.Proxy(warden.Warden(self.ask), self.reports.append, self.resolve)
            await served.serve(self.listener)

    def send(self, text):
        connection = socket.create_connection(self.address, PATIENCE)
        connection.sendall(text.encode())
        return connection

    def status(self, text):
        with self.send(text) as connection:
            return int(connection.makefile("rb").readline().split()[1])

    def get(self, host):
        return self.status(f"GET http://{host}/ HTTP/1.1\r\nHost: x\r\n\r\n")


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(proxy, "MAX_CONNECTIONS", 4)
    with ExitStack() as stack:
        bench = Bench(stack.enter_context(Site()))
        loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        task = loop.create_task(bench.serve())
        (thread := threading.Thread(target=loop.run_until_complete, args=(task,))).start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, task.cancel)
        yield bench


def test_a_listed_name_at_a_private_address_needs_that_address_listed(bench):
    name = f"api.shop.test:{bench.port}"
    for hosts in ([name], ["*.shop.test:*"], ["*:*"], [name, "127.0.0.1:1"]):
        bench.free(*hosts)
        assert bench.get(name) == 403
    assert bench.site.connections == 0
    assert "not public" in bench.reports[0]
    bench.free(name, bench.site.host)
    assert bench.get(name.upper()) == 200


def test_a_name_that_is_not_allowed_is_never_looked_up(bench):
    bench.free("api.shop.test")
    assert bench.get("data.elsewhere.test") == 403
    assert bench.looked_up == []


def test_a_cancel_during_the_look_up_opens_no_connection(bench):
    hosts = {"pay": (*patterns("api.shop.test:*"), *patterns(bench.site.host))}
    bench.answer = Egress((), [Outstanding((0, 1), "pay", False)], hosts)
    cancelled = Egress((), [Outstanding((0, 1), "pay", True)], hosts)
    bench.during_look_up = lambda: setattr(bench, "answer", cancelled)
    assert bench.get(f"api.shop.test:{bench.port}") == 403
    assert (bench.looked_up, bench.site.connections) == (["api.shop.test"], 0)


@pytest.mark.parametrize("tunnel", [False, True])
def test_bytes_are_checked_as_they_come_and_not_only_by_the_watch(bench, monkeypatch, tunnel):
    host, hosts = bench.site.host, {"pay": tuple(patterns(bench.site.host))}
    monkeypatch.setattr(warden, "_inspect", lambda *_: None)
    bench.answer = Egress((), [Outstanding((0, 1), "pay", False)], hosts)
    head = "HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
    connect = f"CONNECT {host} HTTP/1.1\r\nHost: x\r\n\r\nPOST /"
    with bench.send(f"{connect if tunnel else f'POST http://{host}/'} {head}") as connection:
        answer = connection.makefile("rb")
        assert any(b" 100 " in line for line in answer)
        bench.answer = Egress((), [Outstanding((0, 1), "pay", True)], hosts)
        connection.sendall(b"hi")
        with suppress(ConnectionResetError):
            assert b" 200 " not in answer.read()
    assert bench.site.paths == []


@pytest.mark.parametrize("answer", [None, Egress((), [], {})], ids=["gate gone", "delisted"])
def test_even_a_free_host_is_cut_without_the_gates_word(bench, answer):
    bench.free(bench.site.host)
    with bench.send(f"GET {bench.site.url}/endless HTTP/1.1\r\nHost: x\r\n\r\n") as connection:
        assert b" 200 " in connection.recv(100)
        bench.answer = answer
        assert bench.site.was_cut.wait(PATIENCE)
    assert bench.get(bench.site.host) == (403 if answer else 503)
    assert bench.site.connections == 1


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("nonsense\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: HOST\r\n\r\n", 400),
        ("GET https://HOST/ HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        ("GET http://user@HOST/ HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        ("CONNECT 127.0.0.1 HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        ("POST http://HOST/ HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nCHUNKED\r\n\r\n", 400),
        pytest.param(f"GET http://HOST/ HTTP/1.1\r\nHost: {'x' * 70_000}\r\n\r\n", 431, id="long"),
    ],
)
def test_a_malformed_request_goes_nowhere(bench, text, status):
    bench.free(bench.site.host)
    text = text.replace("HOST", bench.site.host).replace("CHUNKED", "Transfer-Encoding: chunked")
    assert bench.status(text) == status
    assert bench.site.connections == 0
    assert bench.get(bench.site.host) == 200


def test_a_host_that_is_down_is_a_bad_gateway(bench):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bench.free(host := f"127.0.0.1:{deaf.getsockname()[1]}")
        assert bench.get(host) == 502


def test_past_the_limit_a_connection_is_refused_and_a_silent_one_is_dropped(bench, monkeypatch):
    monkeypatch.setattr(proxy, "HEAD_SECONDS", 1)
    with ExitStack() as stack:
        silent = [stack.enter_context(bench.send("")) for _ in range(4)]
        assert bench.status("") == 503
        for connection in silent:
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
