"""Scripted hook events, checked against the SDK's own types. The Claude CLI is never started."""

import asyncio
import json
import subprocess
import sys
import typing
import uuid

import pytest
from claude_agent_sdk import ClaudeAgentOptions, PermissionResultAllow, PermissionResultDeny, types
from click.testing import CliRunner

from adapters.test_every_framework import AIRLINE, ROOT, WRITES
from api.conftest import served, serving  # noqa: F401
from effectgate import Gate, Policy
from effectgate.cli import main
from effectgate_adapters.claude import Hooks, guard

POLICY = Policy.parse('default = "allow"\n[[rule]]\ntool = "refund"\nthen = "ask"')
RUN = "claude/s"


def check(value, kind):
    hints = typing.get_type_hints(kind)
    assert kind.__required_keys__ <= value.keys() <= hints.keys()
    for name, field in value.items():
        if typing.get_origin(hints[name]) is typing.Literal:
            assert field in typing.get_args(hints[name])
        elif hints[name] in (str, bool):
            assert isinstance(field, hints[name])


def event(name, session="s", **fields):
    made = {"hook_event_name": name, "session_id": session, "transcript_path": "t", "cwd": "."}
    check(made | fields, getattr(types, f"{name}HookInput"))
    return made | fields


def use(id, tool="mail", args=None):
    return {"tool_use_id": id, "tool_name": tool, "tool_input": args or {"n": 1}}


class Claude:
    """Does with the hooks' answers what the protocol says. `done` is the outside world."""

    def __init__(self, gate, prompt=None, **keywords):
        self.options, self.done = (
            guard(ClaudeAgentOptions(can_use_tool=prompt), gate, **keywords),
            [],
        )

    async def fire(self, name, **fields):
        [callback] = self.options.hooks[name][-1].hooks
        self.output = await callback(event(name, **fields), fields.get("tool_use_id"), {})
        check(self.output, types.SyncHookJSONOutput)
        if specific := self.output.get("hookSpecificOutput", {}):
            check(specific, getattr(types, f"{name}HookSpecificOutput"))
        return specific

    async def start(self, call, **fields):
        answer = await self.fire("PreToolUse", **call, **fields)
        assert answer.get("permissionDecision") in (None, "deny", "ask")
        if answer.get("permissionDecision") == "deny":
            return answer["permissionDecisionReason"]
        args = answer.get("updatedInput", call["tool_input"])
        if prompt := self.options.can_use_tool:
            context = types.ToolPermissionContext(tool_use_id=call["tool_use_id"])
            if (result := await prompt(call["tool_name"], args, context)).behavior == "deny":
                return result.message
        self.done.append((call["tool_name"], args))
        return None

    async def call(self, call, **fields):
        if (denial := await self.start(call, **fields)) is None:
            await self.fire("PostToolUse", **call, **fields, tool_response="sent")
        return denial

    async def stop(self):
        await self.fire("Stop", stop_hook_active=False)


def awaited(test):
    def run(gate):
        asyncio.run(test(gate))

    return run


@pytest.fixture(params=["file", "sidecar"])
def gate(request, tmp_path):
    url, token = tmp_path / "gate.db", None
    if request.param == "sidecar":
        url, tokens = request.getfixturevalue("served")
        token = tokens.create("dana", "admin", uuid.uuid4().hex)
    with Gate(url, POLICY, token=token) as gate:
        yield gate


async def until(condition):
    async with asyncio.timeout(20):
        while not (found := condition()):
            await asyncio.sleep(0.005)
    return found


@awaited
async def test_a_repeat_takes_up_an_edited_approval_once(gate):
    claude = Claude(gate)
    assert "effectgate approve" in await claude.call(use("1", "refund"))
    assert "is held" in await claude.call(use("2", "refund"))
    assert "waits until" in await claude.call(use("3"))
    await claude.stop()
    [hold] = gate.pending()
    gate.approve(hold.id, by="dana", args={"n": 2})
    await asyncio.gather(claude.call(use("4", "refund")), claude.call(use("5", "refund")))
    assert "is held" in await claude.call(use("6", "refund"))
    assert (claude.done, gate.doubts()) == ([("refund", {"n": 2})], [])


@awaited
async def test_a_rejection_is_told_and_later_calls_are_judged_afresh(gate):
    claude = Claude(gate)
    await claude.call(use("1", "refund"))
    await claude.call(use("2"))
    gate.reject(gate.pending()[0].id, by="dana", reason="too much")
    assert "too much" in await claude.call(use("3", "refund"))
    await claude.call(use("4"))
    assert claude.done == [("mail", {"n": 1})]


@awaited
async def test_an_answered_call_can_be_repeated_but_the_same_event_runs_once(gate):
    claude = Claude(gate)
    await claude.start(use("1"))
    assert "being performed" in await claude.start(use("1"))
    await claude.fire("PostToolUseFailure", **use("1"), error="no such address")
    assert await claude.call(use("2")) is None
    assert "already done" in await claude.call(use("2"))
    await claude.call(use("3"))
    assert (len(claude.done), gate.pending(), gate.doubts()) == (3, [], [])


@pytest.mark.parametrize("how", ["stop", "end", "lease", "interrupt", "timeout"])
def test_a_call_with_no_sure_outcome_is_a_doubt_and_its_repeat_a_twin(gate, how):
    async def scenario():
        claude = Claude(gate, lease=1 if how == "lease" else 3600)
        await claude.start(use("1"))
        if how == "stop":
            await claude.stop()
        elif how == "end":
            await Hooks(gate).end("s")
        elif how != "lease":
            error = "Request timed out" if how == "timeout" else ""
            await claude.fire("PostToolUseFailure", **use("1"), error=error, is_interrupt=not error)
        [doubt] = await until(gate.doubts)
        await claude.call(use("2"))
        assert (len(claude.done), gate.pending()[0].twin_of) == (1, (RUN, doubt.key))

    asyncio.run(scenario())


@awaited
async def test_a_late_outcome_settles_its_doubt_and_stop_spares_subagents(gate):
    claude = Claude(gate)
    await claude.start(use("1"))
    await claude.start(use("2", "log"), agent_id="a")
    await claude.stop()
    assert [doubt.tool for doubt in gate.doubts()] == ["mail"]
    await claude.fire("PostToolUse", **use("1"), tool_response="sent")
    assert (await claude.call(use("3")), gate.doubts()) == (None, [])


@pytest.mark.parametrize("how", ["approve", "stop", "cancel", "abort"])
def test_a_waiting_call_runs_on_approval_unless_it_was_fenced(gate, how):
    async def scenario():
        claude = Claude(gate, wait=20)
        waiting = asyncio.create_task(claude.call(use("1", "refund")))
        [hold] = await until(gate.pending)
        if how == "stop":
            await claude.stop()
        elif how == "abort":
            waiting.cancel()
            await asyncio.wait([waiting])
        gate.cancel(RUN) if how == "cancel" else gate.approve(hold.id, by="dana")
        await asyncio.wait([waiting])
        assert len(claude.done) == (how == "approve")
        if how != "approve":
            await claude.call(use("2", "refund"))
        assert (len(claude.done), gate.doubts()) == (how != "cancel", [])

    asyncio.run(scenario())


@awaited
async def test_claudes_own_prompt_can_refuse_without_a_doubt_but_not_edit(gate):
    answers = [PermissionResultDeny(message="no"), PermissionResultAllow(updated_input={"n": 9})]

    async def prompt(*_):
        if not answers:
            gate.cancel(RUN)
        return answers.pop(0) if answers else PermissionResultAllow()

    claude = Claude(gate, prompt)
    await claude.call(use("0", "refund"))
    gate.approve(gate.pending()[0].id, by="dana")
    for id, words in enumerate(["no", "was changed", "was cancelled"], 1):
        assert words in await claude.call(use(str(id), "refund"))
    await claude.stop()
    assert (claude.done, gate.doubts()) == ([], [])


def test_an_agents_token_is_enough_and_nothing_runs_once_the_sidecar_has_stopped():
    with serving() as (url, tokens):
        Gate(url, POLICY, token=tokens.create("dana", "admin", "default")).close()
        gate = Gate(url, token=tokens.create("agent", "agent", "default"), deadline=0.5)
        claude = Claude(gate)
        assert [asyncio.run(claude.call(use(id))) for id in "12"] == [None, None]
    assert "Unreachable" in asyncio.run(claude.call(use("3")))
    gate.close()
    assert (len(claude.done), claude.output["continue_"]) == (2, False)
    assert claude.options.hooks["PreToolUse"][-1].on_failure == "block"


def test_the_recorded_runs_make_exactly_their_writes(data_dir, tmp_path):
    runs = list(map(json.loads, (data_dir / "tau-airline.jsonl").read_text().splitlines()))

    async def replay(claude):
        for run in runs:
            for call in run["calls"]:
                made = use(call["id"], call["tool"]) | {"tool_input": call["args"]}
                assert await claude.call(made, session=str(run["run"])) is None

    with Gate(tmp_path / "gate.db", Policy.parse(AIRLINE)) as gate:
        asyncio.run(replay(claude := Claude(gate)))
        assert (gate.pending(), gate.doubts()) == ([], [])
    assert claude.done == [(call["tool"], call["args"]) for run in runs for call in run["calls"]]
    assert sum(tool.startswith(WRITES) for tool, _ in claude.done) == 121


def command(url, given, *words):
    """In a process of its own, in which the SDK cannot be imported."""
    code = (
        "import sys; sys.modules['claude_agent_sdk'] = None; import effectgate.cli as c; c.main()"
    )
    words = [sys.executable, "-c", code, "hook", "--gate", url, *words]
    return subprocess.run(words, input=json.dumps(given), capture_output=True, text=True)


def test_the_commands_permit_outlives_its_process(tmp_path):
    with Gate(url := tmp_path / "gate.db", POLICY) as gate:
        held = json.loads(command(url, event("PreToolUse", **use("1", "refund"))).stdout)
        assert held["hookSpecificOutput"]["permissionDecision"] == "deny"
        hold = gate.approve(gate.pending()[0].id, by="dana")
        released = command(url, event("PreToolUse", **use("2", "refund")))
        assert (released.returncode, released.stdout) == (0, "")
        assert gate.lookup(RUN, hold.key).state == "running"
        command(url, event("PostToolUse", **use("2", "refund"), tool_response="paid"))
        effect = gate.lookup(RUN, hold.key)
        assert (effect.state, effect.result, effect.permits) == ("done", "paid", 1)


@pytest.mark.parametrize(
    ("given", "status"),
    [
        (json.dumps(event("PreToolUse", **use("1"))), 2),
        ('{"hook_event_name": "PreToolUse", "session_id": "s"}', 2),
        ("{", 2),
        (json.dumps(event("Stop", stop_hook_active=False)), 1),
    ],
)
def test_the_command_blocks_on_failure_but_lets_claude_stop(tmp_path, given, status):
    ran = CliRunner().invoke(main, ["hook", "--gate", str(tmp_path / "none.db")], input=given)
    assert (ran.exit_code, ran.stdout, ran.stderr[:10]) == (status, "", "effectgate")


def test_the_command_blocks_when_it_times_out():
    words = [sys.executable, "-m", "effectgate", "hook", "--timeout", "1"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as hook:
        assert (hook.wait(30), b"within 1 s" in hook.stderr.read()) == (2, True)


def test_the_example_runs(tmp_path):
    example = ROOT / "examples" / "claude_hooks.py"
    ran = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert "'amount': 500" in ran.stdout, ran.stderr


@awaited
async def test_a_session_that_has_ended_leaves_no_cells(gate):
    claude = Claude(gate)
    await claude.call(use("1"))
    assert gate.memory.scan("claude/") == {}
    await claude.call(use("2", "refund"))
    gate.approve(gate.pending()[0].id, by="dana")
    for _ in range(2):  # the second is the same event again
        await claude.call(use("3", "refund"))
    await Hooks(gate).end("s")
    assert [tool for tool, _ in claude.done] == ["mail", "refund"]
    assert [key for key in gate.memory.scan("claude/") if "/like/" not in key] == []
