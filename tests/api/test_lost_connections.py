"""Real clients against a server that takes the request and then fails to answer it."""

import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress

import httpx
import pytest
import requests

from effectgate import InDoubt

CLIENTS = {
    "httpx": httpx.get,
    "requests": requests.get,
    "urllib": lambda url: urllib.request.urlopen(url).read(),
}
ANSWERS = {"none": b"", "half": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npaid"}


def assert_left_in_doubt(gate, body):
    pay = gate.effect(name="pay")(body)
    with suppress(Exception), gate.run("run"):
        pay()
    with pytest.raises(InDoubt), gate.run("run"):
        pay()


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_dropped_connection_leaves_a_doubt(gate, threads, client, answer):
    def serve():
        with server.accept()[0] as connection:
            request = connection.recv(65536)
            connection.sendall(ANSWERS[answer])
            return request

    with socket.create_server(("127.0.0.1", 0)) as server:
        received = threads.submit(serve)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/pay"
        assert_left_in_doubt(gate, lambda: CLIENTS[client](url))
    assert received.result().startswith(b"GET /pay")


def test_a_subprocess_that_timed_out_leaves_a_doubt(gate):
    command = [sys.executable, "-c", "import time; time.sleep(60)"]
    assert_left_in_doubt(gate, lambda: subprocess.run(command, timeout=0.05))
