"""Failures that people have reported from LangGraph and its like, in graphs of several shapes."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt

from effectgate import Refused
from effectgate_adapters.langgraph import GateMiddleware, gated_tool_node, guard
from langgraph_adapter.agents import GO, THREAD, Scripted, answers, call, requests, resume

MAIL, MAILED = call("mail", to="ann"), ("mail", "ann")
REFUND, REFUNDED = call("refund", amount=900), ("refund", 900, "EUR")


def side_by_side(*nodes, **options):
    graph = StateGraph(MessagesState)
    for at, node in enumerate(nodes):
        graph.add_node(f"branch{at}", node, **options).add_edge(START, f"branch{at}")
    return graph


def guarded(graph, gate, **options):
    return guard(graph.compile(InMemorySaver()), gate, **options)


def tool_loop(gate, tools, *turns):
    graph, model = StateGraph(MessagesState), Scripted(turns=turns)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", gated_tool_node(tools, gate))
    graph.add_conditional_edges("model", tools_condition)
    return graph.add_edge(START, "model").add_edge("tools", "model")


def sub_agent(gate, tools, *turns, **options):
    return create_agent(Scripted(turns=turns), tools, middleware=[GateMiddleware(gate)], **options)


def as_tool(agent):
    @tool
    def delegate() -> str:
        """Ask another agent."""
        return answers(agent.invoke(GO))[-1].content

    return delegate


@pytest.fixture
def pay(gate, world):
    @gate.effect
    def pay(amount: int) -> str:
        world.append(amount)
        return f"receipt {len(world)}"

    return pay


@pytest.fixture
def ask_pay(gate, world):
    @gate.effect
    def ask_pay(amount: int) -> None:
        world.append(amount)

    return ask_pay


@pytest.mark.parametrize("in_a_task", [True, False])
def test_effect_before_a_subgraphs_pause_runs_once(gate, pay, world, run, in_a_task):
    @task
    def first():
        return pay(40)

    @task
    def second():
        return interrupt("Go on?")

    @entrypoint()
    def subgraph(_):
        receipt = first().result() if in_a_task else pay(40)
        return f"{receipt}, {second().result()}"

    graph = guarded(side_by_side(lambda _: {"messages": subgraph.invoke("go")}), gate)
    pause = run(graph, GO)["__interrupt__"][0]  # LangGraph lists it twice
    assert (pause.value, world) == ("Go on?", [40])
    assert run(graph, Command(resume={pause.id: "yes"}))["messages"][-1].text == "receipt 1, yes"
    assert world == [40]


def failing_once_after(agent, gate, retried_by, **options):
    """Runs a task that fails after `agent` has paid, and its retry, which asks the model anew."""
    failures = [ConnectionError("The task failed.")]

    def work(_):
        answer = answers(agent.invoke(GO))[-1].content
        if failures:
            raise failures.pop()
        return {"messages": answer}

    policy = RetryPolicy(initial_interval=0, jitter=False) if retried_by == "policy" else None
    graph = guarded(side_by_side(work, retry_policy=policy), gate, **options)
    if retried_by == "caller":
        with pytest.raises(ConnectionError):
            graph.invoke(GO, THREAD)
    return graph.invoke(GO if policy else None, THREAD)


@pytest.mark.parametrize("retried_by", ["policy", "caller"])
def test_retry_with_a_fresh_model_turn_does_not_repeat_the_call(gate, tools, world, retried_by):
    agent = sub_agent(gate, tools, [MAIL], checkpointer=False)
    state = failing_once_after(agent, gate, retried_by)
    assert world == [MAILED]
    assert "__interrupt__" in state or state["messages"][-1].text == "mailed ann"


@pytest.mark.parametrize("retried_by", ["policy", "caller"])
def test_retry_with_a_fresh_model_turn_replays_a_business_key(gate, world, retried_by):
    @tool
    @gate.effect(key=lambda order: order)
    def settle(order: str) -> str:
        """Pay for an order."""
        world.append(order)
        return f"receipt {len(world)}"

    model = Scripted(turns=[[call("settle", order="o-1")]])
    agent = create_agent(model, [settle], checkpointer=False)
    state = failing_once_after(agent, gate, retried_by, ungated=["settle"])
    assert (world, state["messages"][-1].text) == (["o-1"], "receipt 1")


@pytest.mark.parametrize("slow", "ab")
def test_each_answer_reaches_the_call_that_asked(gate, world, run, slow):
    @tool
    def book(guest: str) -> str:
        """Book the room that a person names."""
        time.sleep(0.01 * (guest == slow))
        world.append((guest, interrupt(guest)))
        return "booked"

    graph = guarded(tool_loop(gate, [book], [call("book", guest=each) for each in "ab"]), gate)
    state = run(graph, GO)
    for _ in "ab":
        pause = state["__interrupt__"][-1]
        state = run(graph, Command(resume={pause.id: f"room of {pause.value}"}))
    assert world == [("a", "room of a"), ("b", "room of b")]


@pytest.mark.parametrize("slow", [1, 2])
@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_each_decision_reaches_the_branch_that_asked(gate, ask_pay, world, slow, order):
    def branch(amount):
        def node(_):
            time.sleep(0.01 * (amount == slow))
            with suppress(Refused):
                ask_pay(amount)

        return node

    graph = guarded(side_by_side(branch(1), branch(2)), gate)
    state = graph.invoke(GO, THREAD)
    for amount in order:
        assert world == []
        [hold] = [hold for hold in gate.pending() if hold.args["amount"] == amount]
        decision = {"hold_id": hold.id, "type": "approve" if amount == 2 else "reject"}
        state = graph.invoke(Command(resume={"decisions": [decision]}), THREAD)
    assert world == [2]
    assert "__interrupt__" not in state


@pytest.mark.parametrize(("decision", "ran"), [("approve", [REFUNDED, MAILED]), ("reject", [])])
def test_call_beside_a_hold_waits_and_shares_its_fate(gate, tools, world, run, decision, ran):
    graph = guarded(tool_loop(gate, tools, [REFUND, MAIL]), gate)
    paused = run(graph, GO)
    assert world == []
    assert len(answers(run(graph, resume(paused, decision)))) == 2
    assert world == ran


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_decision_at_the_top_reaches_an_agent_in_a_tool(gate, tools, world, run, depth, decision):
    agent = sub_agent(gate, tools, [REFUND])
    for _ in range(depth - 1):
        agent = sub_agent(gate, [as_tool(agent)], [call("delegate")])
    top = sub_agent(gate, [as_tool(agent)], [call("delegate")], checkpointer=InMemorySaver())
    top = guard(top, gate)
    paused = run(top, GO)
    assert ([each["name"] for each in requests(paused)], world) == (["refund"], [])
    [answer] = answers(run(top, resume(paused, decision)))
    if decision == "approve":
        assert (world, answer.content) == ([REFUNDED], "refunded 900")
    else:  # in the words of the innermost call, which each agent has passed up
        assert world == []
        assert answer.content.startswith("refund")
        assert "rejected" in answer.content


def test_replayed_delegate_does_not_lend_its_checkpoint_to_the_next(gate, tools, world, run):
    agents = [sub_agent(gate, tools, [MAIL]), sub_agent(gate, tools, [REFUND])]

    @tool
    def delegate(to: int) -> str:
        """Ask another agent."""
        return answers(agents[to].invoke(GO))[-1].content

    graph = guarded(tool_loop(gate, [delegate], [call("delegate", to=to) for to in (0, 1)]), gate)
    run(graph, resume(run(graph, GO), "approve"))
    assert world == [MAILED, REFUNDED]


def test_delegate_does_not_fall_with_a_hold_inside_it(gate, tools, world, run):
    agent = sub_agent(gate, tools, [call("ask_mail", to=to) for to in ("ann", "bo")])
    graph = guarded(tool_loop(gate, [as_tool(agent)], [call("delegate")]), gate)
    ann, bo = requests(run(graph, GO))
    gate.approve(ann["hold_id"], by="dana")
    run(graph, None)
    gate.reject(bo["hold_id"], by="dana")
    run(graph, None)
    assert world == [MAILED]


def test_outer_timeout_lets_a_nested_tool_finish_late_and_starts_no_more(gate, tools, world):
    inside, go_on = threading.Event(), threading.Event()

    @tool
    def upload() -> str:
        """Block for a long time."""
        inside.set()
        go_on.wait(30)
        world.append("uploaded")
        return "stored"

    agent = sub_agent(gate, [upload, *tools], [call("upload")], [MAIL])
    graph = guarded(tool_loop(gate, [as_tool(agent)], [call("delegate")]), gate)

    async def time_out_midway():
        invocation = asyncio.create_task(graph.ainvoke(GO, THREAD))
        await asyncio.to_thread(inside.wait, 30)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(invocation, 0.001)
        go_on.set()

    asyncio.run(time_out_midway())  # which joins the tool's thread
    assert world == ["uploaded"]
    timeline = gate.timeline("t")
    assert [each.state for each in timeline.effects if each.tool == "upload"] == ["done"]
    actions = [event.action for event in timeline.events]
    assert actions.index("leave") < actions.index("report")


def test_constant_call_ids_neither_merge_calls_nor_share_an_approval(gate, tools, world, run):
    turns = [[{**each, "id": "same"}] for each in (MAIL, MAIL, REFUND, REFUND)]
    graph = guarded(tool_loop(gate, tools, *turns), gate)
    second_pause = run(graph, resume(run(graph, GO), "approve"))
    assert world == [MAILED, MAILED, REFUNDED]
    run(graph, resume(second_pause, "reject"))
    assert world == [MAILED, MAILED, REFUNDED]


@pytest.mark.parametrize("branch", ["function", "agent", "tool_node"])
def test_three_sends_that_make_the_same_call_run_it_three_times(
    gate, tools, pay, world, run, branch
):
    nodes = {
        "function": lambda _: {"messages": pay(40)},
        "agent": sub_agent(gate, tools, [MAIL]),
        "tool_node": tool_loop(gate, tools, [MAIL]).compile(),
    }
    graph = StateGraph(MessagesState).add_node("branch", nodes[branch])
    graph.add_conditional_edges(START, lambda state: [Send("branch", state)] * 3)
    assert "__interrupt__" not in run(guarded(graph, gate), GO)
    assert world == [40 if branch == "function" else MAILED] * 3


def test_approval_in_a_node_does_not_cover_what_update_state_changed(gate, ask_pay, world):
    graph = guarded(side_by_side(lambda state: ask_pay(int(state["messages"][-1].text))), gate)
    [old] = requests(graph.invoke({"messages": "1"}, THREAD))
    graph.update_state(THREAD, {"messages": "5000"}, as_node=START)
    gate.approve(old["hold_id"], by="dana")
    paused = graph.invoke(None, THREAD)
    assert (requests(paused)[0]["args"], world) == ({"amount": 5000}, [])
    graph.invoke(resume(paused, "approve"), THREAD)
    assert world == [5000]


def test_update_state_leaves_no_hold_behind_to_stop_a_node(gate, ask_pay, world):
    graph = guarded(side_by_side(lambda state: ask_pay(int(state["messages"][-1].text))), gate)
    graph.invoke({"messages": "1"}, THREAD)
    graph.update_state(THREAD, {"messages": "5000"}, as_node=START)
    paused = graph.invoke(None, THREAD)
    assert [hold.args for hold in gate.pending()] == [{"amount": 5000}]
    graph.invoke(resume(paused, "approve"), THREAD)
    assert world == [5000]


def test_resume_sent_twice_does_not_approve_a_nested_agents_next_hold(gate, tools, world):
    agent = sub_agent(gate, tools, [REFUND], [call("refund", amount=5000)])
    graph = guarded(side_by_side(agent), gate)
    command = resume(graph.invoke(GO, THREAD), "approve")
    for _ in range(2):
        assert requests(graph.invoke(command, THREAD))[0]["args"]["amount"] == 5000
    assert world == [REFUNDED]


@pytest.mark.parametrize("held_in", ["node", "agent"])
def test_new_message_withdraws_a_hold_inside_a_node(gate, tools, pay, ask_pay, world, held_in):
    agent = sub_agent(gate, tools, [REFUND])

    def node(state):
        if state["messages"][-1].text != "go":
            pay(40)
        elif held_in == "node":
            ask_pay(900)
        else:
            agent.invoke(GO)

    graph = guarded(side_by_side(node), gate)
    [ignored] = requests(graph.invoke(GO, THREAD))
    assert "__interrupt__" not in graph.invoke({"messages": "never mind"}, THREAD)
    assert (world, gate.lookup_hold(ignored["hold_id"]).state) == ([40], "withdrawn")


def test_time_travel_does_not_repeat_a_nodes_effect_unasked(gate, pay, world):
    graph = guarded(side_by_side(lambda _: {"messages": pay(40)}), gate)
    graph.invoke(GO, THREAD)
    for past in list(graph.get_state_history(THREAD)):
        state = graph.invoke(None, past.config)
        assert world == [40]
        assert "__interrupt__" in state or state["messages"][-1].text == "receipt 1"


def test_message_resent_after_a_node_failed_does_not_repeat_its_effect(gate, pay, world):
    def node(_):
        pay(40)
        raise ValueError("after the payment")

    graph = guarded(side_by_side(node), gate)
    with pytest.raises(ValueError, match="after the payment"):
        graph.invoke(GO, THREAD)
    assert "possible repeat" in requests(graph.invoke(GO, THREAD))[0]["description"]
    assert world == [40]
