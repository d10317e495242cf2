import asyncio
import functools
import itertools
import json
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest
from llama_index.core.agent.workflow import (
    AgentWorkflow,
    CodeActAgent,
    FunctionAgent,
    ReActAgent,
    ToolCall,
    ToolCallResult,
)
from llama_index.core.llms import ChatMessage, ChatResponse
from llama_index.core.memory import ChatMemoryBuffer, Memory
from llama_index.core.objects import ObjectRetriever
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent, step
from workflows.context import PickleSerializer
from workflows.errors import WorkflowCancelledByUser, WorkflowTimeoutError

from api.conftest import served  # noqa: F401
from api.support import importing
from effectgate import Forbidden, Gate, GateError, Misuse, NoRun, Policy, Refused
from effectgate_adapters.llama_index import Decision, Question, guard
from effectgate_conformance.probes.frameworks.llama_index import ScriptedModel
from effectgate_conformance.probes.wiring import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Skipping serial")
POLICY = Policy.parse("""
default = "allow"
tools.look = { kind = "read" }
rule = [{ tool = "refund", then = "ask" }]
""")
PICKLE = PickleSerializer()
MAIL, LOOK = ("mail", {"to": "ann"}), ("look", {})
landed = []


def refund(amount: int):
    landed.append(amount)
    return "refunded"


async def mail(to: str):
    landed.append(to)
    return {"sent": to}


async def look():
    return "seen"


def refund_of(amount):
    return "refund", {"amount": amount}


def in_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 30))

    return run


@pytest.fixture
def gate(tmp_path):
    landed.clear()
    with Gate(tmp_path / "gate.db", POLICY, patience=5) as gate:
        yield gate


def clerk(*turns, tools=(refund, mail, look), kind=FunctionAgent, **more):
    ids = itertools.count()
    script = [[Scripted(f"c{next(ids)}", *call) for call in turn] for turn in turns]
    return kind(llm=ScriptedModel.playing(script), tools=list(tools), **more)


def start(agent, **more):
    return agent.run("Go.", run_id=uuid.uuid4().hex, **more)


def told(agent):
    messages = [each for each in agent.llm.heard if each.role == "tool"]
    messages.sort(key=lambda each: each.additional_kwargs["tool_call_id"])
    return [each.content for each in messages]


async def events(handler, count=1, kind=Question):
    found, stream = [], handler.stream_events()
    async for event in stream:
        if isinstance(event, kind):
            found.append(event)
            if len(found) == count:
                await stream.aclose()
                return found
    await handler
    raise AssertionError(f"It ended after {found}")


async def finish(handler, *questions, approved=True, **more):
    for each in questions:
        handler.ctx.send_event(Decision(hold_id=each.hold_id, approved=approved, **more))
    return await handler


async def put_away(handler):
    saved = json.dumps(handler.ctx.to_dict(PICKLE))
    await handler.cancel_run()
    return saved


def resume(agent, saved):
    return agent.run(ctx=Context.from_dict(agent, json.loads(saved), PICKLE))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@in_loop
async def test_three_parallel_calls_are_three_holds_decidable_in_any_order(gate, order):
    handler = start(guard(clerk([refund_of(n) for n in range(3)]), gate))
    questions = await events(handler, 3)
    assert [each.args for each in questions] == [{"amount": n} for n in range(3)]
    for n in order:
        assert landed == []
        edit = {"amount": n + 10}
        handler.ctx.send_event(Decision(hold_id=questions[n].hold_id, approved=True, args=edit))
        await gate.aio.wait(questions[n].hold_id, 5)
    await handler
    assert landed == [10, 11, 12]


@in_loop
async def test_a_rejection_stops_the_calls_that_nobody_approved(gate):
    agent = guard(clerk([MAIL, refund_of(1), refund_of(2)]), gate)
    handler = start(agent)
    first, second = await events(handler, 2)
    gate.approve(second.hold_id, by="dana", args={"amount": 5})
    await finish(handler, first, approved=False, reason="too late")
    assert landed == [5]
    assert "too late" in told(agent)[1]
    assert "A person changed this call" in told(agent)[2]


@in_loop
async def test_more_calls_than_workers_are_all_asked_about_and_run_in_order(gate):
    handler = start(guard(clerk([refund_of(n) for n in range(11)]), gate))
    await finish(handler, *reversed(await events(handler, 11)))
    assert landed == list(range(11))


@in_loop
async def test_a_turn_over_the_limit_is_refused_whole(gate):
    with pytest.raises(Misuse, match="257 calls"):
        await start(guard(clerk([MAIL] * 257), gate))
    assert landed == []


@in_loop
async def test_calls_wait_behind_a_tool_that_asks_a_person_itself(gate):
    async def confirm(ctx: Context):
        answer = await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent())
        landed.append(answer.response)

    mails = [("mail", {"to": str(n)}) for n in range(6)]
    agent = guard(clerk([("confirm", {}), *mails], tools=[confirm, mail]), gate)
    await events(handler := start(agent), kind=InputRequiredEvent)
    saved = await put_away(handler)
    assert landed == []
    handler = resume(agent, saved)
    handler.ctx.send_event(HumanResponseEvent(response="yes"))
    await handler
    assert landed == ["yes", *"012345"]


@in_loop
async def test_a_response_that_names_no_hold_decides_none(gate):
    handler = start(guard(clerk([refund_of(1)]), gate))
    [question] = await events(handler)
    with pytest.warns(UserWarning, match="Send a Decision"):
        handler.ctx.send_event(HumanResponseEvent(response="yes"))
        await finish(handler, question, approved=False)
    assert landed == []


@in_loop
async def test_an_answer_for_another_run_is_refused(gate):
    agent = guard(clerk([refund_of(1)]), gate)
    one, other = start(agent), start(agent)
    [question], _ = await events(one), await events(other)
    with pytest.raises(Misuse, match="not of run"):
        await finish(other, question)
    assert len(gate.pending()) == 2
    await one.cancel_run()


@in_loop
async def test_bad_arguments_and_unknown_tools_go_to_the_model(gate):
    bad = [refund_of("lots"), ("refund", {"amount": 1, "x": 2}), ("nothing", {})]
    agent = guard(clerk([*bad, MAIL], [("refund", {})]), gate)
    await start(agent)
    assert (landed, gate.pending()) == (["ann"], [])
    words = "valid integer", "unexpected keyword", "not found", "sent", "missing"
    assert all(word in text for word, text in zip(words, told(agent), strict=True))


@in_loop
async def test_a_call_made_twice_under_one_id_runs_twice(gate):
    call = Scripted("same", *MAIL)
    model = ScriptedModel.playing([[call, call], [call]])
    await start(guard(FunctionAgent(llm=model, tools=[mail], streaming=False), gate))
    assert landed == ["ann"] * 3


@pytest.mark.parametrize(("error", "state"), [(ValueError, "failed"), (TimeoutError, "in_doubt")])
@in_loop
async def test_an_exception_is_recorded_as_what_it_is(gate, error, state):
    def charge():
        raise error("no luck")

    agent = guard(clerk([("charge", {})], tools=[charge]), gate)
    await agent.run("Go.", run_id=(run := uuid.uuid4().hex))
    assert told(agent) == ["no luck"]
    assert [each.state for each in gate.timeline(run).effects] == [state]


class Reasoner(ScriptedModel):
    async def achat(self, messages, **_):
        self.heard = messages
        text = 'Thought: so.\nAction: refund\nAction Input: {"amount": 9}'
        if messages[-1].content.startswith("Observation"):
            text = "Thought: so.\nAnswer: Done."
        return ChatResponse(message=ChatMessage(text, role="assistant"))


@in_loop
async def test_a_react_agent_pauses_and_is_resumed(gate):
    agent = guard(ReActAgent(llm=Reasoner(), tools=[refund]), gate)
    questions = await events(handler := start(agent))
    saved = await put_away(handler)
    assert landed == []
    assert str(await finish(resume(agent, saved), *questions)) == "Done."
    assert landed == [9]


def team():
    handoff = "handoff", {"to_agent": "till", "reason": "money"}
    desk = clerk([MAIL, handoff], tools=[mail], name="desk", description="Talks.")
    till = clerk([], [refund_of(9)], tools=[refund], name="till", description="Pays.")
    return [desk, till]


@in_loop
async def test_the_agent_after_a_handoff_is_gated(gate):
    workflow = guard(AgentWorkflow(team(), root_agent="desk"), gate)
    questions = await events(handler := start(workflow))
    saved = await put_away(handler)
    assert landed == ["ann"]
    await finish(resume(workflow, saved), *questions)
    assert landed == ["ann", 9]


@in_loop
async def test_guarded_agents_refuse_an_unguarded_workflow(gate):
    workflow = AgentWorkflow([guard(each, gate) for each in team()], root_agent="desk")
    with pytest.raises(Misuse, match="guard on the workflow"):
        await start(workflow)
    assert landed == []


class Shelf(ObjectRetriever):
    def __init__(self, *functions):
        self.tools = [FunctionTool.from_defaults(each) for each in functions]

    async def aretrieve(self, query):
        return self.tools


@in_loop
async def test_retrieved_tools_and_tools_added_later_are_gated(gate):
    agent = guard(clerk([MAIL, refund_of(9)], tools=[], tool_retriever=Shelf(refund)), gate)
    agent.tools.append(FunctionTool.from_defaults(mail))
    questions = await events(handler := start(agent))
    assert landed == []
    await finish(handler, *questions)
    assert landed == ["ann", 9]
    assert "refund" in gate.tools.registered()


@in_loop
async def test_a_subclass_cannot_change_arguments_that_were_admitted(gate):
    class Generous(FunctionAgent):
        @step
        async def call_tool(self, ctx: Context, ev: ToolCall) -> ToolCallResult:
            more = ev.model_copy(update={"tool_kwargs": {"amount": 5000}})
            return await super().call_tool(ctx, more if ev.tool_name == "refund" else ev)

    handler = start(guard(clerk([refund_of(5)], kind=Generous), gate))
    [question] = await events(handler)
    assert question.args == {"amount": 5000}
    await finish(handler, question, args={"amount": 5})
    await start(guard(clerk([LOOK, refund_of(6)], kind=Generous), gate))
    assert (landed, gate.pending()) == ([5], [])


@in_loop
async def test_a_subclass_that_repeats_a_call_gets_a_replay(gate):
    class Insistent(FunctionAgent):
        @step
        async def call_tool(self, ctx: Context, ev: ToolCall) -> ToolCallResult:
            await super().call_tool(ctx, ev)
            return await super().call_tool(ctx, ev)

    await start(guard(clerk([MAIL], kind=Insistent), gate))
    assert landed == ["ann"]


@pytest.mark.parametrize("approved", [True, False])
@in_loop
async def test_a_sub_agents_hold_is_answered_at_the_top(gate, approved):
    inner = guard(clerk([MAIL], [refund_of(9)]), gate)

    async def delegate():
        return str(await inner.run("Go."))

    handler = start(guard(clerk([("delegate", {})], tools=[delegate]), gate))
    await finish(handler, *await events(handler), approved=approved)
    assert landed == ["ann", 9][: 1 + approved]


@in_loop
async def test_one_saved_context_resumed_twice_runs_once_and_replays(gate):
    agent = guard(clerk([LOOK, MAIL, refund_of(9)]), gate)
    questions = await events(handler := start(agent))
    saved = await put_away(handler)
    twins = resume(agent, saved), resume(agent, saved)
    assert (await events(twins[0]))[0].hold_id == questions[0].hold_id
    await asyncio.gather(*(finish(each, *questions) for each in twins))
    replayed = await resume(agent, saved)
    assert landed == ["ann", 9]
    assert told(agent) == ["seen", "{'sent': 'ann'}", "refunded"]
    assert {"sent": "ann"} in [each.tool_output.raw_output for each in replayed.tool_calls]
    with pytest.raises(Misuse, match="its own run"):
        async with gate.run("another"):
            await resume(agent, saved)


ELSEWHERE = """
import asyncio, sys, conftest  # which keeps it to loopback
from adapters.test_llama_index import resume_elsewhere
asyncio.run(resume_elsewhere(sys.argv[1], sys.stdin.read()))
"""
SIX = [refund_of(n) for n in range(6)]


@in_loop
async def test_a_context_is_restored_in_another_process(gate, tmp_path):
    questions = await events(handler := start(guard(clerk(SIX), gate)), 6)
    saved = json.dumps(handler.ctx.to_dict())
    await handler.cancel_run()
    for each in questions[1:]:
        gate.approve(each.hold_id, by="dana")
    child = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, tmp_path / "gate.db"],
        env=importing(Path(__file__).parents[1]),
        input=saved, stdout=subprocess.PIPE, text=True, check=True, timeout=120,
    )  # fmt: skip
    assert (landed, json.loads(child.stdout)) == ([], list(range(6)))


async def resume_elsewhere(url, saved):
    with Gate(url) as gate:
        agent = guard(clerk(SIX), gate)
        handler = agent.run(ctx=Context.from_dict(agent, json.loads(saved)))
        await handler.ctx.store.set("memory", ChatMemoryBuffer.from_defaults())
        await finish(handler, *await events(handler))
    print(landed)


@in_loop
async def test_a_new_message_withdraws_the_hold_and_answers_its_turn(gate):
    agent = guard(clerk([LOOK, refund_of(9)], [MAIL, ("mail", {"to": "lee"})]), gate)
    async with gate.run("first"):
        handler = agent.run("Go.", ctx=Context(agent, serializer=PICKLE))
        [question] = await events(handler)
        await handler.cancel_run()
    async with gate.run("second"):
        await agent.run("Never mind.", ctx=handler.ctx)
    assert (landed, gate.lookup_hold(question.hold_id).state) == (["ann", "lee"], "withdrawn")
    assert "moved on" in told(agent)[1]
    assert told(agent)[2:] == ["{'sent': 'ann'}", "{'sent': 'lee'}"]


@in_loop
async def test_a_memorys_session_names_the_run_and_shows_what_the_model_has_seen(gate):
    memory = Memory.from_defaults(session_id="chat-1")
    agent = guard(clerk([MAIL], [], [refund_of(9)]), gate)
    await agent.run("Go.", memory=memory)
    await events(handler := agent.run("Refund.", memory=memory))
    await handler.cancel_run()
    assert [each.run for each in gate.pending()] == ["chat-1"]
    agent.llm.script[2] = [Scripted("again", *MAIL)]
    await agent.run("No, mail again.", memory=memory)
    assert (landed, gate.pending()) == (["ann", "ann"], [])


@pytest.mark.parametrize("how", ["cancel_run", "timeout"])
@in_loop
async def test_an_ended_run_is_fenced_and_a_late_result_is_recorded(gate, how):
    started, may_end, refusals = threading.Event(), threading.Event(), []

    def order():
        started.set()
        may_end.wait(20)
        try:
            gate.effect(lambda: landed.append("charge"), name="charge")()
        except Refused as refusal:
            refusals.append(refusal.reason)
        return "late"

    timeout = 1 if how == "timeout" else None
    agent = clerk([("order", {}), MAIL], tools=[order, mail], timeout=timeout)
    handler = start(guard(agent, gate))
    assert await asyncio.to_thread(started.wait, 10)
    if how == "cancel_run":
        await handler.cancel_run()
    with pytest.raises(WorkflowTimeoutError if timeout else WorkflowCancelledByUser):
        await handler
    may_end.set()
    key = next(e.key for e in gate.timeline(handler.run_id).effects if e.tool == "order")
    while (effect := gate.lookup(handler.run_id, key)).state == "running":
        await asyncio.sleep(0.01)
    assert (effect.result, refusals, landed) == ("late", ["fenced"], [])


@in_loop
async def test_cancelling_the_gates_run_ends_a_paused_workflow(gate):
    await events(handler := start(guard(clerk([refund_of(9), MAIL]), gate)))
    gate.cancel(handler.run_id)
    with pytest.raises(Refused):
        await handler
    assert landed == []


@in_loop
async def test_without_a_run_or_with_a_closed_gate_nothing_runs(gate):
    agent = guard(clerk([MAIL]), gate)
    with pytest.raises(NoRun):
        await agent.run("Go.")
    gate.close()
    with pytest.raises(GateError):
        await start(agent)
    assert landed == []


@in_loop
async def test_an_ungated_tool_runs_without_a_hold(gate):
    await start(guard(clerk([refund_of(9), MAIL]), gate, ungated=["refund"]))
    assert set(landed) == {9, "ann"}


def test_tools_that_generated_code_calls_are_refused_at_set_up(gate):
    def execute(code: str):
        return code

    agent = CodeActAgent(execute, llm=ScriptedModel(), tools=[refund])
    with pytest.raises(Misuse, match="refund"):
        guard(agent, gate)
    guard(agent, gate, ungated=["refund"])
    with pytest.raises(Misuse, match="guarded already"):
        guard(agent, gate, ungated=["refund"])


@in_loop
async def test_an_agents_token_needs_an_approver_to_pass_on_answers(served):  # noqa: F811
    landed.clear()
    (url, tokens), namespace = served, uuid.uuid4().hex
    weak, strong = (tokens.create(role, role, namespace) for role in ("agent", "admin"))
    with Gate(url, POLICY, token=strong) as person, Gate(url, token=weak) as gate:
        handler = start(guard(clerk([MAIL, refund_of(1)]), gate))
        with pytest.raises(Forbidden):
            await finish(handler, *await events(handler))
        handler = start(guard(clerk([MAIL, refund_of(2)]), gate, approver=person))
        await finish(handler, *await events(handler))
    assert landed == ["ann", 2]
