"""The walk-through and the Node example. `make other-languages` installs what they need."""
# ruff: noqa: F811  (the fixture `stubs` is imported)

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sidecar.stubs import stubs  # noqa: F401

ROOT = Path(__file__).parents[2]
GRPCURL = Path(os.environ.get("TOOLS", ROOT / ".tools")) / "grpcurl/bin/grpcurl"
EXAMPLE = ROOT / "examples/langgraph-js"


def _needs(path):
    is_absent = not path.exists() and not os.environ.get("EFFECTGATE_NO_SKIPS")
    return pytest.mark.skipif(is_absent, reason="Run `make other-languages`.")


@contextmanager
def _started(command, cwd, **env):
    with subprocess.Popen(
        command, cwd=cwd, env=os.environ | env, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@_needs(GRPCURL)
def test_the_walk_through_prints_what_the_page_says(tmp_path):
    assert GRPCURL.exists(), "Run `make other-languages`."
    page = (ROOT / "docs/protocol.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    promised = re.findall(r"^# (.*)$", script, re.MULTILINE)
    path = os.pathsep.join([str(GRPCURL.parent), str(Path(sys.executable).parent), os.defpath])
    with _started(["bash", "-euc", script], tmp_path, PATH=path) as shell:
        printed, _ = shell.communicate(timeout=60)
    assert "released" in promised
    log = (tmp_path / "sidecar.log").read_text()
    assert (printed.splitlines(), shell.returncode) == (promised, 0), log


def _refund(stubs, agent, ledger):
    command = ["node", "refund.js", stubs.url, "o-1", ledger]
    return _started(command, EXAMPLE, EFFECTGATE_TOKEN=agent.token)


@_needs(EXAMPLE / "node_modules")
def test_a_langgraph_js_refund_is_held_approved_from_outside_and_paid_once(stubs, tmp_path):
    agent, approver, ledger = stubs("agent"), stubs("approver"), tmp_path / "ledger.txt"
    with _refund(stubs, agent, ledger) as graph:
        announced = graph.stdout.readline()
        [hold] = approver("Pending").holds
        assert announced == f"held as {hold.id}\n"
        assert not ledger.exists()
        approver("Approve", hold_id=hold.id, args_json='{"order": "o-1", "cents": 500}')
        assert (graph.stdout.read(), graph.wait()) == ("refunded 500 cents\n", 0)
    with _refund(stubs, agent, ledger) as graph:
        assert (graph.stdout.read(), graph.wait()) == ("refunded 500 cents\n", 0)
    assert [*map(json.loads, ledger.read_text().splitlines())] == [{"order": "o-1", "cents": 500}]


@_needs(EXAMPLE / "node_modules")
def test_a_rejected_langgraph_js_refund_is_not_paid(stubs, tmp_path):
    ledger = tmp_path / "ledger.txt"
    with _refund(stubs, stubs("agent"), ledger) as graph:
        stubs("approver")("Reject", hold_id=graph.stdout.readline().split()[-1])
        assert graph.wait() == 1
    assert not ledger.exists()
