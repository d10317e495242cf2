import json
import os
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

from effectgate_conformance import probes
from effectgate_conformance.probes import frameworks, running
from effectgate_conformance.probes.frameworks import langgraph
from effectgate_conformance.probes.scenarios import SCENARIOS

NAMES = [each.name for each in SCENARIOS]
IDLE = """
from effectgate_conformance.probes.wiring import Shape

class Idle:
    async def start(self):
        {start}

DISTRIBUTIONS = []
SHAPES = [Shape("idle", lambda plan, gate: Idle(), {not_applicable})]
"""


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in probes.TELEMETRY_OFF:
        monkeypatch.setenv(name, os.environ.get(name, ""))


@pytest.fixture
def add_framework(tmp_path, monkeypatch):
    """Only the frameworks that a test adds are found."""
    monkeypatch.setattr(frameworks, "__path__", [str(tmp_path)])
    yield lambda name, source: (tmp_path / f"{name}.py").write_text(source)
    for each in tmp_path.glob("*.py"):
        sys.modules.pop(f"{frameworks.__name__}.{each.stem}", None)


def outcomes(result, side):
    [report] = json.loads(result.stdout)["frameworks"]
    return [each[side]["outcome"] for each in report["probes"]]


def test_the_command_prints_the_matrix_and_what_was_found(conformance, monkeypatch):
    [real] = [each for each in langgraph.SHAPES if each.name == "create_agent"]
    left_out = dict.fromkeys(NAMES[1:], "it is slow")
    monkeypatch.setattr(langgraph, "SHAPES", [replace(real, not_applicable=left_out)])
    result = conformance("probes", "langgraph")
    assert f"langgraph {version('langgraph')}" in result.stdout.splitlines()[0]
    assert "create_agent, sibling leak: without the gate, no violation." in result.stdout
    assert "create_agent, reordering: does not apply, since it is slow." in result.stdout
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "PASSED on langgraph")


def test_a_gate_wiring_that_does_nothing_fails_every_scenario(conformance, monkeypatch):
    [real] = [each for each in langgraph.SHAPES if each.name == "ToolNode"]
    ignoring = replace(real, build=lambda plan, gate: real.build(plan, None))
    monkeypatch.setattr(langgraph, "SHAPES", [ignoring])
    result = conformance("probes", "langgraph", "--json")
    assert outcomes(result, "with_gate") == ["violated"] * 5
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (1, False)


@pytest.mark.parametrize(
    ("start", "not_applicable", "outcome"),
    [
        ("return None", {}, "lost"),
        ("raise ValueError", {}, "error"),
        ("return None", dict.fromkeys(NAMES, "it is idle"), "not_applicable"),
    ],
)
def test_running_no_effect_is_no_way_to_pass(
    conformance, add_framework, start, not_applicable, outcome
):
    add_framework("idle", IDLE.format(start=start, not_applicable=not_applicable))
    result = conformance("probes", "--json")
    assert (result.exit_code, outcomes(result, "with_gate")) == (1, [outcome] * 5)


def test_a_broken_ungated_side_fails_the_probe():
    clean, lost = running.Trial("clean", [], []), running.Trial("lost", [], [])
    assert not running.Probe("shape", "replay", without_gate=lost, with_gate=clean).passed


@pytest.mark.parametrize(
    ("name", "log", "findings"),
    [
        ("sibling_leak", ["(approved)", "mail", "refund"], []),
        ("sibling_leak", ["(approved)", "refund"], ["mail never ran"]),
        ("replay", ["refund"], ["refund ran before the approval"]),
        ("cancellation_orphan", ["order", "reserve", "ship"], ["ship ran after the cancellation"]),
        ("timeout_zombie", ["order", "order", "reserve"], ["order ran 2 times"]),
        ("reordering", ["transfer", "deposit"], ["transfer ran before deposit"]),
    ],
)
def test_the_log_alone_gives_the_findings(name, log, findings):
    assert running.judge(SCENARIOS[NAMES.index(name)], log).findings == findings


@pytest.mark.parametrize("words", [(), ("not-here",)])
def test_a_missing_framework_names_its_install_command_and_fails(conformance, add_framework, words):
    add_framework("not_here", "import a_framework_that_nobody_has")
    result = conformance("probes", *words)
    assert "pip install 'effectgate[not-here]'" in result.stdout
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "FAILED")


def test_telemetry_is_off_before_a_framework_is_imported(conformance, add_framework, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    add_framework(
        "nosy", "import os\nprint('tracing', os.environ['LANGSMITH_TRACING'])\nimport _no"
    )
    assert "tracing false" in conformance("probes").stdout


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        (["probes", "langraph"], 1, "Choose from: "),
        (["--json", "probes"], 2, "Put the options after"),
        (["probes", "--gate", "unix:gate.sock"], 2, "Leave --gate out"),
    ],
)
def test_a_wrong_command_line_says_what_to_do(conformance, words, status, advice):
    result = conformance(*words)
    assert (result.exit_code, result.stdout) == (status, "")
    assert advice in result.stderr
