"""Tool nodes, gated functions, branches and nested graphs."""

import asyncio
import operator
import threading
import time
from contextlib import closing
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, RetryPolicy, Send, interrupt

from effectgate import Forbidden, Gate, Misuse, Policy, Refused
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from effectgate_adapters.langgraph import GateMiddleware, gated_tool_node, guard
from langgraph_adapter.agents import (
    GO,
    THREAD,
    Scripted,
    answers,
    call,
    edit,
    gated_agent,
    requests,
    resume,
    run_as,
)
from langgraph_adapter.conftest import POLICY

MAIL, REFUND = call("mail", to="ann"), call("refund", amount=900)


def branches(*nodes, **options):
    graph = StateGraph(MessagesState)
    for at, node in enumerate(nodes):
        graph.add_node(f"n{at}", node, **options).add_edge(START, f"n{at}")
    return graph


def guarded(graph, gate, **options):
    return guard(graph.compile(InMemorySaver()), gate, **options)


def turn(*calls):
    calls = [{"id": str(at), **each} for at, each in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=calls)]}


@pytest.fixture
def pay(gate, world):
    return gate.effect(name="refund")(lambda amount: world.append(amount))


def test_tool_node_holds_its_whole_turn_and_then_runs_it_in_order(gate, tools, world, run):
    graph = guarded(branches(gated_tool_node(tools, gate, handle_tool_errors=True)), gate)
    paused = run(graph, turn(MAIL, REFUND, MAIL))
    assert world == []
    done = run(graph, resume(paused, edit("refund", amount="600", currency="EUR")))
    assert world == [("mail", "ann"), ("refund", 600, "EUR"), ("mail", "ann")]
    assert "A person changed" in answers(done)[1].content


def test_tool_node_replays_artifacts_and_commands(gate, world, run):
    @tool(response_format="content_and_artifact")
    def draw(state: Annotated[dict, InjectedState]):
        """Draw."""
        world.append("draw")
        return "drawn", {"after": len(state["messages"])}

    @tool
    def steer(id: Annotated[str, InjectedToolCallId]):
        """Steer."""
        world.append("steer")
        return Command(update={"messages": [ToolMessage("steered", tool_call_id=id)]})

    @tool
    def confirm():
        """Confirm."""
        return interrupt("Sure?")

    graph = guarded(branches(gated_tool_node([draw, steer, confirm], gate)), gate)
    run(graph, turn(call("draw"), call("steer"), call("confirm")))
    done = answers(run(graph, Command(resume="yes")))
    assert [each.content for each in done] == ["drawn", "steered", "yes"]
    assert (world, done[0].artifact) == (["draw", "steer"], {"after": 1})


def test_response_reaches_the_model_from_another_copy_of_the_agent(gate, tools, world, run):
    saver = InMemorySaver()
    first = gated_agent(gate, tools, [REFUND], checkpointer=saver)
    response = resume(run(first, GO), {"type": "respond", "message": "Paid by hand."})
    first.invoke(response, THREAD, interrupt_before=["model"])
    [answer] = answers(run(gated_agent(gate, tools, [REFUND], checkpointer=saver), None))
    assert (world, answer.content, answer.status) == ([], "Paid by hand.", "success")


def test_function_cannot_be_responded_to(gate, pay):
    graph = guarded(branches(lambda _: pay(900)), gate)
    with pytest.raises(Misuse, match="no model to respond to"):
        graph.invoke(resume(graph.invoke(GO, THREAD), {"type": "respond", "message": ""}), THREAD)


def test_each_lap_of_a_loop_is_its_own_effect_across_pauses(gate, pay, world, run):
    class Laps(TypedDict):
        laps: Annotated[int, operator.add]

    def lap(_):
        pay(5)
        interrupt("Again?")
        return {"laps": 1}

    graph = StateGraph(Laps).add_node(lap).add_edge(START, "lap")
    graph = guarded(
        graph.add_conditional_edges("lap", lambda s: "lap" if s["laps"] < 3 else END), gate
    )
    run(graph, {"laps": 0})
    states = [run(graph, Command(resume="yes")) for _ in range(3)]
    assert (world, states[-1]) == ([5, 5, 5], {"laps": 3})


def test_retried_node_replays_its_effect(gate, pay, world, run):
    failures = [ConnectionError()]

    def node(_):
        pay(5)
        if failures:
            raise failures.pop()

    policy = RetryPolicy(initial_interval=0, jitter=False)
    run(guarded(branches(node, retry_policy=policy), gate), GO)
    assert (world, failures) == ([5], [])


def test_function_after_time_travel_is_held_as_a_repeat(gate, pay, world):
    graph = guarded(branches(lambda _: pay(5)), gate)
    graph.invoke(GO, THREAD)
    before = next(each for each in graph.get_state_history(THREAD) if each.next == ("n0",))
    assert "possible repeat" in requests(graph.invoke(None, before.config))[0]["description"]
    assert world == [5]


def test_new_input_withdraws_a_functions_hold(gate, pay, world, run):
    graph = guarded(branches(lambda state: pay(900 if len(state["messages"]) == 1 else 5)), gate)
    run(graph, GO)
    run(graph, GO)
    assert (world, gate.pending()) == ([5], [])


def test_resume_that_names_its_checkpoint_runs_what_was_approved(gate, pay, world):
    graph = guarded(branches(lambda _: pay(900)), gate)
    paused = graph.invoke(GO, THREAD)
    graph.invoke(resume(paused, "approve"), graph.get_state(THREAD).config)
    assert world == [900]


@pytest.mark.parametrize("limit", [None, 1, 2])
def test_wide_fan_out_waits_for_a_hold_and_runs_each_node_body_once_a_pass(
    gate, pay, world, run, limit
):
    entered = []

    def branch(amount):
        entered.append(amount)
        pay(amount)

    graph = StateGraph(MessagesState).add_node(branch)
    graph.add_conditional_edges(START, lambda _: [Send("branch", n) for n in [5] * 39 + [900]])
    graph, config = guarded(graph, gate), {**THREAD, "max_concurrency": limit}
    paused = run(graph, GO, config)
    assert (world, len(entered)) == ([], 40)
    run(graph, resume(paused, "approve"), config)
    assert (sorted(world), len(entered)) == ([5] * 39 + [900], 80)


def test_max_concurrency_still_bounds_effects(gate, world, run):
    alone = threading.Lock()

    @gate.effect
    def work():
        world.append(alone.acquire(blocking=False))
        time.sleep(0.005)
        alone.release()

    run(guarded(branches(*[lambda _: work()] * 6), gate), GO, {**THREAD, "max_concurrency": 1})
    assert world == [True] * 6


def test_rejection_refuses_the_sibling_that_came_first(gate, pay, world, run):
    def paying(amount, delay):
        def node(_):
            time.sleep(delay)
            try:
                pay(amount)
            except Refused as refusal:
                return {"messages": refusal.reason}

        return node

    graph = guarded(branches(paying(5, 0), paying(900, 0.02)), gate)
    done = run(graph, resume(run(graph, GO), "reject"))
    assert (world, [each.text for each in done["messages"][1:]]) == ([], ["group", "rejected"])


def test_parked_branch_keeps_its_answer(gate, pay, world, run):
    graph = guarded(branches(*[lambda _: pay(interrupt("How much?"))] * 2), gate)
    run(graph, GO)
    first, second = graph.get_state(THREAD).interrupts
    run(graph, Command(resume={first.id: 1}))
    assert (world, graph.get_state(THREAD).interrupts) == ([], (second,))
    run(graph, Command(resume={second.id: 2}))
    assert sorted(world) == [1, 2]


def test_blocking_function_in_an_async_node_waits_for_its_sibling(gate, pay, world):
    async def blocking(_):
        pay(1)
        pay(2)

    async def asking(_):
        await asyncio.sleep(0.02)
        interrupt("Sure?")
        await asyncio.sleep(0.02)

    graph = guarded(branches(blocking, asking), gate)
    run_as("ainvoke", graph, GO)
    assert world == []
    assert "__interrupt__" not in run_as("ainvoke", graph, Command(resume="yes"))
    assert world == [1, 2]


def test_cancelling_a_sibling_does_not_let_a_waiting_thread_through(gate, pay, world):
    waiting, ended = threading.Event(), threading.Event()

    def payer(_):
        waiting.set()
        try:
            pay(5)
        finally:
            ended.set()

    async def slow_to_stop(_):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)

    async def cancel_it():
        running = asyncio.create_task(graph.ainvoke(GO, THREAD))
        await asyncio.to_thread(waiting.wait, 10)
        await asyncio.sleep(0.02)
        running.cancel()
        await asyncio.wait([running])

    graph = guarded(branches(payer, slow_to_stop), gate)
    asyncio.run(cancel_it())
    assert (ended.wait(10), world) == (True, [])


@pytest.mark.parametrize("checkpointer", [None, False])
def test_retried_node_does_not_let_its_agent_repeat_a_call(gate, tools, world, run, checkpointer):
    model, failures = Scripted(turns=[[MAIL]]), [ConnectionError()]
    agent = create_agent(model, tools, middleware=[GateMiddleware(gate)], checkpointer=checkpointer)

    def node(_):
        agent.invoke(GO)
        if failures:
            raise failures.pop()

    policy = RetryPolicy(initial_interval=0, jitter=False)
    paused = run(guarded(branches(node, retry_policy=policy), gate), GO)
    assert "possible repeat" in requests(paused)[0]["description"]
    assert world == [("mail", "ann")]


def test_branch_that_waits_for_a_siblings_effect_is_told_so(tmp_path, world):
    with Gate(tmp_path / "impatient.db", Policy.parse(POLICY), patience=0.01) as gate:
        paid = threading.Event()

        def payer(_):
            try:
                gate.effect(name="pay")(lambda: world.append("paid"))()
            finally:
                paid.set()

        graph = guarded(branches(payer, lambda _: paid.wait(10) and None), gate)
        with pytest.raises(Misuse, match="must not wait for another's effect"):
            graph.invoke(GO, THREAD)
    assert world == []


def test_tasks_of_an_entrypoint_wait_for_each_others_holds(gate, pay, world):
    @task
    def paying(amount):
        pay(amount)

    @entrypoint(checkpointer=InMemorySaver())
    def flow(amounts):
        return len([each.result() for each in [paying(amount) for amount in amounts]])

    graph = guard(flow, gate)
    paused = graph.invoke([5, 900], THREAD)
    assert world == []
    assert graph.invoke(resume(paused, "approve"), THREAD) == 2
    assert sorted(world) == [5, 900]


@pytest.mark.parametrize("checkpointer", [None, False])
def test_hold_in_a_subgraph_is_found_again(gate, pay, world, run, checkpointer):
    inner = branches(lambda _: pay(5) or pay(900)).compile(checkpointer)
    graph = guarded(branches(inner), gate)
    run(graph, resume(run(graph, GO), "approve"))
    assert world == [5, 900]


@pytest.mark.parametrize(("decision", "paid"), [("approve", 1), ("reject", 0)])
def test_decision_reaches_a_call_three_agents_deep(gate, tools, world, run, decision, paid):
    def delegating(tools, asked):
        agent = create_agent(Scripted(turns=[[asked]]), tools, middleware=[GateMiddleware(gate)])
        return [tool("delegate", description="Ask.")(lambda: answers(agent.invoke(GO))[-1].text)]

    delegate = call("delegate")
    nested = delegating(delegating(delegating(tools, REFUND), delegate), delegate)
    agent = gated_agent(gate, nested, [delegate])
    paused = run(agent, GO)
    assert [each.state for each in gate.timeline("t").effects] == ["ready"] * 3 + ["held"]
    [answer] = answers(run(agent, resume(paused, decision)))
    assert (len(world), "rejected" in answer.text) == (paid, not paid)


def test_rejecting_one_inner_hold_leaves_the_outer_tool_to_run_the_other(gate, tools, world, run):
    asked = [REFUND, call("ask_mail", to="bo")]
    inner = create_agent(Scripted(turns=[asked]), tools, middleware=[GateMiddleware(gate)])
    delegate = tool("delegate", description="Ask.")(lambda: inner.invoke(GO) and "done")
    agent = gated_agent(gate, [delegate], [call("delegate")])
    refund, _ = requests(run(agent, GO))
    gate.approve(refund["hold_id"], by="kim")
    run(agent, resume(run(agent, None), "reject"))
    assert world == [("refund", 900, "EUR")]


def test_ungated_tool_is_stopped_even_where_errors_become_messages(gate, tools, world, run):
    graph = branches(ToolNode(tools, handle_tool_errors=True))
    with pytest.raises(Misuse, match=r"ungated=\['mail'\]"):
        run(guarded(graph, gate), turn(MAIL))
    assert world == []


def test_exempt_tools_function_pauses_even_where_errors_become_messages(gate, pay, world, run):
    node = ToolNode([tool("settle", description="Pay.")(lambda: pay(900))], handle_tool_errors=True)
    graph = guarded(branches(node), gate, ungated=["settle"])
    paused = run(graph, turn(call("settle")))
    assert world == []
    run(graph, resume(paused, "approve"))
    assert world == [900]


def test_tool_node_needs_guard_and_guard_comes_once(gate, tools, world):
    graph = branches(gated_tool_node(tools, gate, handle_tool_errors=True))
    with pytest.raises(Misuse, match="gated_tool_node needs guard"):
        graph.compile().invoke(turn(MAIL))
    with pytest.raises(Misuse, match="Guard only the outermost"):
        guarded(branches(guard(graph.compile(), gate)), gate)
    assert world == []


def test_agents_token_decides_only_through_an_approver(tmp_path, tools, world, run):
    path = tmp_path / "served.db"
    with (
        Server(path, "127.0.0.1:0", {"default": Policy.parse(POLICY)}) as server,
        closing(TokenStore(path)) as tokens,
        Gate(server.url, token=tokens.create("bot", "agent")) as gate,
        Gate(server.url, token=tokens.create("kim", "approver")) as approver,
    ):
        pay = gate.effect(name="pay")(lambda: world.append("paid"))
        graph = branches(gated_tool_node(tools, gate), lambda _: pay()).compile(InMemorySaver())
        run(guard(graph, gate), turn(REFUND))
        [pause] = graph.get_state(THREAD).interrupts
        approval = resume({"__interrupt__": [pause]}, "approve")
        with pytest.raises(Forbidden, match="approver="):
            run(guard(graph, gate), approval)
        assert world == []
        run(guard(graph, gate, approver=approver), approval)
    assert sorted(world, key=str) == [("refund", 900, "EUR"), "paid"]
