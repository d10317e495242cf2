import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from effectgate import Gate, Policy
from effectgate.cli import main
from effectgate.journal import native

PROGRAM = [sys.executable, "-m", "effectgate"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")


def leaves(group, prefix=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from leaves(command, (*prefix, name))
        if getattr(command, "invoke_without_command", True):
            yield " ".join((*prefix, name)), command


COMMANDS = dict(leaves(main))


def flags(command):
    return {flag for each in command.params if isinstance(each, click.Option) for flag in each.opts}


def documented_flags(heading):
    assert f"{heading}\n" in MANUAL
    section = MANUAL.partition(f"{heading}\n")[2].partition("\n#")[0]
    return set(re.findall(r"--[a-z][a-z-]*", section))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_in_the_manual(name):
    documented = documented_flags("## Shared options") | documented_flags(f"### `{name}`")
    assert flags(COMMANDS[name]) | flags(main) <= documented


def test_every_json_field_is_in_the_manual(desk):
    desk.hold({})
    shown = desk.json("show", "r")
    [effect], [event] = shown["effects"], shown["events"]
    for name, fields in {"hold": effect["hold"], "effect": effect, "event": event}.items():
        assert f"| {name} | {', '.join(f'`{field}`' for field in fields)} |" in MANUAL


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help_parse(desk, name):
    examples = re.findall(rf"^ +effectgate {name}(.*)", desk.ok(*name.split(), "--help"), re.M)
    assert examples
    for example in examples:
        if example.strip().partition(" ")[0] in getattr(COMMANDS[name], "commands", ()):
            continue  # checked under its own name
        gate = ["--gate", "gate.db"] if "--gate" in flags(COMMANDS[name]) else []
        COMMANDS[name].make_context(name, [*gate, *shlex.split(example)])


# The first three make a gate, the next two take none, and the last is in test_agent_hook.py.
OTHERWISE = {"init", "serve", "token create", "claim install-hook", "mcp init", "claim hook"}
OTHERWISE |= {f"policy {name}" for name in ("prove", "diff", "explain", "schema")}  # no gate
OTHERWISE |= {f"audit {name}" for name in ("keygen", "sign", "export", "erase")}  # see journal/
OTHERWISE |= {"copy"}  # it takes two gates: see postgres/
OTHERWISE |= {"inbox"}  # it takes no namespace: see inbox/test_access.py
OTHERWISE |= {"hook"}  # it speaks Claude's protocol: see adapters/test_claude.py
OTHERWISE |= {"copy"}  # it takes no --gate: see postgres/test_copy.py


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - OTHERWISE))
def test_a_mistyped_path_never_becomes_a_gate(desk, tmp_path, name):
    arguments = [each for each in COMMANDS[name].params if isinstance(each, click.Argument)]
    ids = ["x" for each in arguments if each.name != "file"]  # a file stands in for the gate
    ids += ["--cursor", str(tmp_path / "typo.cursor")] if name == "webhook" else []
    ids += [str(tmp_path / "typo.archive"), "--before", "0s"] if name == "archive" else []
    words = [*name.split(), *ids, "--gate", str(tmp_path / "typo.db"), "--namespace", "default"]
    assert "There is no gate at" in json.loads(desk.error(*words, "--json"))["message"]
    assert not list(tmp_path.glob("typo*"))


def test_a_usage_error_is_one_line_or_json(desk):
    assert "--help" in desk.error("approve", status=2)
    assert json.loads(desk.error("pending", "--nope", "--json", status=2))["error"] == "UsageError"


@pytest.mark.parametrize(
    ("is_built", "switch", "words"),
    [
        (True, "1", "(C path"),
        (True, "0", "(Python path: EFFECTGATE_NATIVE=0"),
        (False, "1", "not built"),
    ],
)
def test_version_says_which_path_and_why(desk, monkeypatch, is_built, switch, words):
    monkeypatch.setattr(native, "IS_BUILT", is_built)
    monkeypatch.setenv("EFFECTGATE_NATIVE", switch)
    assert words in desk.ok("--version")


def run(*words, **env):
    return subprocess.run(
        [*PROGRAM, *words], env=os.environ | env, capture_output=True, check=True, encoding="ascii"
    ).stdout


@pytest.mark.parametrize("odd_id", ["a b'; touch oops; $(touch oops)", "--é'\\!\n\u202e1"])
def test_a_printed_command_resolves_its_own_doubt_and_does_nothing_else(desk, tmp_path, odd_id):
    with Gate(desk.path, Policy.parse('default = "allow"'), namespace="e u") as gate:
        gate.fail(gate.submit(odd_id, odd_id, "charge", {}).permit, TimeoutError())
        command = desk.ok("pending", "--namespace", "e u").splitlines()[-2]
        script = f'effectgate() {{ {shlex.join(PROGRAM)} "$@"; }}\n{command}'
        subprocess.run(["bash", "-c", script], cwd=tmp_path, check=True, capture_output=True)
        assert gate.lookup(odd_id, odd_id).state == "done"
    assert not (tmp_path / "oops").exists()


def test_output_survives_an_ascii_locale(desk):
    desk.hold({"to": "Zoë 😀"})
    assert r'to = "Zo\xeb \U0001f600"' in run("pending", "--gate", desk.path, **ASCII_LOCALE)
    [hold] = json.loads(run("pending", "--json", EFFECTGATE_URL=desk.path, **ASCII_LOCALE))
    assert hold["args"] == {"to": "Zoë 😀"}


def test_a_closed_pipe_is_quiet_and_stops_no_decision(desk):
    holds = [desk.hold({}, run=name) for name in "abc"]
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        words = [*PROGRAM, "approve", *holds, "--by", "dana", "--gate", desk.path]
        result = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"")
    assert desk.gate.pending() == []


def test_a_command_loads_no_other_command_and_nothing_slow_that_it_does_not_need(tmp_path):
    Gate(tmp_path / "gate.db").close()
    traced = [sys.executable, "-v", *PROGRAM[1:], "freeze", "--gate", tmp_path / "gate.db"]
    trace = subprocess.run(traced, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"^import '([\w.]+)'", trace, re.MULTILINE))
    assert "effectgate.cli.limits" in loaded
    unneeded = {"effectgate.cli.claims", "effectgate.claims.api", "effectgate.changes.api"}
    assert not loaded & {*unneeded, "sqlite_utils", "pydantic", "grpc", "z3"}
