import itertools
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import grpc
import pytest

from effectgate import Gate, Policy
from effectgate.sidecar.schema import MESSAGES, METHODS, SERVICE
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore

NUMBERS = itertools.count(1)
POLICY = """
default = "ask"

[tools]
"get_*" = { kind = "read" }

[[rule]]
tool = "charge"
then = "allow"

[[rule]]
tool = "wipe"
then = "deny"
"""


class Sidecar:
    """A real server's gate file and URL, with ways to call it. Everything is closed afterwards."""

    def __init__(self, path, stack):
        self.path, self.url, self._stack = path, None, stack

    def token(self, role="agent", name=None, namespace="default"):
        with closing(TokenStore(self.path)) as tokens:
            return tokens.create(name or f"{role}-{next(NUMBERS)}", role, namespace)

    def revoke(self, name, namespace="default"):
        with closing(TokenStore(self.path)) as tokens:
            tokens.revoke(name, namespace)

    def gate(self, role="agent", name=None, namespace="default", **options):
        """A client with a new token."""
        gate = Gate(self.url, token=self.token(role, name, namespace), **options)
        self._stack.callback(gate.close)
        return gate

    def channel(self):
        """A bare gRPC channel with a connection of its own."""
        target = self.url.removeprefix("grpc://")
        options = [("grpc.use_local_subchannel_pool", 1)]
        return self._stack.enter_context(grpc.insecure_channel(target, options))

    def call(self, method, token, /, **fields):
        """One unary call of gate.proto."""
        types = METHODS[method].input_type.name, METHODS[method].output_type.name
        request, reply = (MESSAGES[name] for name in types)
        with grpc.insecure_channel(self.url.removeprefix("grpc://")) as channel:
            stub = channel.unary_unary(
                f"/{SERVICE}/{method}", request.SerializeToString, reply.FromString
            )
            return stub(request(**fields), metadata=self.metadata(token), timeout=30)

    @staticmethod
    def metadata(token):
        return [] if token is None else [("authorization", f"Bearer {token}")]


@pytest.fixture
def socket_path():
    # Not under tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="eg") as folder:
        yield Path(folder) / "gate.sock"


@pytest.fixture
def start_sidecar(tmp_path, socket_path):
    """Start a server in this process. `policy` is TOML text; other options are Server's."""
    with ExitStack() as stack:

        def start(policy=POLICY, listen=f"unix:{socket_path}", namespaces=("default",), **options):
            sidecar = Sidecar(tmp_path / "gate.db", stack)
            policies = dict.fromkeys(namespaces, Policy.parse(policy))
            sidecar.server = stack.enter_context(Server(sidecar.path, listen, policies, **options))
            sidecar.url = sidecar.server.url
            return sidecar

        yield start


@pytest.fixture
def sidecar(start_sidecar):
    """`charge` is allowed, `wipe` is denied, `get_*` reads, and any other tool asks."""
    return start_sidecar()


class SidecarProcess(Sidecar):
    def expect(self, event):
        """Read the log up to this event, and return it. `lines` keeps all that was read."""
        for line in self.process.stderr:
            self.lines.append(line)
            if line.startswith("{") and (record := json.loads(line)).get("event") == event:
                return record
        raise AssertionError(f"The server ended without logging {event}: {self.lines}")


@pytest.fixture
def spawn_sidecar(tmp_path, socket_path):
    """Run `effectgate serve` with more options, on `policy_file`, and wait until it serves."""
    policy_file = tmp_path / "policy.toml"
    policy_file.write_text(POLICY)
    with ExitStack() as stack:

        def spawn(*words, listen=f"unix:{socket_path}"):
            sidecar = SidecarProcess(tmp_path / "gate.db", stack)
            sidecar.policy_file, sidecar.lines = policy_file, []
            command = [sys.executable, "-m", "effectgate", "serve", "--gate", sidecar.path]
            command += "--policy", policy_file, "--listen", listen, *words
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            sidecar.process = stack.enter_context(process)
            stack.callback(process.kill)
            sidecar.started = sidecar.expect("serving")
            sidecar.url = sidecar.started["url"]
            return sidecar

        yield spawn
