import asyncio
import subprocess
import sys
import threading
from contextlib import closing
from typing import Literal

import pytest
from google.adk.agents import LiveRequestQueue, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.code_executors import BuiltInCodeExecutor, UnsafeLocalCodeExecutor
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import AgentTool, FunctionTool, ToolContext, google_search, url_context
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from mcp import StdioServerParameters

from adapters import adk_chat
from adapters.adk_chat import (
    MAIL,
    POLICY,
    POOL,
    REFUND,
    RUN,
    Chat,
    about,
    agent,
    confirming,
    landed,
    mail,
    refund,
    text,
    wipe,
)
from effectgate import Forbidden, Gate, GateError, Misuse, NotFound, NotPerformed, Refused
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from effectgate_adapters.google_adk import answer, resume
from effectgate_conformance.probes.wiring import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
gate, resumable = adk_chat.gate, adk_chat.resumable


@pytest.mark.parametrize("yes", [True, False])
@pytest.mark.parametrize("asker", ["policy", "tool", "both"])
@pytest.mark.parametrize("first", [True, False])
def test_sibling_waits_for_a_confirmation_and_shares_its_fate(gate, resumable, asker, yes, first):
    call, effect = (("wipe", {}), "wipe") if asker == "tool" else (REFUND, 9)
    tools = [mail, confirming(wipe), confirming(refund) if asker == "both" else refund]
    step = 1 if first else -1
    chat = Chat(agent([call, MAIL][::step], tools=tools), gate, resumable)
    requests = chat.send()
    assert (landed, chat.said) == ([], [])
    assert chat.send(answer(about(requests, call[0]), yes)) == []
    assert landed == ([effect, "ann"][::step] if yes else [])
    assert (chat.said, gate.pending()) == (["clerk"], [])


@pytest.mark.parametrize("tool", [refund, confirming(refund)])
def test_resuming_approves_nothing_until_the_gate_has_a_decision(gate, tool):
    chat = Chat(agent([REFUND, MAIL], tools=[tool, mail]), gate)
    requests = chat.send()
    assert chat.send(resume()) == [about(requests, "refund")]
    assert chat.send(answer(about(requests, "mail"), True)) == [about(requests, "refund")]
    assert landed == []
    gate.approve(gate.pending()[0].id, by="dana")
    for _ in range(2):
        assert chat.send(resume()) == []
    assert (landed, chat.said) == ([9, "ann"], ["clerk"])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
@pytest.mark.parametrize("name", ["refund", "mail"])
def test_each_of_several_answers_reaches_its_own_call(gate, resumable, order, name):
    calls = [(name, {"amount" if name == "refund" else "to": n}) for n in range(3)]
    chat = Chat(agent(calls, tools=[refund, confirming(mail)]), gate, resumable)
    requests = chat.send()
    for n in order:
        assert landed == []
        chat.send(answer(requests[n], n != 1))
    assert (landed, chat.said) == ([0, 2], ["clerk"])


def test_an_answer_delivered_twice_at_once_refunds_once(gate):
    chat = Chat(agent([REFUND]), gate)
    [request] = chat.send()

    async def twice():
        await asyncio.gather(*(chat.asend(answer(request, True), run_config=POOL) for _ in "12"))

    asyncio.run(twice())
    chat.send(answer(request, True))
    assert landed == [9]


def test_an_edit_is_what_runs_and_the_model_is_told(gate):
    chat = Chat(agent([REFUND]), gate)
    chat.send(answer(chat.send()[0], True, args={"amount": 5}))
    assert landed == [5]
    assert "A person changed this call" in chat.told["refund"]


def test_a_person_is_asked_about_the_arguments_that_callbacks_leave(gate):
    def double(tool, args, tool_context):
        if tool.name == "wipe":
            return {"result": "cached"}
        args.update({"amount": args["amount"] * 2} if "amount" in args else {})
        return None

    calls, tools = [("wipe", {}), REFUND, MAIL], [wipe, refund, mail]
    chat = Chat(agent(calls, tools=tools, before_tool_callback=double), gate)
    requests = chat.send()
    assert [hold.args for hold in gate.pending()] == [{"amount": 18}]
    chat.send(answer(about(requests, "refund"), True))
    assert landed == [18, "ann"]


@pytest.mark.parametrize("tools", [[mail], [mail, refund], [mail, confirming(refund)]])
def test_unknown_tools_and_bad_arguments_go_back_to_the_model(gate, tools):
    chat = Chat(agent([("refund", {}), MAIL], tools=tools), gate)
    assert chat.send() == []
    assert (landed, gate.pending()) == (["ann"], [])
    assert "error" in chat.told["refund"]


def test_a_new_message_withdraws_the_hold_and_a_late_yes_runs_nothing(gate):
    chat = Chat(agent([REFUND], [MAIL]), gate)
    [request] = chat.send()
    chat.send(text("Never mind."))
    assert gate.pending() == []
    chat.send(answer(request, True))
    assert landed == ["ann"]


def test_a_call_repeated_after_its_result_runs_again(gate):
    chat = Chat(agent([MAIL], [MAIL, MAIL]), gate)
    chat.send(run_config=RunConfig(streaming_mode=StreamingMode.SSE))
    assert landed == ["ann"] * 3


def test_the_gates_approval_is_not_the_confirmation_that_a_tool_asks_for(gate, resumable):
    def refund(amount: int, tool_context: ToolContext):
        if tool_context.tool_confirmation is None:
            tool_context.request_confirmation(hint="Which card?")
            return "Asked."
        return landed.append(tool_context.tool_confirmation.payload["reason"])

    chat = Chat(agent([REFUND, MAIL], tools=[refund, mail]), gate, resumable)
    again = chat.send(answer(about(chat.send(), "refund"), True))
    assert (landed, chat.said) == ([], [])
    chat.send(answer(about(again, "refund"), True, reason="visa"))
    assert landed == ["visa", "ann"]


def test_a_body_with_two_holds_pauses_twice_and_keeps_later_agents_back(gate, resumable):
    gated = gate.effect(refund)

    def settle():
        return [gated(1), gated(2)]

    steps = [agent([("settle", {})], tools=[settle]), agent(name="closer")]
    chat = Chat(SequentialAgent(name="all", sub_agents=steps), gate, resumable)
    [second] = chat.send(answer(chat.send()[0], True))
    assert (landed, chat.said) == ([1], [])
    assert chat.send(answer(second, True)) == []
    assert (landed, chat.said[0]) == ([1, 2], "clerk")


def test_another_process_resumes_from_a_persistent_session(gate, tmp_path):
    sessions = SqliteSessionService(str(tmp_path / "sessions.db"))
    Chat(agent([REFUND, MAIL]), gate, sessions=sessions).send()
    gate.approve(gate.pending()[0].id, by="dana")
    worker = subprocess.run(
        [sys.executable, adk_chat.__file__, tmp_path], capture_output=True, text=True
    )
    assert worker.stdout == "[9, 'ann']\n", worker.stderr
    Chat(agent([REFUND, MAIL]), gate, sessions=sessions).send(resume())
    assert landed == []


def test_a_cancelled_thread_is_fenced_and_its_late_result_recorded(gate):
    started, cancelled = threading.Event(), threading.Event()

    def slow():
        started.set()
        cancelled.wait(10)
        with pytest.raises(Refused):
            gate.effect(wipe)()
        return "late"

    async def play():
        chat = Chat(agent([("slow", {}), MAIL], tools=[slow, mail]), gate)
        task = asyncio.create_task(chat.asend(run_config=POOL))
        await asyncio.to_thread(started.wait, 10)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(play())
    assert landed == []
    assert [e.result for e in gate.timeline(RUN).effects if e.state == "done"] == ["late"]


def as_text(tool, args, tool_context, error):
    return {"error": str(error)}


def test_an_exception_that_a_callback_makes_text_is_recorded_as_it_is(gate):
    def pay():
        raise TimeoutError("no reply")

    chat = Chat(agent([("pay", {})], tools=[pay], on_tool_error_callback=as_text), gate)
    chat.send()
    assert "no reply" in chat.told["pay"]
    assert [effect.state for effect in gate.timeline(RUN).effects] == ["in_doubt"]


@pytest.mark.parametrize("calls", [[MAIL], [MAIL, MAIL]])
def test_a_closed_gates_error_gets_past_error_callbacks(gate, calls):
    chat = Chat(agent(calls, on_tool_error_callback=as_text), gate)
    gate.close()
    with pytest.raises(GateError):
        chat.send()
    assert (landed, chat.said) == ([], [])


class Later(BaseToolset):
    def __init__(self, *tools, **more):
        super().__init__(**more)
        self.tools = tools

    async def get_tools(self, readonly_context=None):
        return list(self.tools)


def test_the_sync_entry_point_gates_a_toolset_in_the_enclosing_run(gate):
    root = agent([MAIL], [REFUND], tools=[Later(FunctionTool(refund), FunctionTool(mail))])
    with gate.run("ticket"):
        list(Chat(root, gate).runner.run(user_id="ann", session_id="s", new_message=text()))
    assert (landed, [hold.run for hold in gate.pending()]) == (["ann"], ["ticket"])


def test_a_tool_shared_with_an_unguarded_runner_is_not_gated_there(gate):
    root = agent([REFUND], tools=[FunctionTool(refund)])
    Chat(root, gate).send()
    sessions = InMemorySessionService()
    plain = Runner(app_name="x", agent=root, session_service=sessions, auto_create_session=True)
    list(plain.run(user_id="ann", session_id="s", new_message=text()))
    assert landed == [9]


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("google_search", {"tools": [google_search]}),
        ("code_execution", {"code_executor": BuiltInCodeExecutor()}),
        ("code_execution", {"code_executor": UnsafeLocalCodeExecutor()}),
        ("alone", {"tools": [AgentTool(agent(name="alone"), include_plugins=False)]}),
    ],
)
def test_what_cannot_be_gated_is_refused_at_set_up_unless_named(gate, name, keywords):
    root = agent(sub_agents=[agent(name="sub", tools=[AgentTool(agent(name="in", **keywords))])])
    with pytest.raises(Misuse, match=f"{name} cannot be gated"):
        Chat(root, gate)
    Chat(root, gate, ungated=[name])


def test_a_built_in_tool_from_a_toolset_is_refused_before_the_model_is_called(gate):
    root = agent([MAIL], tools=[mail, Later(url_context)])
    root.model.model = "gemini-2.5-scripted"
    with pytest.raises(Misuse, match="url_context cannot be gated"):
        Chat(root, gate).send()
    assert landed == []


def test_a_live_session_is_refused(gate):
    async def live():
        events = Chat(agent([MAIL]), gate).runner.run_live(
            user_id="ann", session_id="s", live_request_queue=LiveRequestQueue()
        )
        await anext(events)

    with pytest.raises(RuntimeError, match="Live sessions cannot be gated"):
        asyncio.run(live())


def test_an_answer_to_no_request_is_an_error(gate):
    chat = Chat(agent([REFUND]), gate)
    [request] = chat.send()
    with pytest.raises(NotFound, match="no request with the id 'typo'"):
        chat.send(answer(request.model_copy(update={"id": "typo"}), True))
    assert landed == []


def test_a_call_repeated_after_an_abort_hid_its_result_is_held(gate):
    abort = asyncio.Event()

    async def hang(tool, args, tool_context, tool_response):
        if not abort.is_set():
            abort.set()
            await asyncio.Event().wait()

    chat = Chat(agent([MAIL], [MAIL], after_tool_callback=hang), gate)
    chat.send(abort_signal=abort)
    assert len(chat.send(text("Again."))) == 1
    assert landed == ["ann"]


def test_a_business_key_replays_in_a_later_turn(gate):
    chat = Chat(agent([MAIL], [MAIL]), gate, keys={"mail": lambda to: to})
    chat.send()
    assert (landed, chat.told["mail"]) == (["ann"], "{'result': 'sent'}")


def test_a_model_that_reuses_one_id_is_asked_about_each_call(gate):
    root = agent()
    root.model.script = [[Scripted("same", "refund", {"amount": n})] for n in (1, 1, 2)]
    chat = Chat(root, gate)
    [first] = chat.send()
    [second] = chat.send(answer(first, True))
    assert chat.send(answer(first, True)) == [second]
    assert landed == [1]
    [third] = chat.send(answer(second, True))
    chat.send(answer(third, True))
    assert landed == [1, 1, 2]


def test_a_decision_within_the_wait_needs_no_pause(gate):
    async def play():
        sending = asyncio.create_task(Chat(agent([REFUND, MAIL]), gate, wait=30).asend())
        while not (holds := await gate.aio.pending()):
            await asyncio.sleep(0.001)
        await gate.aio.approve(holds[0].id, by="dana")
        return await sending

    assert (asyncio.run(play()), landed) == ([], [9, "ann"])


def test_an_edit_that_fails_validation_is_recorded_as_failed(gate, monkeypatch):
    monkeypatch.setenv("ADK_ENABLE_FUNCTION_TOOL_ARG_VALIDATION", "1")

    def refund(amount: Literal[9]):
        landed.append(amount)

    chat = Chat(agent([("refund", {"amount": "lots"})], [REFUND], tools=[refund]), gate)
    [request] = chat.send()
    chat.send(answer(request, True, args={"amount": 5}))
    assert (landed, [each.state for each in gate.timeline(RUN).effects]) == ([], ["failed"])
    assert "should be 9" in chat.told["refund"]


def test_a_turn_goes_on_after_a_call_that_did_nothing(gate):
    def pay():
        raise NotPerformed("busy")

    Chat(agent([("pay", {}), MAIL], tools=[pay, mail], on_tool_error_callback=as_text), gate).send()
    assert landed == ["ann"]


def test_two_calls_with_one_id_are_both_resumed(gate):
    root = agent()
    root.model.script = [[Scripted("same", *REFUND), Scripted("same", *MAIL)]]
    chat = Chat(root, gate)
    chat.send(answer(about(chat.send(), "refund"), True))
    assert landed == [9, "ann"]


MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")
@server.tool()
def refund(amount: int) -> str:
    return f"refunded {amount}"
@server.tool()
def decline() -> str:
    raise ValueError("no")
@server.tool()
def die() -> str:
    os._exit(0)
server.run()
"""


def test_an_mcp_toolsets_calls_are_held_and_their_errors_recorded(gate):
    server = StdioServerParameters(command=sys.executable, args=["-c", MCP_SERVER])
    toolset = McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=60))
    chat = Chat(agent([REFUND, ("decline", {}), ("die", {})], tools=[toolset]), gate)

    async def play():
        async with chat.runner:
            requests = await chat.asend()
            assert "refunded" not in chat.told["refund"]
            await chat.asend(answer(about(requests, "refund"), True))

    asyncio.run(play())
    assert "refunded 9" in chat.told["refund"]
    states = {effect.tool: effect.state for effect in gate.timeline(RUN).effects}
    assert states == {"refund": "done", "decline": "failed", "die": "in_doubt"}


def test_an_agents_token_pauses_and_needs_an_approver_to_answer(tmp_path):
    landed.clear()
    path, sessions = tmp_path / "served.db", InMemorySessionService()
    with Server(path, "127.0.0.1:0", {"default": POLICY}) as server:
        with closing(TokenStore(path)) as tokens:
            keys = [tokens.create(role, role, "default") for role in ("agent", "approver")]
        with Gate(server.url, token=keys[0]) as gate, Gate(server.url, token=keys[1]) as approver:
            chat = Chat(agent([REFUND, MAIL]), gate, sessions=sessions)
            yes = answer(about(chat.send(), "refund"), True)
            with pytest.raises(Forbidden):
                chat.send(yes)
            assert landed == []
            Chat(agent([REFUND, MAIL]), gate, sessions=sessions, approver=approver).send(yes)
    assert landed == [9, "ann"]
