"""What the behaviour tests share. Subprocesses import it too."""

import multiprocessing
import os
import time
from dataclasses import dataclass

from effectgate import Gate, Policy

# An upper bound that only a failing test reaches.
LONG = 60
ALLOW = 'default = "allow"'
ASK_REFUNDS = """
default = "allow"
[tools]
"get_*" = { kind = "read" }
"notify" = { parallel = true }
[[rule]]
tool = "refund"
then = "ask"
[[rule]]
tool = "refund"
when.amount = { gt = 10000 }
then = "deny"
"""

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["effectgate", "pytest"])


@dataclass(frozen=True)
class Opener:
    """Opens one test's gate, in any process. `policy` is TOML text."""

    url: str
    native: bool

    def __call__(self, policy=None, **options):
        os.environ["EFFECTGATE_NATIVE"] = str(int(self.native))
        return Gate(self.url, None if policy is None else Policy.parse(policy), **options)


@dataclass(frozen=True)
class SidecarOpener:
    """The same through a sidecar, where the token says which namespace is meant."""

    url: str
    tokens: dict

    def __call__(self, policy=None, namespace="default", **options):
        parsed = None if policy is None else Policy.parse(policy)
        return Gate(self.url, parsed, token=self.tokens[namespace], **options)


class Outside:
    """The outside world: a file that any process can append a line to."""

    def __init__(self, path):
        self._path = path
        path.touch()

    def do(self, action):
        with self._path.open("a") as file:
            file.write(f"{action}\n")
        return action

    @property
    def seen(self):
        return self._path.read_text().splitlines()


class Shop:
    """Gated tools that act on the outside world."""

    def __init__(self, gate, outside):
        @gate.effect
        def refund(order, amount=900):
            return outside.do(f"refund {order} {amount}")

        @gate.effect
        def mail(to):
            return outside.do(f"mail {to}")

        @gate.effect
        def get_order(order):
            return outside.do(f"read {order}")

        @gate.effect(key=lambda order, **_: order)
        def charge(order, amount=5):
            return outside.do(f"charge {order} {amount}")

        self.refund, self.mail, self.get_order, self.charge = refund, mail, get_order, charge


def perform(gate, outside, run, key, tool="mail", args=None, **options):
    """Act as an executor: submit, and on a permit do the effect and record it."""
    verdict = gate.submit(run, key, tool, args or {}, **options)
    if verdict.permit is not None:
        gate.finish(verdict.permit, outside.do(key))
    return verdict


def importing(folder):
    """The environment of a subprocess that imports from this folder too."""
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def eventually(look):
    """The first true answer of `look`."""
    deadline = time.monotonic() + LONG
    while not (answer := look()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)
    return answer


def exit_code(process):
    process.join(4 * LONG)
    return process.exitcode
