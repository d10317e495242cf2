import asyncio
import threading
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, PositiveInt
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolDenied,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, NativeTool
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    repair_messages,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset

from api.conftest import served  # noqa: F401
from effectgate import Forbidden, Gate, Held, Misuse, NoRun, Policy, Refused
from effectgate_adapters.pydantic_ai import guard

pytestmark = pytest.mark.timeout(30)
POLICY = Policy.parse("""
default = "allow"

[[rule]]
tool = "refund"
then = "ask"

[[rule]]
tool = "wipe"
then = "deny"
""")
MAIL, REFUND = ("mail", {"to": "kim"}), ("refund", {"amount": 900})
RUN = "ticket"


def scripted(turns):
    """It gives each call a new id whenever it is asked, as a real model does."""

    async def respond(messages, _):
        taken = sum(isinstance(each, ModelResponse) for each in messages)
        calls = [ToolCallPart(*call) for call in turns[taken]] if taken < len(turns) else []
        return ModelResponse(calls or [TextPart("Done.")])

    async def stream(messages, info):
        for at, part in enumerate((await respond(messages, info)).parts):
            if isinstance(part, TextPart):
                yield part.content
            else:
                yield {at: DeltaToolCall(part.tool_name, tool_call_id=part.tool_call_id)}
                for letter in part.args_as_json_str():
                    yield {at: DeltaToolCall(json_args=letter)}

    return FunctionModel(respond, stream_function=stream)


class Shop:
    def __init__(self, gate):
        self.gate, self.done = gate, []

    def mail(self, to: str) -> str:
        self.done.append(f"mail {to}")
        return "sent"

    async def refund(self, amount: int) -> str:
        self.done.append(f"refund {amount}")
        return "refunded"

    def agent(self, *turns, tools=(), options=None, **keywords):
        keywords.setdefault("output_type", [str, DeferredToolRequests])
        named = {
            getattr(t, "name", None) or t.__name__: t for t in (self.mail, self.refund, *tools)
        }
        agent = Agent(scripted(turns), tools=list(named.values()), **keywords)
        return guard(agent, self.gate, **(options or {}))

    def approve(self, **keywords):
        [hold] = self.gate.pending()
        self.gate.approve(hold.id, by="dana", **keywords)

    def states(self):
        return {each.tool: each.state for each in self.gate.timeline(RUN).effects}


@pytest.fixture
def shop(tmp_path):
    # Patience outlasts the test's timeout, so a turn that waits for nothing fails the test.
    with Gate(tmp_path / "gate.db", POLICY, patience=60) as gate:
        yield Shop(gate)


def start(agent, **keywords):
    return agent.run_sync("Go.", conversation_id=RUN, **keywords)


def resume(agent, paused, results=None):
    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    return agent.run_sync(message_history=history, deferred_tool_results=results)


def answers(paused, **by_tool):
    requests = paused.output
    approvals = {c.tool_call_id: by_tool.get(c.tool_name, True) for c in requests.approvals}
    return requests.build_results(approvals=approvals, metadata=requests.metadata)


def told(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize("way", ["gate", "results", "results without metadata"])
def test_a_turn_waits_whole_and_runs_once_however_often_it_is_resumed(shop, tmp_path, way):
    paused = start(shop.agent([MAIL, REFUND]))
    [hold] = shop.gate.pending()
    mail, refund = paused.output.metadata.values()
    assert (mail["waits_for"], refund["hold_id"], shop.done) == (hold.id, hold.id, [])
    results = answers(paused) if way == "results" else paused.output.build_results(approve_all=True)
    if way == "gate":
        results = shop.approve()
    for _ in range(2):
        with Gate(tmp_path / "gate.db") as shop.gate:  # as another process would
            assert told(resume(shop.agent([MAIL, REFUND]), paused, results)) == ["sent", "refunded"]
    assert shop.done == ["mail kim", "refund 900"]


def test_resuming_without_a_decision_pauses_again(shop):
    agent = shop.agent([MAIL, REFUND])
    paused = start(agent)
    assert resume(agent, paused).output.metadata == paused.output.metadata
    assert shop.done == []


def test_a_denial_cancels_the_turn_and_a_later_approval_revives_nothing(shop):
    agent = shop.agent([MAIL, REFUND])
    paused = start(agent)
    [hold] = shop.gate.pending()
    resume(agent, paused, answers(paused, refund=ToolDenied("Too much.")))
    assert resume(agent, paused, answers(paused)).output == "Done."
    assert (shop.gate.lookup_hold(hold.id).note, shop.done) == ("Too much.", [])


@pytest.mark.parametrize("way", ["gate", "results"])
def test_an_edit_is_what_runs_and_the_model_is_told(shop, way):
    agent = shop.agent([REFUND])
    paused = start(agent)
    edit = answers(paused, refund=ToolApproved(override_args={"amount": "5"}))
    results = shop.approve(args={"amount": 5}) if way == "gate" else edit
    for _ in range(2):
        assert 'ran with {"amount":5}' in told(resume(agent, paused, results))[0]
    assert shop.done == ["refund 5"]


def test_an_edit_of_a_call_without_a_hold_stops_the_original(shop):
    agent = shop.agent([MAIL, REFUND])
    paused = start(agent)
    results = answers(paused, mail=ToolApproved(override_args={"to": "lee"}))
    assert "lee" in told(resume(agent, paused, results))[0]
    assert shop.done == ["refund 900"]


@pytest.mark.parametrize("edit", [{"amount": -1}, {"amount": 5}])
def test_an_edit_that_validation_refuses_or_changes_is_not_run(shop, edit):
    def refund(amount: Annotated[PositiveInt, AfterValidator(lambda euros: euros * 100)]):
        shop.done.append(amount)

    agent = shop.agent([REFUND], tools=[refund])
    paused = start(agent)
    assert shop.gate.pending()[0].args == {"amount": 90_000}
    shop.approve(args=edit)
    assert "not executed" in told(resume(agent, paused))[0]
    assert shop.done == []


def test_the_tool_gets_the_typed_values_and_defaults_that_were_approved(shop):
    class Order(BaseModel):
        amount: Decimal
        rate: float
        tags: set[str]
        id: uuid.UUID = Field(default_factory=uuid.uuid4)
        at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    def refund(order: Order):
        shop.done.append(order)

    args = {"amount": "9.10", "rate": 0.1, "tags": ["b", "a"]}
    agent = shop.agent([("refund", args)], tools=[refund])
    paused = start(agent)
    [hold] = shop.gate.pending()
    resume(agent, paused, answers(paused))
    assert shop.done == [Order.model_validate_json(hold.args_json)]


def test_bytes_reach_the_tool_as_the_model_gave_them(shop):
    def refund(note: bytes, wait: timedelta, amount: Decimal):
        shop.done.append((note, wait, amount))

    args = {"note": "???>>>", "wait": "PT90S", "amount": "0.12345678901234567890"}
    agent = shop.agent([("refund", args)], tools=[refund])
    paused = start(agent)
    resume(agent, paused, answers(paused))
    assert shop.done == [(b"???>>>", timedelta(seconds=90), Decimal(args["amount"]))]


def test_a_call_to_a_tool_that_is_not_loaded_asks_nobody(shop):
    start(shop.agent([REFUND, MAIL], tools=[Tool(shop.refund, defer_loading=True)]))
    assert (shop.gate.pending(), shop.done) == ([], ["mail kim"])


def test_a_sequential_turn_keeps_its_order_across_a_pause(shop):
    agent = shop.agent([MAIL, REFUND, ("mail", {"to": "lee"})])
    with agent.parallel_tool_call_execution_mode("sequential"):
        paused = start(agent)
        assert shop.done == []
        resume(agent, paused, answers(paused))
    assert shop.done == ["mail kim", "refund 900", "mail lee"]


def test_a_tool_that_is_called_through_another_is_gated(shop):
    async def run_code(ctx: RunContext):
        return await ctx.tool_manager.handle_call(ToolCallPart(*REFUND))

    agent = shop.agent([("run_code", {})], tools=[run_code])
    paused = start(agent)
    assert (shop.gate.pending()[0].tool, shop.done) == ("refund", [])
    assert told(resume(agent, paused, answers(paused))) == ["refunded"]
    assert shop.done == ["refund 900"]


def test_an_approval_does_not_cover_a_tool_whose_schema_has_changed(shop):
    def refund(amount: int | str):
        shop.done.append(amount)

    paused = start(shop.agent([REFUND]))
    shop.approve()
    resume(shop.agent([REFUND], tools=[refund]), paused)
    assert shop.done == []


def test_a_changed_history_is_not_covered_by_the_approval(shop):
    agent = shop.agent([REFUND])
    paused = start(agent)
    paused.response.tool_calls[0].args = {"amount": 5000}
    assert isinstance(resume(agent, paused, answers(paused)).output, DeferredToolRequests)
    assert shop.done == []


def test_bad_unknown_and_denied_calls_go_to_the_model(shop):
    def wipe():
        shop.done.append("wipe")

    def only_kim(ctx, to):
        if to != "kim":
            raise ModelRetry("Only kim.")

    turn = [("refund", {"amount": "x"}), ("refund", "{"), ("nope", {}), ("mail", {"to": "x"}), MAIL]
    tools = [wipe, Tool(shop.mail, args_validator=only_kim)]
    result = start(shop.agent(turn, *[[("wipe", {})]] * 3, tools=tools))
    assert (result.output, shop.gate.pending(), shop.done) == ("Done.", [], ["mail kim"])


def test_a_hooks_arguments_are_the_ones_that_are_judged(shop):
    class Cap(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            await asyncio.sleep(0)
            if call.tool_name == "mail" and args["to"] == "nobody":
                raise SkipToolExecution("skipped")
            return {"amount": limit} if call.tool_name == "refund" else args

    limit = 100
    agent = shop.agent([("mail", {"to": "nobody"}), MAIL, REFUND], capabilities=[Cap()])
    paused = start(agent)
    assert shop.gate.pending()[0].args == {"amount": 100}
    limit = 5000
    resume(agent, paused, answers(paused))
    assert shop.done == ["mail kim", "refund 100"]


def test_an_error_hook_hides_neither_a_tools_failure_nor_the_gates(shop):
    class Swallow(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **_):
            return "fine"

    def mail(to: str):
        shop.gate.cancel(RUN)
        raise ValueError("no such address")

    with pytest.raises(Refused):
        start(shop.agent([MAIL], [REFUND], tools=[mail], capabilities=[Swallow()]))
    assert (shop.states()["mail"], shop.done) == ("failed", [])


@pytest.mark.parametrize(("cause", "state"), [(None, "failed"), (ConnectionError(), "in_doubt")])
def test_model_retry_is_a_failure_and_a_repeat_is_held_only_after_a_doubt(shop, cause, state):
    def mail(to: str):
        shop.done.append(to)
        raise ModelRetry("Try again.") from cause

    result = start(shop.agent([MAIL], [MAIL], tools=[Tool(mail, max_retries=3)]))
    assert "Try again." in told(result)[0]
    assert state in [each.state for each in shop.gate.timeline(RUN).effects]
    assert (len(shop.done), len(shop.gate.pending())) == ((1, 1) if cause else (2, 0))


def test_a_business_key_is_made_of_validated_arguments(shop):
    def charge(order: int, currency: str = "EUR"):
        shop.done.append(order)
        return ToolReturn("charged", metadata={"receipt": 1})

    keys = {"charge": lambda order, currency: f"{order}{currency}"}
    for order in 7, "07":
        agent = shop.agent(
            [("charge", {"order": order}), MAIL], tools=[charge], options={"keys": keys}
        )
        assert told(agent.run_sync("Go.", conversation_id=uuid.uuid4().hex)) == ["charged", "sent"]
    assert shop.done == [7, "mail kim", "mail kim"]


@pytest.mark.parametrize("way", ["flag", "body", "validator"])
@pytest.mark.parametrize("approved", [True, False])
def test_a_tools_own_request_for_approval_holds_back_the_calls_after_it(shop, way, approved):
    def ask(ctx):
        if not ctx.tool_call_approved:
            raise ApprovalRequired

    def publish(ctx: RunContext):
        ask(ctx)
        shop.done.append("publish")

    how = {"flag": {"requires_approval": True}, "validator": {"args_validator": ask}}.get(way, {})
    agent = shop.agent([("publish", {}), MAIL], tools=[Tool(publish, **how)])
    paused = start(agent)
    assert (len(paused.output.approvals), shop.done) == (2, [])
    resume(agent, paused, answers(paused, publish=approved))
    assert shop.done == ["publish"] * approved + ["mail kim"]


def test_the_gates_approval_stands_in_for_requires_approval(shop):
    agent = shop.agent([MAIL, REFUND], tools=[Tool(shop.refund, requires_approval=True)])
    paused = start(agent)
    shop.approve()
    resume(agent, paused)
    assert shop.done == ["mail kim", "refund 900"]


def test_approving_a_sibling_does_not_stand_in_for_requires_approval(shop):
    tools = [Tool(shop.mail, requires_approval=True)]
    agent = shop.agent([REFUND, MAIL], tools=tools, options={"wait": 60})
    paused = start(agent)
    shop.approve()
    paused = resume(agent, paused)
    assert shop.done == []
    resume(agent, paused, answers(paused))
    assert shop.done == ["refund 900", "mail kim"]


def test_a_tool_that_defers_its_result_starts_its_job_once(shop):
    def refund(amount: int):
        shop.done.append("job")
        raise CallDeferred({"job": 1})

    agent = shop.agent([REFUND, MAIL], tools=[refund])
    paused = start(agent)
    for _ in range(2):
        waiting = resume(agent, paused, answers(paused))
    [call] = waiting.output.calls
    assert waiting.output.metadata == {call.tool_call_id: {"job": 1}}
    result = resume(agent, waiting, DeferredToolResults(calls={call.tool_call_id: "finished"}))
    assert (sorted(told(result)), shop.done) == (["finished", "sent"], ["job", "mail kim"])


@pytest.mark.parametrize("approved", [True, False])
def test_a_handler_answers_within_the_run(shop, approved):
    def handle(ctx, requests):
        approvals = {c.tool_call_id: approved or c.tool_name == "mail" for c in requests.approvals}
        return requests.build_results(approvals=approvals)

    handler = HandleDeferredToolCalls(handle)
    result = start(shop.agent([MAIL, REFUND], output_type=str, capabilities=[handler]))
    assert (result.output, shop.gate.pending()) == ("Done.", [])
    assert shop.done == ["mail kim", "refund 900"] * approved


@pytest.mark.parametrize("way", ["repaired", "cut", "answered"])
def test_a_hold_that_the_conversation_has_left_is_withdrawn(shop, way):
    paused = start(shop.agent([REFUND]))
    history, results = paused.all_messages(), None
    if way == "answered":
        results = DeferredToolResults(calls={paused.output.approvals[0].tool_call_id: "By hand."})
    else:
        history = history[:1] if way == "cut" else repair_messages(history)
    agent = shop.agent(*[[MAIL]] * (1 if way == "cut" else 2))
    agent.run_sync("Just write.", message_history=history, deferred_tool_results=results)
    assert (shop.gate.pending(), shop.done) == ([], ["mail kim"])


def test_a_conversation_may_repeat_a_call_whose_result_it_has(shop):
    agent = shop.agent([MAIL], [], [MAIL])
    agent.run_sync("Again.", message_history=start(agent).all_messages())
    assert shop.done == ["mail kim"] * 2


def delegating(shop, inner, *turns, **keywords):
    async def delegate():
        return (await inner.run("Do it.")).output

    return shop.agent(*(turns or [[("delegate", {})]]), tools=[delegate], **keywords)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("approved", [True, False])
def test_a_delegates_hold_is_answered_at_the_top(shop, depth, approved):
    agent = shop.agent([("mail", {"to": "lee"})], [REFUND], output_type=str)
    for _ in range(depth - 1):
        agent = delegating(shop, agent, output_type=str)
    agent = delegating(shop, agent, [("delegate", {}), MAIL])
    paused = start(agent)
    assert next(iter(paused.output.metadata.values()))["args"] == {"amount": 900}
    assert shop.done == ["mail lee"]
    for _ in range(2):
        assert resume(agent, paused, answers(paused, delegate=approved)).output == "Done."
    assert shop.gate.pending() == []
    assert shop.done == ["mail lee", *["refund 900", "mail kim"] * approved]


@pytest.mark.parametrize("way", ["wait_for", "timeout=", "the tool's timeout"])
def test_after_an_outer_timeout_a_nested_blocking_tool_finishes_late_and_starts_nothing(shop, way):
    proceed, refusals = threading.Event(), []
    charge = shop.gate.effect(name="charge")(lambda: shop.done.append("charge"))

    def reserve():
        shop.done.append("reserve")
        proceed.wait(20)
        try:
            charge()
        except Refused as error:
            refusals.append(error.reason)
        return "reserved"

    inner = shop.agent([("reserve", {}), MAIL], [MAIL], tools=[reserve])
    agent = delegating(shop, inner, tool_timeout=25 if way == "the tool's timeout" else None)

    async def main():
        work = agent.run("Go.", conversation_id=RUN, timeout=25 if way == "timeout=" else None)
        task = asyncio.create_task(asyncio.wait_for(work, 25 if way == "wait_for" else None))
        await until(lambda: shop.done)
        loop = asyncio.get_running_loop()
        loop.time = lambda now=loop.time: now() + 25  # time runs out only once the tool is running
        if way == "the tool's timeout":
            assert "Timed out" in told(await task)[0]
        else:
            with pytest.raises(TimeoutError):
                await task
        assert shop.states()["reserve"] == "running"
        proceed.set()
        await until(lambda: shop.states()["reserve"] != "running")

    asyncio.run(main())
    effects = {each.tool: each for each in shop.gate.timeline(RUN).effects}
    assert (effects["reserve"].result, effects["delegate"].state) == ("reserved", "in_doubt")
    assert (shop.done, refusals) == (["reserve"], ["fenced"])


def test_a_repeat_of_a_call_that_timed_out_is_held_and_the_late_result_is_kept(shop):
    proceed = threading.Event()

    def mail(to: str):
        proceed.wait(20)
        return shop.mail(to)

    async def main():
        agent = shop.agent([MAIL], [MAIL], tools=[Tool(mail, timeout=0.05)])
        await agent.run("Go.", conversation_id=RUN)
        proceed.set()
        [hold] = shop.gate.pending()
        await until(lambda: shop.gate.lookup(*hold.twin_of).state == "done")

    asyncio.run(main())
    assert shop.done == ["mail kim"]


def test_a_timeout_in_a_tools_own_code_leaves_it_in_doubt(shop):
    def mail(to: str):
        raise TimeoutError

    [message] = told(start(shop.agent([MAIL], tools=[mail], tool_timeout=60)))
    assert (message.startswith("Timed out. It may"), shop.states()) == (True, {"mail": "in_doubt"})


def test_a_repeat_after_an_interrupted_run_is_held(shop):
    class Crash(AbstractCapability):
        async def after_tool_execute(self, ctx, **_):
            raise OSError("lost the result")

    agent = shop.agent([MAIL], [MAIL])
    with capture_run_messages() as history, pytest.raises(OSError, match="lost"):
        start(agent, capabilities=[Crash()])
    agent.run_sync("Again.", message_history=history)
    assert (shop.gate.pending()[0].twin_of is not None, shop.done) == (True, ["mail kim"])


def test_an_output_function_is_held_and_runs_once_when_the_request_is_sent_again(shop):
    agent = guard(
        Agent(scripted([[("final_result", REFUND[1])]]), output_type=shop.refund), shop.gate
    )
    with pytest.raises(Held) as held:
        start(agent)
    assert (held.value.hold.tool, held.value.hold.args, shop.done) == (*REFUND, [])
    shop.approve()
    assert [start(agent).output, start(agent).output] == ["refunded"] * 2
    assert shop.done == ["refund 900"]


def test_an_output_function_runs_only_as_edited(shop):
    turns = [("final_result", {"amount": 900})], [("final_result", {"amount": 5})]
    agent = guard(Agent(scripted(turns), output_type=shop.refund), shop.gate)
    with pytest.raises(Held):
        start(agent)
    shop.approve(args={"amount": 5})
    with pytest.raises(Held) as held:
        start(agent)
    assert (held.value.hold.args, shop.done) == ({"amount": 5}, [])


def test_an_output_function_does_not_run_on_part_of_a_stream(shop):
    agent = guard(Agent(scripted([[("final_result", MAIL[1])]]), output_type=shop.mail), shop.gate)

    async def main():
        async with agent.run_stream("Go.", conversation_id=RUN) as stream:
            return [each async for each in stream.stream_output(debounce_by=None)]

    assert (asyncio.run(main()), shop.done) == (["sent"], ["mail kim"])


def test_a_final_result_withdraws_the_hold_of_a_call_that_it_drops(shop):
    agent = shop.agent(
        [REFUND, ("final_result", {"response": 1})], output_type=[int, DeferredToolRequests]
    )
    assert (start(agent).output, shop.gate.pending(), shop.done) == (1, [], [])


@pytest.mark.parametrize("way", ["run_stream", "run_stream_sync", "run_stream_events", "iter"])
def test_every_entry_point_pauses_and_resumes(shop, way):
    agent = shop.agent([MAIL, REFUND])

    async def stream(*args, **keywords):
        async with getattr(agent, way)(*args, **keywords) as running:
            if way == "run_stream":
                return await running.get_output(), running.all_messages()
            last = [each async for each in running][-1]
        result = running.result if way == "iter" else last.result
        return result.output, result.all_messages()

    def run(*args, **keywords):
        if way != "run_stream_sync":
            return asyncio.run(stream(*args, **keywords))
        with agent.run_stream_sync(*args, **keywords) as running:
            return running.get_output(), running.all_messages()

    requests, history = run("Go.", conversation_id=RUN)
    assert shop.done == []
    results = requests.build_results(approve_all=True)
    assert run(message_history=history, deferred_tool_results=results)[0] == "Done."
    assert shop.done == ["mail kim", "refund 900"]


@pytest.mark.parametrize("way", ["later", "toolset", "wrapper", "lowered", "override"])
def test_a_tool_is_gated_however_it_is_added(shop, way):
    toolset = FunctionToolset([shop.refund], id="shop")

    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, inner):
            return CombinedToolset([inner, toolset]) if way == "wrapper" else None

        def get_toolset(self):
            return toolset if way == "lowered" else None

    async def respond(messages, info):
        if len(messages) > 1:
            return ModelResponse([TextPart("Done.")])
        [tool] = info.function_tools
        through = {"tool_name": "refund", "args_json": '{"amount": 900}'}
        return ModelResponse([ToolCallPart(tool.name, through if way == "lowered" else REFUND[1])])

    adding = Adding().with_authority("none") if way == "lowered" else Adding()
    original = Agent(
        FunctionModel(respond), output_type=[str, DeferredToolRequests], capabilities=[adding]
    )
    agent = guard(original, shop.gate)
    if way == "later":
        original.tool_plain(shop.refund)
    extra = {"toolsets": [toolset]} if way == "toolset" else {}
    with original.override(
        **({"tools": [shop.refund], "capabilities": []} if way == "override" else {})
    ):
        paused = start(agent, **extra)
        assert (shop.gate.pending()[0].tool, shop.done) == ("refund", [])
        agent.run_sync(
            message_history=paused.all_messages(), deferred_tool_results=answers(paused), **extra
        )
    assert shop.done == ["refund 900"]


def test_hosted_and_external_tools_are_refused_unless_named(shop):
    search, outside = NativeTool(WebSearchTool()), ExternalToolset([ToolDefinition(name="click")])
    for name, keywords in (
        ("web_search", {"capabilities": [search]}),
        ("click", {"toolsets": [outside]}),
    ):
        with pytest.raises(Misuse, match=name):
            shop.agent(**keywords)
        with pytest.raises(Misuse, match=name):
            start(shop.agent([MAIL]), **keywords)
        assert start(shop.agent(options={"ungated": [name]}, **keywords)).output == "Done."
    with pytest.raises(Misuse, match="openai_native_tools"):
        start(shop.agent([MAIL]), model_settings={"openai_native_tools": [{"type": "web_search"}]})
    assert shop.done == []


def test_an_ungated_tool_runs_without_the_gate(shop):
    start(shop.agent([REFUND, MAIL], options={"ungated": ["refund"]}))
    assert (sorted(shop.done), shop.states()) == (["mail kim", "refund 900"], {"mail": "done"})


def test_an_enclosing_run_names_the_run(shop):
    with shop.gate.run("outer"):
        start(shop.agent([REFUND]))
    assert shop.gate.pending()[0].run == "outer"


def test_an_agents_token_runs_tools_but_cannot_approve(served):  # noqa: F811
    (url, tokens), namespace = served, uuid.uuid4().hex
    token, admin = (tokens.create(role, role, namespace) for role in ("agent", "admin"))
    with Gate(url, POLICY, token=admin) as person, Gate(url, token=token) as gate:
        shop = Shop(gate)
        paused = start(shop.agent([MAIL, REFUND]))
        with pytest.raises(Forbidden):
            resume(shop.agent([MAIL, REFUND]), paused, answers(paused))
        assert shop.done == []
        agent = shop.agent([MAIL, REFUND], options={"approver": person})
        agent.run_sync(
            "More.", message_history=resume(agent, paused, answers(paused)).all_messages()
        )
    assert shop.done == ["mail kim", "refund 900"]


@pytest.mark.parametrize("id", [None, "new"])
def test_a_conversation_id_made_up_for_the_request_names_no_run(shop, id):
    with pytest.raises(NoRun, match="conversation_id="):
        shop.agent([MAIL]).run_sync("Go.", conversation_id=id)
    assert shop.done == []


def test_a_key_for_no_tool_is_refused(shop):
    with pytest.raises(Misuse, match="'pay'"):
        start(shop.agent([MAIL], options={"keys": {"pay": lambda **_: 1}}))
    assert shop.done == []
