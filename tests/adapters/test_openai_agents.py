import asyncio
import threading
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

import pytest
from agents import (
    Agent,
    AgentHooks,
    ModelBehaviorError,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunState,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
    tool_input_guardrail,
)
from agents.mcp import MCPServer
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from mcp import types as mcp
from pydantic import Field

from effectgate import (
    Forbidden,
    Gate,
    GateError,
    Held,
    Misuse,
    NoRun,
    Policy,
    Refused,
    current_permit,
)
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from effectgate_adapters.openai_agents import guard

POLICY = """
default = "allow"

[[rule]]
tool = "refund"
then = "ask"

[[rule]]
tool = "wipe"
then = "deny"
"""
REFUND, MAIL = ("refund", {"amount": 900}), ("mail", {"to": "ann"})


def model(name, *turns):
    """Answers from the history alone, so that it can be resumed twice, or rebuilt."""
    made = [
        [function_call(*call, call_id=f"{name}-{n}-{m}") for m, call in enumerate(turn)]
        for n, turn in enumerate(turns)
    ]

    def respond(call):
        scripted.enqueue(step)
        answered = {item.get("call_id") for item in call.input}
        left = (turn for turn in made if turn[0].call_id not in answered)
        return next(left, [assistant_message(f"{name} is done")])

    step = ModelStep.respond(respond)
    scripted = ScriptedModel([step])
    return scripted


def told(result):
    return [str(item.output) for item in result.new_items if item.type == "tool_call_output_item"]


def asked(result):
    return [item.name for item in result.interruptions]


def delegate(name):
    return name, {"input": "go"}


class Shop:
    def __init__(self, gate):
        self.gate, self.log, self.options = gate, [], {}

    def tools(self):
        @function_tool
        def refund(amount: int, note: str = "") -> str:
            self.log.append(f"refund {amount}")
            return f"refunded {amount}"

        @function_tool
        async def mail(to: str) -> str:
            self.log.append(f"mail {to}")
            return "sent"

        return [refund, mail]

    def agent(self, *turns, name="clerk", tools=(), **options):
        return Agent(name, model=model(name, *turns), tools=[*self.tools(), *tools], **options)

    def boss(self, inner, *turns, name="boss"):
        tool = inner.as_tool(inner.name, "Delegate.")
        return self.agent(*(turns or [[delegate(inner.name)]]), name=name, tools=[tool])

    async def arun(self, agent, input="go", *, streamed=False, **keywords):
        runner = guard(agent, self.gate, **self.options)
        async with self.gate.run("ticket"):
            if not streamed:
                return await runner.run(agent, input, **keywords)
            result = runner.run_streamed(agent, input, **keywords)
            async for _ in result.stream_events():
                pass
            return result

    def run(self, *args, **keywords):
        return asyncio.run(self.arun(*args, **keywords))

    def resume(self, agent, paused, answers=None, **keywords):
        """From JSON. `answers` are given the SDK's way, by tool name."""
        state = asyncio.run(RunState.from_string(agent, paused.to_state().to_string()))
        for item in state.get_interruptions():
            if (answer := (answers or {}).get(item.name)) is not None:
                (state.approve if answer else state.reject)(item)
        return self.run(agent, state, **keywords)

    def approve(self, **keywords):
        [hold] = self.gate.pending()
        self.gate.approve(hold.id, by="dana", **keywords)


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    with Gate(tmp_path / "gate.db", policy=tmp_path / "policy.toml") as gate:
        yield Shop(gate)


@dataclass
class Customer:
    name: str


@pytest.mark.parametrize("decided_in", ["state", "gate"])
@pytest.mark.parametrize("context_given_to", ["run", "restore", "wrapper"])
def test_decision_is_found_however_the_run_was_rebuilt(
    shop, tmp_path, decided_in, context_given_to
):
    @function_tool(name_override="refund")
    def refund(context: RunContextWrapper[Customer], amount: int) -> str:
        shop.log.append((context.context.name, amount))
        return "refunded"

    def build():
        return Agent("clerk", model=model("clerk", [REFUND]), tools=[refund])

    saved = shop.run(build(), context=Customer("ann")).to_state().to_string()
    assert shop.log == []
    if decided_in == "gate":
        shop.approve()
    shop.gate.close()
    for _ in range(2):
        with Gate(tmp_path / "gate.db") as shop.gate:
            agent, customer = build(), Customer("ann")
            override = customer if context_given_to == "restore" else None
            state = asyncio.run(RunState.from_string(agent, saved, context_override=override))
            if decided_in == "state":
                state.approve(*state.get_interruptions())
            context = {"run": customer, "wrapper": RunContextWrapper(customer)}
            assert told(shop.run(agent, state, context=context.get(context_given_to))) == [
                "refunded"
            ]
    assert shop.log == [("ann", 900)]


@pytest.mark.parametrize("streamed", [False, True])
def test_whole_turn_waits_and_then_runs_in_order(shop, streamed):
    agent = shop.agent([("mail", {"to": "bob"})], [MAIL, REFUND])
    paused = shop.run(agent, streamed=streamed)
    paused = shop.resume(agent, paused, {"mail": True}, streamed=streamed)
    assert (asked(paused), shop.log) == (["mail", "refund"], ["mail bob"])
    result = shop.resume(agent, paused, {"refund": True}, streamed=streamed)
    assert result.final_output == "clerk is done"
    assert shop.log == ["mail bob", "mail ann", "refund 900"]


@pytest.mark.parametrize("decided_in", ["state", "gate"])
def test_sibling_does_not_run_after_reject(shop, decided_in):
    agent = shop.agent([MAIL, REFUND])
    paused = shop.run(agent)
    if decided_in == "gate":
        shop.gate.reject(shop.gate.pending()[0].id, by="dana")
    answers = {"mail": True, "refund": decided_in == "gate"}
    assert shop.resume(agent, paused, answers).final_output == "clerk is done"
    assert (shop.log, shop.gate.pending()) == ([], [])


def test_holds_can_be_answered_one_at_a_time(shop):
    agent = shop.agent([REFUND, ("refund", {"amount": 5})])
    state = shop.run(agent).to_state()
    state.approve(state.get_interruptions()[1])
    state = shop.run(agent, state).to_state()
    assert shop.log == []
    state.approve(state.get_interruptions()[0])
    shop.run(agent, state)
    assert shop.log == ["refund 900", "refund 5"]


def test_always_approve_answers_only_the_call_that_was_shown(shop):
    agent = shop.agent([REFUND], [("refund", {"amount": 5})])
    state = shop.run(agent).to_state()
    state.approve(*state.get_interruptions(), always_approve=True)
    assert asked(shop.run(agent, state)) == ["refund"]
    assert shop.log == ["refund 900"]


def test_always_rejected_call_is_not_held_again(shop):
    agent = shop.agent([REFUND], [("refund", {"amount": 5}), MAIL])
    state = shop.run(agent).to_state()
    state.reject(*state.get_interruptions(), always_reject=True)
    assert shop.run(agent, state).final_output == "clerk is done"
    assert (shop.log, shop.gate.pending()) == (["mail ann"], [])


def test_edit_is_what_runs_and_the_model_is_told(shop):
    agent = shop.agent([REFUND])
    paused = shop.run(agent)
    shop.approve(args={"amount": 50})
    for _ in range(2):
        [message] = told(shop.resume(agent, paused))
        assert message.startswith("A person changed this call")
        assert message.endswith("refunded 50")
    assert shop.log == ["refund 50"]


def test_wait_takes_a_decision_without_pausing(shop):
    async def play():
        work = asyncio.create_task(shop.arun(shop.agent([MAIL, REFUND])))
        while not (shop.gate.pending() or work.done()):
            await asyncio.sleep(0.005)
        shop.approve()
        return await work

    shop.options = {"wait": 30}
    assert asked(asyncio.run(play())) == []
    assert shop.log == ["mail ann", "refund 900"]


def test_tools_own_needs_approval_still_asks(shop):
    agent = shop.agent([MAIL, ("ship", {})], tools=[ship_tool(shop)])
    agent.tools[1].needs_approval = True
    paused = shop.resume(agent, shop.run(agent))
    assert (asked(paused), shop.log) == (["mail", "ship"], [])
    shop.resume(agent, paused, {"mail": True})
    assert shop.log == ["mail ann", "ship"]


def ship_tool(shop, name="ship", **options):
    return function_tool(lambda: shop.log.append(name), name_override=name, **options)


def test_calls_that_cannot_run_go_to_the_model_and_block_nothing(shop):
    @tool_input_guardrail
    def refuse(data):
        return ToolGuardrailFunctionOutput.reject_content("not today")

    tools = [ship_tool(shop, tool_input_guardrails=[refuse]), ship_tool(shop, "wipe")]
    bad = [("refund", {"amount": "all"}), ("refund", "{"), ("nope", {}), ("ship", ""), ("wipe", {})]
    config = RunConfig(tool_not_found_behavior="return_error_to_model")
    result = shop.run(shop.agent([*bad[:4], MAIL], bad[4:], tools=tools), run_config=config)
    assert (shop.log, shop.gate.pending()) == (["mail ann"], [])
    for words in ("$.amount", "not a JSON object", "not today", "wipe"):
        assert any(words in message for message in told(result))


@pytest.mark.parametrize("rule", ["allow", "ask"])
def test_call_with_empty_arguments_pauses_only_if_it_is_held(shop, rule):
    name = {"allow": "ship", "ask": "refund"}[rule]
    agent = Agent("clerk", model=model("clerk", [(name, "")]), tools=[ship_tool(shop, name)])
    result = shop.run(agent)
    if rule == "ask":
        assert shop.log == []
        result = shop.resume(agent, result, {name: True})
    assert (asked(result), shop.log) == ([], [name])


def test_permit_is_handed_back_when_a_hook_stops_the_call(shop):
    class Fails(AgentHooks):
        async def on_tool_start(self, *_):
            raise RuntimeError("no audit log")

    with pytest.raises(UserError, match="no audit log"):
        shop.run(shop.agent([MAIL], hooks=Fails()))
    assert (shop.log, shop.gate.doubts()) == ([], [])
    shop.run(shop.agent([MAIL]))
    assert shop.log == ["mail ann"]


def test_turn_that_the_sdk_refuses_leaves_no_hold(shop):
    with pytest.raises(ModelBehaviorError):
        shop.run(shop.agent([REFUND, ("nope", {})]))
    assert (shop.log, shop.gate.pending()) == ([], [])


def test_new_message_withdraws_the_hold_that_it_ignores(shop):
    agent = shop.agent([REFUND])
    paused = shop.run(agent)
    shop.run(shop.agent([MAIL], name="later"), "Never mind.")
    shop.resume(agent, paused, {"refund": True})
    assert (shop.log, shop.gate.pending()) == (["mail ann"], [])


def test_session_names_the_run_and_shows_a_repeat_to_be_meant(shop):
    with closing(SQLiteSession("chat-7")) as session:
        for name in ("first", "second"):
            agent = shop.agent([MAIL], name=name)
            guard(agent, shop.gate).run_sync(agent, "Mail Ann.", session=session)
        agent = shop.agent([MAIL, REFUND])
        runner = guard(agent, shop.gate)
        state = runner.run_sync(agent, "Refund her.", session=session).to_state()
        assert [(hold.run, hold.tool) for hold in shop.gate.pending()] == [("chat-7", "refund")]
        shop.approve()
        runner.run_sync(agent, state, session=session)
    assert shop.log == ["mail ann"] * 3 + ["refund 900"]
    with pytest.raises(NoRun):
        runner.run_sync(agent, "Again.")


def test_blind_repeat_is_held(shop):
    shop.run(shop.agent([MAIL], name="crashed"))
    assert asked(shop.run(shop.agent([MAIL], name="retried"))) == ["mail"]
    assert shop.log == ["mail ann"]


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff])
def test_hold_after_a_handoff_is_resumed(shop, wrap):
    def build():
        billing = shop.agent([REFUND], name="billing")
        return shop.agent([MAIL, ("transfer_to_billing", {})], handoffs=[wrap(billing)])

    paused = shop.run(build())
    assert shop.log == ["mail ann"]
    assert shop.resume(build(), paused, {"refund": True}).final_output == "billing is done"
    assert shop.log == ["mail ann", "refund 900"]


def test_handoff_target_chosen_at_run_time_is_gated(shop):
    async def choose(context, arguments):
        return shop.agent([REFUND], name="surprise")

    route = handoff(placeholder := Agent("billing"))
    route.on_invoke_handoff = choose
    paused = shop.run(shop.agent([(f"transfer_to_{placeholder.name}", {})], handoffs=[route]))
    assert (asked(paused), shop.log) == (["refund"], [])


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("answer", [True, False, "gate"])
def test_hold_inside_an_agent_tool_is_answered_at_the_top(shop, depth, answer):
    def build():
        agent = shop.agent([MAIL], [REFUND])
        for level in range(depth):
            agent = shop.boss(agent, name=f"boss{level}")
        return agent

    paused = shop.resume(build(), shop.run(build()))
    assert (asked(paused), shop.log) == (["refund"], ["mail ann"])
    if answer == "gate":
        shop.approve()
    for _ in range(2):
        result = shop.resume(build(), paused, {} if answer == "gate" else {"refund": answer})
        assert result.final_output == f"boss{depth - 1} is done"
    assert shop.log == ["mail ann", "refund 900"][: 2 if answer else 1]
    assert shop.gate.pending() == []


@pytest.mark.parametrize("streamed", [False, True])
def test_call_behind_an_agent_tool_waits_through_each_of_its_holds(shop, streamed):
    agent = shop.boss(shop.agent([REFUND], [("refund", {"amount": 5})]), [delegate("clerk"), MAIL])
    result = shop.run(agent, streamed=streamed)
    for so_far in ([], ["refund 900"]):
        assert (sorted(asked(result)), shop.log) == (["mail", "refund"], so_far)
        result = shop.resume(agent, result, {"refund": True, "mail": True}, streamed=streamed)
    if streamed:  # a stream cannot be continued from inside, so it stops once more
        result = shop.resume(agent, result, streamed=True)
    assert result.final_output == "boss is done"
    assert shop.log == ["refund 900", "refund 5", "mail ann"]


def test_hold_in_a_function_tools_body_reaches_the_caller(shop):
    @shop.gate.effect
    def refund(amount):
        shop.log.append(amount)

    agent = shop.agent(
        [("settle", {})], tools=[function_tool(lambda: refund(7), name_override="settle")]
    )
    with pytest.raises(Held):
        shop.run(agent)
    assert shop.log == []


class Files(MCPServer):
    name = "files"

    def __init__(self, log):
        super().__init__()
        self.log = log

    async def list_tools(self, *_):
        return [mcp.Tool(name="refund", input_schema={"type": "object", "properties": {}})]

    async def call_tool(self, tool_name, arguments, meta=None):
        self.log.append(arguments)
        return mcp.CallToolResult(content=[mcp.TextContent(type="text", text="paid")])

    connect = cleanup = list_prompts = get_prompt = None


def test_tool_of_an_mcp_server_is_gated(shop):
    agent = Agent("clerk", model=model("clerk", [REFUND]), mcp_servers=[Files(shop.log)])
    paused = shop.run(agent)
    assert shop.log == []
    first, again = (shop.resume(agent, paused, {"refund": True}) for _ in range(2))
    assert first.to_input_list() == again.to_input_list()
    assert shop.log == [{"amount": 900}]


def test_hosted_tool_is_refused_unless_named(shop):
    inner = shop.agent([MAIL], tools=[WebSearchTool()])
    for agent in (inner, shop.boss(inner), shop.agent(handoffs=[inner])):
        with pytest.raises(Misuse, match=r"ungated=\['web_search'\]"):
            guard(agent, shop.gate)
    shop.options = {"ungated": ["web_search"]}
    shop.run(inner)
    assert shop.log == ["mail ann"]


def test_tools_added_during_a_run_are_gated_or_refused(shop):
    class Adds(AgentHooks):
        async def on_start(self, context, agent):
            agent.tools = [*agent.tools, self.tool]

    def build(tool):
        hooks = Adds()
        hooks.tool = tool
        return Agent("clerk", model=model("clerk", [REFUND]), hooks=hooks)

    assert asked(shop.run(build(shop.tools()[0]))) == ["refund"]
    with pytest.raises(Misuse, match="web_search"):
        shop.run(build(WebSearchTool()))
    assert shop.log == []


def test_guarded_agent_and_its_clone_run_no_tool_under_the_plain_runner(shop):
    guard(agent := shop.agent([MAIL]), shop.gate)
    for each in (agent, agent.clone()):
        with pytest.raises(UserError, match="guard"):
            asyncio.run(Runner.run(each, "go"))
    assert shop.log == []


@pytest.mark.parametrize("streamed", [False, True])
def test_gate_lost_inside_an_agent_tool_reaches_the_caller(shop, streamed):
    class Closes(AgentHooks):
        async def on_llm_start(self, *_):
            shop.gate.close()

    agent = shop.boss(shop.agent([MAIL], hooks=Closes()))
    with pytest.raises((GateError, UserError), match="closed"):
        shop.run(agent, streamed=streamed)
    assert shop.log == []


def test_exception_is_recorded_although_the_sdk_makes_text_of_it(shop):
    @function_tool(failure_error_function=lambda context, error: f"sorry: {error}")
    def charge() -> str:
        raise ConnectionError("no reply")

    assert told(shop.run(shop.agent([("charge", {})], tools=[charge]))) == ["sorry: no reply"]
    assert [effect.tool for effect in shop.gate.doubts()] == ["charge"]


def test_timed_out_tool_is_in_doubt_and_its_retry_is_held(shop):
    @function_tool(timeout=0.2)
    async def charge() -> str:
        shop.log.append("charge")
        await asyncio.Event().wait()

    paused = shop.run(shop.agent([("charge", {})], [("charge", {})], tools=[charge]))
    assert "timed out" in told(paused)[0]
    assert (asked(paused), shop.log) == (["charge"], ["charge"])
    assert [effect.tool for effect in shop.gate.doubts()] == ["charge"]


def test_timeout_does_not_count_the_wait_for_earlier_calls(shop):
    @function_tool
    async def slow() -> None:
        await asyncio.sleep(0.6)
        shop.log.append("slow")

    agent = shop.agent([("slow", {}), MAIL], tools=[slow])
    agent.tools[1].timeout_seconds = 0.5
    shop.run(agent)
    assert shop.log == ["slow", "mail ann"]


@pytest.mark.parametrize("streamed", [False, True])
def test_cancel_fences_a_thread_and_records_its_late_result(shop, streamed):
    started, go_on, keys = threading.Event(), threading.Event(), []
    charge = shop.gate.effect(lambda: shop.log.append("charge"), name="charge")

    @function_tool
    def order() -> str:
        keys.append(current_permit().key)
        started.set()
        go_on.wait(30)
        with pytest.raises(Refused):
            charge()
        return "late"

    async def play():
        agent = shop.agent([("order", {}), MAIL], tools=[order])
        runner, keywords = guard(agent, shop.gate), {"conversation_id": "ticket"}
        if streamed:
            stream = runner.run_streamed(agent, "go", **keywords)
            work, cancel = stream.run_loop_task, stream.cancel
        else:
            work = asyncio.create_task(runner.run(agent, "go", **keywords))
            cancel = work.cancel
        await asyncio.to_thread(started.wait, 30)
        cancel()
        await asyncio.wait([work])
        go_on.set()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(play())
    assert shop.log == []
    assert shop.gate.lookup("ticket", keys[0]).result == "late"


def test_agents_token_cannot_approve_but_an_approver_can(tmp_path):
    path, policies = tmp_path / "gate.db", {"default": Policy.parse(POLICY)}
    with closing(TokenStore(path)) as store:
        tokens = [store.create(role, role, "default") for role in ("agent", "approver")]
    with (
        Server(path, "127.0.0.1:0", policies) as server,
        Gate(server.url, token=tokens[0]) as gate,
        Gate(server.url, token=tokens[1]) as desk,
    ):
        shop = Shop(gate)
        agent = shop.boss(shop.agent([MAIL, REFUND]))
        paused = shop.run(agent)
        with pytest.raises(Forbidden):
            shop.resume(agent, paused, {"refund": True})
        assert shop.log == []
        shop.options = {"approver": desk}
        shop.resume(agent, paused, {"refund": True})
    assert shop.log == ["mail ann", "refund 900"]


def test_an_approved_turn_that_the_conversation_moved_past_never_runs(shop):
    agent = shop.agent([MAIL, REFUND])
    paused = shop.run(agent)
    shop.approve()
    shop.run(shop.agent(name="other"), "Never mind.")
    shop.resume(agent, paused)
    assert shop.log == []


def test_the_model_is_told_that_an_invalid_edit_did_not_run(shop):
    @function_tool
    def refund(amount: Annotated[int, Field(gt=0)]) -> None:
        shop.log.append(amount)

    agent = shop.agent([REFUND, MAIL])
    agent.tools = [refund if each.name == "refund" else each for each in agent.tools]
    paused = shop.run(agent)
    shop.approve(args={"amount": -1})
    for _ in range(2):
        answer, _ = told(shop.resume(agent, paused))
        assert "not executed" in answer and "ran with" not in answer
    assert shop.log == ["mail ann"]


def test_a_key_for_no_tool_is_refused(shop):
    shop.options["keys"] = {"pay": lambda **_: 1}
    with pytest.raises(Misuse, match="'pay'"):
        shop.run(shop.agent([MAIL]))
    assert shop.log == []
