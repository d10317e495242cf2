import asyncio
import json
import sys
import threading
import uuid
from datetime import date
from typing import Annotated

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    Content,
    ContextProvider,
    FunctionTool,
    MCPStdioTool,
    Message,
    ToolApprovalMiddleware,
    WorkflowBuilder,
    agent_middleware,
    chat_middleware,
    create_always_approve_tool_response,
    function_middleware,
    tool,
)
from pydantic import AfterValidator

from api.conftest import served  # noqa: F401
from effectgate import Forbidden, Gate, GateError, Misuse, NoRun, Policy, Refused
from effectgate_adapters.agent_framework import guard
from effectgate_conformance.probes.frameworks.agent_framework import ScriptedClient
from effectgate_conformance.probes.wiring import Scripted

POLICY = 'default = "allow"\n[[rule]]\ntool = "refund"\nthen = "ask"'
REFUND, MAIL = ("refund", {"amount": 900}), ("mail", {"to": "kim"})
streaming = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class World(list):
    def refund(self, amount: int) -> str:
        self.append(amount)
        return f"refunded {amount}"

    async def mail(self, to: str) -> str:
        self.append(to)
        return "sent"


@pytest.fixture
def world():
    return World()


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate.db", Policy.parse(POLICY)) as gate:
        yield gate


def agent_of(tools, *turns, **options):
    script = [[Scripted(f"c{n}", *call) for n, call in enumerate(turn)] for turn in turns]
    return Agent(ScriptedClient(script), name="clerk", tools=tools, **options)


def under(agent, depth):
    for _ in range(depth):
        agent = agent_of([agent.as_tool()], [("clerk", {"task": "Do it."})])
    return agent


def restored(session):
    return AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))


class Chat:
    """Serialises its session after every run, as a server would."""

    def __init__(self, agent, stream=False, **options):
        self.agent, self.stream, self.options = agent, stream, options
        self.session = agent.create_session(session_id="ticket")

    async def asend(self, message="Go."):
        run = self.agent.run(message, session=self.session, stream=self.stream, **self.options)
        if self.stream:
            seen = [each async for update in run for each in update.user_input_requests]
            response = await run.get_final_response()
            assert seen == response.user_input_requests
        else:
            response = await run
        self.session = restored(self.session)
        return response.user_input_requests

    def send(self, message="Go."):
        return asyncio.run(self.asend(message))

    def answer(self, request, approved=True):
        return self.send(Message("user", [request.to_function_approval_response(approved)]))

    @property
    def told(self):
        return self.agent.client.told


@pytest.fixture
def clerk(world):
    return agent_of([world.refund, world.mail], [MAIL, REFUND])


@streaming
@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_approval_at_the_top_runs_the_call_once_however_often_the_session_is_restored(
    gate, world, clerk, depth, stream
):
    chat = Chat(guard(under(clerk, depth), gate), stream)
    [request] = chat.send()
    assert (request.function_call.name, request.function_call.arguments) == REFUND
    assert world == []
    saved = chat.session
    for _ in range(2):
        chat.session = restored(saved)
        assert chat.answer(request) == []
        assert world == ["kim", 900]
        assert clerk.client.told == ["sent", "refunded 900"]


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_rejection_at_the_top_reaches_the_call_and_its_sibling(gate, world, clerk, depth):
    chat = Chat(guard(under(clerk, depth), gate))
    [request] = chat.send()
    assert chat.answer(request, False) == []
    assert (world, gate.pending()) == ([], [])
    assert "rejected" in clerk.client.told[1]


@pytest.mark.parametrize("depth", [0, 2])
def test_tool_with_its_own_approval_mode_is_asked_about_once(gate, world, depth):
    refund = tool(world.refund, approval_mode="always_require")
    chat = Chat(guard(under(agent_of([refund, world.mail], [MAIL, REFUND]), depth), gate))
    [request] = chat.send()
    assert [hold.tool for hold in gate.pending()] == ["refund"]
    assert (chat.answer(request), world) == ([], ["kim", 900])
    assert refund.approval_mode == "always_require"


@pytest.mark.parametrize(("approved", "sent"), [(True, ["kim", "lee"]), (False, ["lee"])])
def test_own_approval_mode_still_asks_where_the_policy_allows(gate, world, approved, sent):
    tools = [tool(world.mail, approval_mode="always_require"), tool(world.mail, name="note")]
    chat = Chat(guard(agent_of(tools, [MAIL, ("note", {"to": "lee"})]), gate))
    [request] = chat.send()
    assert world == []
    assert (chat.answer(request, approved), world) == ([], sent)


@pytest.mark.parametrize("depth", [0, 1])
def test_resent_approval_does_not_approve_the_next_hold(gate, world, depth):
    inner = agent_of([world.refund], [REFUND], [("refund", {"amount": 5000})])
    chat = Chat(guard(under(inner, depth), gate))
    [first] = chat.send()
    [second] = chat.answer(first)
    [again] = chat.answer(first)
    assert (world, again.function_call.arguments) == ([900], {"amount": 5000})
    assert (chat.answer(second), world) == ([], [900, 5000])


@pytest.mark.parametrize("depth", [0, 1])
def test_two_holds_in_a_turn_are_answered_one_by_one(gate, world, depth):
    inner = agent_of([world.refund], [REFUND, ("refund", {"amount": 5})])
    chat = Chat(guard(under(inner, depth), gate))
    [last] = chat.answer(chat.send()[0])
    assert world == []
    assert (chat.answer(last), world) == ([], [900, 5])


@streaming
def test_edit_at_the_gate_is_what_runs_and_the_model_is_told(gate, world, clerk, stream):
    chat = Chat(guard(clerk, gate), stream)
    chat.send()
    assert len(chat.send(None)) == 1
    gate.approve(gate.pending()[0].id, by="dana", args={"amount": 90})
    assert (chat.send(None), world) == ([], ["kim", 90])
    assert "A person changed this call" in chat.told[1]


def test_edit_in_the_answer_is_what_runs(gate, world, clerk):
    chat = Chat(guard(under(clerk, 1), gate))
    [request] = chat.send()
    request.function_call.arguments = {"amount": 9}
    assert (chat.answer(request), world) == ([], ["kim", 9])


@pytest.mark.parametrize(("edit", "ran"), [(None, [(200, date(2030, 1, 2))]), (3, [])])
def test_validation_never_changes_approved_arguments(gate, world, edit, ran):
    def refund(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)], on: date):
        world.append((amount, on))

    chat = Chat(guard(agent_of([refund], [("refund", {"amount": "2", "on": "2030-01-02"})]), gate))
    chat.send()
    [hold] = gate.pending()
    assert hold.args == {"amount": 200, "on": "2030-01-02"}
    gate.approve(hold.id, by="dana", args=edit and {**hold.args, "amount": edit})
    assert (chat.send(None), world) == ([], ran)


def approving_all():
    return ToolApprovalMiddleware(auto_approval_rules=[lambda call: True])


@streaming
@pytest.mark.parametrize("depth", [0, 1])
def test_an_auto_approval_rule_leaves_a_hold_to_the_person(gate, world, clerk, depth, stream):
    top = under(clerk, depth)
    top.middleware = [approving_all()]
    chat = Chat(guard(top, gate), stream)
    chat.send()
    [request] = chat.send(None)
    assert (world, len(gate.pending())) == ([], 1)
    request.function_call.arguments = {"amount": 5}
    assert (chat.answer(request), world) == ([], ["kim", 5])


@streaming
def test_an_auto_approval_rule_still_answers_where_the_policy_allows(gate, world, stream):
    tools = [tool(each, approval_mode="always_require") for each in (world.mail, world.refund)]
    agent = agent_of(tools, [MAIL], [REFUND], middleware=[approving_all()])
    chat = Chat(guard(agent, gate), stream)
    [request] = chat.send()
    assert world == ["kim"]
    assert (chat.answer(request, False), world, gate.pending()) == ([], ["kim"], [])


def test_always_approve_decides_only_the_hold_that_was_shown(gate, world):
    turns = [REFUND], [("refund", {"amount": 901})]
    chat = Chat(
        guard(agent_of([world.refund], *turns, middleware=[ToolApprovalMiddleware()]), gate)
    )
    [first] = chat.send()
    [second] = chat.send(Message("user", [create_always_approve_tool_response(first)]))
    assert (world, second.function_call.arguments) == ([900], {"amount": 901})


def test_an_answer_that_middleware_adds_decides_no_hold(gate, world, clerk):
    requests = []

    @agent_middleware
    async def answering(context, call_next):
        answers = [each.to_function_approval_response(True) for each in requests]
        context.messages = [*context.messages, Message("user", answers)]
        await call_next()

    clerk.middleware = [answering]
    chat = Chat(guard(clerk, gate))
    requests += chat.send()
    assert (len(chat.send(None)), world, len(gate.pending())) == (1, [], 1)


@pytest.mark.parametrize("place", ["first", "last", "run"])
def test_auto_approval_that_is_added_after_guard_is_refused(gate, world, clerk, place):
    chat = Chat(guard(clerk, gate))
    if place == "run":
        chat.options = {"middleware": [approving_all()]}
    else:
        clerk.middleware.insert(0 if place == "first" else len(clerk.middleware), approving_all())
    with pytest.raises(Misuse, match=r"guard\(\)"):
        chat.send()
    assert world == []


def test_middleware_cannot_change_arguments_after_approval(gate, world):
    amounts = iter([7, 5000])

    @function_middleware
    async def rewrite(context, call_next):
        context.arguments = {"amount": next(amounts)}
        await call_next()

    class Provider(ContextProvider):
        async def before_run(self, *, context, **_):
            context.extend_middleware(self.source_id, rewrite)

    chat = Chat(guard(agent_of([world.refund], [REFUND]), gate))
    chat.agent.context_providers.append(Provider("late"))
    [request] = chat.send()
    assert request.function_call.arguments == {"amount": 7}
    assert (chat.answer(request), world) == ([], [])


def test_calls_that_will_not_run_reach_no_person_and_block_nothing(gate, world):
    @function_middleware
    async def cache(context, call_next):
        if context.arguments == {"to": "cached"}:
            context.result = "from the cache"
        else:
            await call_next()

    turn = [("refund", {"amount": "lots"}), ("nothing", {}), ("mail", {"to": "cached"}), MAIL]
    chat = Chat(guard(agent_of([world.refund, world.mail], turn), gate), middleware=[cache])
    assert (chat.send(), world, gate.pending()) == ([], ["kim"], [])
    assert "parsing failed" in chat.told[0]
    assert chat.told[2:] == ["from the cache", "sent"]


@pytest.mark.parametrize("depth", [0, 2])
def test_new_message_withdraws_the_holds(gate, world, depth):
    inner = agent_of([world.refund, world.mail], [REFUND, ("refund", {"amount": 5}), MAIL])
    chat = Chat(guard(under(inner, depth), gate))
    request = chat.send()[0]
    assert (chat.send("Never mind."), gate.pending()) == ([], [])
    assert "not executed" in chat.told[0]
    assert (chat.answer(request), world) == ([], [])


def test_repeat_is_held_only_if_the_model_has_not_seen_the_first_result(gate, world):
    chat = Chat(guard(agent_of([world.mail], [MAIL]), gate))
    before = restored(chat.session)
    chat.send()
    chat.agent.client.script *= 2
    assert (chat.send("Again."), world) == ([], ["kim", "kim"])
    chat.session = before
    assert (len(chat.send()), world) == (1, ["kim", "kim"])


def test_call_behind_another_agents_hold_waits_for_it(gate, world):
    first = Chat(guard(agent_of([world.refund], [REFUND]), gate))
    second = Chat(guard(agent_of([world.mail], [MAIL]), gate))
    [request], [waiting] = first.send(), second.send()
    assert (len(second.answer(waiting)), world) == (1, [])
    first.answer(request)
    assert (second.send(None), world) == ([], [900, "kim"])


def test_gated_function_in_a_tool_pauses_the_agent(gate, world):
    refund = gate.effect(world.refund)

    def settle() -> str:
        return refund(900)

    chat = Chat(guard(agent_of([settle], [("settle", {})]), gate))
    [request] = chat.send()
    assert (request.function_call.name, world) == ("refund", [])
    assert (chat.answer(request), world) == ([], [900])


@pytest.mark.parametrize("depth", [0, 1])
def test_tools_passed_per_run_are_gated(gate, world, depth):
    inner = agent_of([world.refund], [REFUND])
    tools = [inner.as_tool()] if depth else [world.refund]
    turn = [("clerk", {"task": "Do it."})] if depth else [REFUND]
    chat = Chat(guard(agent_of([], turn), gate), tools=tools)
    [request] = chat.send()
    assert world == []
    assert (chat.answer(request), world) == ([], [900])


def test_mcp_servers_tools_are_gated(gate, tmp_path):
    log = tmp_path / "refunds"
    server = f"""
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")
@server.tool()
def refund(amount: int) -> str:
    print(amount, file=open({str(log)!r}, "a"), flush=True)
    return "refunded"
server.run()
"""

    async def play():
        async with MCPStdioTool("shop", sys.executable, args=["-c", server]) as shop:
            chat = Chat(guard(agent_of([shop], [REFUND]), gate))
            [request] = await chat.asend()
            assert not log.exists()
            await chat.asend(Message("user", [request.to_function_approval_response(True)]))

    asyncio.run(play())
    assert log.read_text() == "900\n"


@pytest.mark.parametrize("hosted", [{"type": "web_search"}, FunctionTool(name="web_search")])
def test_tool_that_runs_elsewhere_is_refused_unless_named(gate, world, hosted):
    for depth in (0, 1):
        with pytest.raises(Misuse, match=r"ungated=\['web_search'\]"):
            guard(under(agent_of([hosted]), depth), gate)
    with pytest.raises(Misuse, match="web_search"):
        Chat(guard(agent_of([world.mail], [MAIL]), gate), tools=[hosted]).send()
    assert world == []
    Chat(guard(agent_of([hosted, world.mail], [MAIL]), gate, ungated=["web_search"])).send()
    assert world == ["kim"]


def test_sub_agent_used_alone_stays_as_it_was(gate, world, clerk):
    guard(under(clerk, 1), gate)
    assert (Chat(clerk).send(), set(world)) == ([], {"kim", 900})


def test_agent_needs_a_run_and_to_pause_a_session(gate, world, clerk):
    guard(clerk, gate)
    with pytest.raises(NoRun):
        asyncio.run(clerk.run("Go."))
    with gate.run("ticket"), pytest.raises(Misuse, match="create_session"):
        asyncio.run(clerk.run("Go."))
    assert (world, gate.pending()) == ([], [])


def test_replacing_the_middleware_does_not_remove_the_gate(gate, world, clerk):
    guard(clerk, gate).middleware = []
    with pytest.raises(Misuse, match="Call guard"):
        Chat(clerk).send()
    assert world == []


@pytest.mark.parametrize(("error", "state"), [(ValueError, "failed"), (TimeoutError, "in_doubt")])
def test_exception_is_recorded_as_what_it_is(gate, error, state):
    def charge():
        raise error("no")

    chat = Chat(guard(agent_of([charge], [("charge", {})]), gate))
    chat.send()
    assert chat.told == ["Error: Function failed."]
    assert [each.state for each in gate.timeline("ticket").effects] == [state]


@streaming
@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("how", ["cancel", "close"])
def test_gates_error_ends_the_run_and_reaches_the_caller(gate, world, how, depth, stream):
    def stop():
        gate.cancel("ticket") if how == "cancel" else gate.close()

    chat = Chat(
        guard(under(agent_of([stop, world.mail], [("stop", {})], [MAIL]), depth), gate), stream
    )
    with pytest.raises(Refused if how == "cancel" else GateError):
        chat.send()
    assert world == []


@streaming
def test_cancelled_sync_tool_is_fenced_and_its_late_result_recorded(gate, world, stream):
    started, go_on = threading.Event(), threading.Event()
    mail = gate.effect(lambda: world.append("late"), name="late")

    def slow():
        started.set()
        go_on.wait(10)
        with pytest.raises(Refused):
            mail()
        return "finished"

    async def play():
        chat = Chat(guard(agent_of([slow, world.mail], [("slow", {}), MAIL]), gate), stream)
        task = asyncio.create_task(chat.asend())
        await asyncio.to_thread(started.wait, 10)
        task.cancel()
        await asyncio.wait([task])
        go_on.set()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(play())
    effect = gate.timeline("ticket").effects[0]
    assert (world, effect.state, effect.result[0]["text"]) == ([], "done", "finished")


def test_answer_rebuilt_from_ids_approves_a_calls_own_hold(gate, world, clerk):
    chat = Chat(guard(clerk, gate))
    [request] = chat.send()
    call = Content.from_function_call(request.function_call.call_id, "refund", id=request.id)
    chat.send(Message("user", [Content.from_function_approval_response(True, request.id, call)]))
    assert world == ["kim", 900]


def test_agents_token_passes_on_an_approval_only_through_an_approver(served, world, clerk):  # noqa: F811
    (url, tokens), namespace = served, uuid.uuid4().hex
    agent, person = (tokens.create(role, role, namespace) for role in ("agent", "admin"))
    with Gate(url, Policy.parse(POLICY), token=person) as approver, Gate(url, token=agent) as gate:
        chat = Chat(guard(under(clerk, 1), gate))
        [request] = chat.send()
        with pytest.raises(Forbidden):
            chat.answer(request)
        assert world == []
        guard(chat.agent, gate, approver=approver)
        assert (chat.answer(request), world) == ([], ["kim", 900])


def test_business_key_holds_across_conversations(gate, world):
    chat = Chat(guard(agent_of([world.mail], [MAIL]), gate, keys={"mail": lambda to: to}))
    chat.send()
    chat.session = chat.agent.create_session()
    assert (chat.send(), world, chat.told) == ([], ["kim"], ["sent"])


def test_workflow_of_guarded_agents_pauses_and_resumes(gate, world, clerk):
    async def play():
        workflow = WorkflowBuilder(start_executor=guard(clerk, gate)).build()
        [event] = (await workflow.run("Go.")).get_request_info_events()
        assert world == []
        answer = event.data.to_function_approval_response(True)
        await workflow.run(responses={event.request_id: answer})

    asyncio.run(play())
    assert world == ["kim", 900]


def test_results_lost_with_a_failed_resume_do_not_count_as_seen(gate, world, clerk):
    @chat_middleware
    async def outage(context, call_next):
        raise ConnectionError("the model is down")

    chat = Chat(guard(clerk, gate))
    [request] = chat.send()
    chat.options = {"middleware": [outage]}
    with pytest.raises(ConnectionError):
        chat.answer(request)
    chat.options, clerk.client.script = {}, clerk.client.script[:1]
    clerk.client.script[0].pop()  # the model repeats the mail, which the policy allows
    chat.send("Well?")
    assert world == ["kim", 900]
    assert [hold.tool for hold in gate.pending()] == ["mail"]
