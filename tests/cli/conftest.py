import json
from decimal import Decimal

import pytest
from click.testing import CliRunner

from effectgate import Gate, Policy
from effectgate.cli import main

POLICY = """
default = "ask"

[[rule]]
tool = "charge"
then = "allow"

[[rule]]
tool = "wire"
when.amount = { gt = 1000 }
then = "deny"
"""


class Desk:
    """A real gate with an agent's side, and the command line pointed at it."""

    def __init__(self, gate, path):
        self.gate, self.path = gate, str(path)

    def hold(self, args, run="r", key="k", tool="refund"):
        return self.gate.submit(run, key, tool, args).hold.id

    def doubt(self, run="r", key="k"):
        permit = self.gate.submit(run, key, "charge", {"amount": 5}).permit
        self.gate.fail(permit, TimeoutError("no reply"))

    def invoke(self, *words, input=None):
        env = {"EFFECTGATE_URL": self.path, "LOGNAME": "dana"}
        return CliRunner().invoke(main, words, input=input, env=env, catch_exceptions=False)

    def ok(self, *words, input=None):
        result = self.invoke(*words, input=input)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    def json(self, *words):
        return json.loads(self.ok(*words, "--json"), parse_float=Decimal)

    def error(self, *words, status=1, input=None):
        result = self.invoke(*words, input=input)
        assert (result.exit_code, result.stdout) == (status, "")
        [line] = result.stderr.splitlines()
        return line


@pytest.fixture
def desk(tmp_path):
    path = tmp_path / "the gate.db"
    with Gate(path, Policy.parse(POLICY)) as gate:
        yield Desk(gate, path)
