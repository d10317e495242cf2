"""Effects rest on what the graph read from its store, and on their tools' schemas."""

import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from langchain.agents.middleware import after_model, before_agent, before_model
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_store
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from api.support import importing
from effectgate import Gate, Misuse, Policy, Refused, Stale
from effectgate.sidecar.server import Server
from effectgate.sidecar.tokens import TokenStore
from effectgate_adapters.langgraph import GateStore, guard
from langgraph_adapter.agents import GO, THREAD, answers, call, gated_agent, requests, resume
from langgraph_adapter.conftest import POLICY
from langgraph_adapter.shop import ORDER, SHAPES, get_order, shop, tool_loop

CELL = "store/orders/1"
CHANGED = f"{CELL} changed after it was read"
LOOK, SMALL, LARGE = [call("get_order")], [call("refund", amount=5)], [call("refund", amount=900)]


@pytest.fixture
def store(gate):
    gate.memory.put(CELL, {"total": 900})
    return GateStore(gate)


@pytest.fixture
def change(gate):
    """What someone outside the graph does."""
    return lambda: gate.memory.update(CELL, lambda order: {**order, "total": order["total"] - 1})


@pytest.fixture
def agent(gate, store, tools, change):
    def get_lunch() -> str:
        """Meanwhile the order changes."""
        return str(change())

    def get_orders() -> str:
        """List the orders."""
        return str(get_store().search(("orders",)))

    def get_news(key: str) -> str:
        """Meanwhile another item is written."""
        return gate.memory.put(key, {})

    def get_annotated(meanwhile: bool = False) -> str:
        """Add a note to the order."""
        order = get_store().get(*ORDER).value
        if meanwhile:
            change()
        get_store().put(*ORDER, {**order, "note": "x"})
        return "noted"

    def place() -> str:
        """Write an order without reading."""
        get_store().put(*ORDER, {"total": 1})
        return "placed"

    undeclared = tool("look")(get_order)
    every = [*tools, get_order, get_lunch, get_orders, get_news, get_annotated, place, undeclared]
    return lambda *turns, **options: gated_agent(
        gate, every, *turns, **{"store": store, "checkpointer": InMemorySaver(), **options}
    )


def graph_of(gate, store, *steps):
    """Each step is a list of nodes that run side by side."""
    builder, before = StateGraph(MessagesState), START
    for step in steps:
        for node in step:
            builder.add_node(node).add_edge(before, node.__name__)
        before = [node.__name__ for node in step]
    return guard(builder.compile(InMemorySaver(), store=store), gate)


def test_refund_approved_on_an_order_that_changes_is_refused_in_another_process(tmp_path):
    policy, jobs, expected = Policy.parse(POLICY), [], []
    with ExitStack() as stack:
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eg"))) / "s"
        server = Server(tmp_path / "served.db", f"unix:{socket}", {"default": policy})
        stack.enter_context(server)
        with closing(TokenStore(tmp_path / "served.db")) as tokens:
            agent, approver = (tokens.create(r, r, "default") for r in ("agent", "approver"))
        Gate(tmp_path / "own.db", policy).close()
        for url, *roles in (str(tmp_path / "own.db"), None, None), (server.url, agent, approver):
            with Gate(url, token=roles[0]) as gate, Gate(url, token=roles[1]) as desk:
                for is_changed in True, False:
                    gate.memory.put(CELL, {"total": 900})
                    version = gate.memory.read(CELL).version
                    for shape in SHAPES:
                        (folder := tmp_path / str(len(jobs))).mkdir()
                        with shop(gate, folder, shape) as graph:
                            state = graph.invoke(GO, {"configurable": {"thread_id": str(folder)}})
                        desk.approve(requests(state)[0]["hold_id"], by="dana")
                        jobs.append((url, roles[0], str(folder), shape))
                        expected.append(f"{CHANGED} (version {version}, now" * is_changed)
        command = [sys.executable, "-m", "langgraph_adapter.shop", json.dumps(jobs)]
        environment = importing(Path(__file__).parent.parent)
        said = subprocess.check_output(command, env=environment, text=True).splitlines()
    for (_, _, folder, _), refusal, line in zip(jobs, expected, said, strict=True):
        assert (refusal or "refunded") in line
        assert Path(folder, "refunds").exists() == (not refusal)


def test_a_refused_call_needs_a_new_read_and_a_new_approval(gate, agent, run, change, world):
    graph = agent(LOOK, LARGE, LARGE, LOOK, LARGE)
    first = run(graph, GO)
    change()
    second = run(graph, resume(first, "approve"))
    _, approved, unread, _ = answers(second)
    now = gate.memory.read(CELL).version
    assert f"{CHANGED} (version 1, now {now})" in approved.text and approved.status == "error"
    assert CHANGED in unread.text and world == []
    assert requests(second)[0]["hold_id"] != requests(first)[0]["hold_id"]
    run(graph, resume(second, "approve"))
    assert world == [("refund", 900, "EUR")]


LUNCH, SEARCH = [call("get_lunch")], [call("get_orders")]


@pytest.mark.parametrize(
    ("turns", "is_paid"),
    [
        ([LUNCH, SMALL], True),
        ([LOOK, LUNCH, SMALL], False),
        ([LOOK, LUNCH, LOOK, SMALL], True),
        ([LOOK, LUNCH, SEARCH, SMALL], True),
        ([LOOK, LUNCH, LOOK + SMALL], False),
        ([LOOK, [call("place")], SMALL], True),
        ([LOOK, [call("place"), *SMALL]], True),
        ([LOOK, [call("place")], LUNCH, SMALL], False),
        ([LOOK, [call("get_annotated")], SMALL], True),
        ([LOOK, [call("get_annotated", meanwhile=True)], SMALL], False),
        ([SEARCH, [call("get_news", key="store/orders/2")], SMALL], False),
        ([SEARCH, [call("get_news", key="store/orders2/1")], SMALL], True),
        ([SEARCH, [call("place")], SMALL], True),
        ([SEARCH, [call("get_news", key="store/orders/2")], [call("get_annotated")], SMALL], False),
        ([[call("look")], LUNCH, SMALL, [call("look")], SMALL], True),
    ],
)
def test_a_turn_rests_on_the_latest_that_the_model_saw(agent, world, turns, is_paid):
    state = agent(*turns).invoke(GO, THREAD)
    assert world == [("refund", 5, "EUR")] * is_paid
    assert ("changed after it was read" in answers(state)[-1].text) != is_paid


def test_unchecked_reads_are_no_premises(gate, agent, world):
    agent(LOOK, LUNCH, SMALL, store=GateStore(gate, unchecked=["orders/*"])).invoke(GO, THREAD)
    assert len(world) == 1


def test_a_read_for_the_prompt_is_a_premise(agent, run, change, world):
    graph = agent(LARGE, before=[before_model(lambda *_: get_order() and None)])
    state = run(graph, GO)
    change()
    assert CHANGED in answers(run(graph, resume(state, "approve")))[0].text and world == []


def test_a_read_after_the_model_spoke_does_not_excuse_its_call(agent, change, world):
    @after_model
    def audit(state, _):
        if state["messages"][-1].tool_calls[:1] and len(state["messages"]) > 2:
            change()
            get_order()

    state = agent(LOOK, SMALL, before=[audit]).invoke(GO, THREAD)
    assert CHANGED in answers(state)[-1].text and world == []


def test_new_input_does_not_excuse_a_stale_read(agent, change, world):
    @before_agent
    def once(state, _):
        if len(state["messages"]) == 1:
            get_order()

    graph = agent([], SMALL, [], SMALL, before=[once])
    graph.invoke(GO, THREAD)
    change()
    assert CHANGED in answers(graph.invoke(GO, THREAD))[-1].text and world == []
    assert CHANGED in answers(graph.invoke(GO, THREAD))[-1].text and world == []


def test_a_tool_that_may_read_again_is_refused_for_a_later_change(agent):
    look = [call("look")]
    state = agent(look, LUNCH, SMALL, LUNCH, look, look).invoke(GO, THREAD)
    assert [CHANGED in each.text for each in answers(state)[-2:]] == [True, False]


def marking(gate, store, tools, mark, look=lambda: get_store().get(*ORDER)):
    def pay(_):
        get_store().put(*ORDER, {**look().value, "status": mark()})
        gate.effect(tools[0].func)(900)

    return graph_of(gate, store, [pay])


@pytest.mark.parametrize("is_changed", [False, True])
@pytest.mark.parametrize(
    "look", [lambda: get_store().get(*ORDER), lambda: get_store().search(ORDER[0])[0]]
)
def test_a_node_may_mark_an_order_before_its_held_refund(
    gate, store, tools, change, world, look, is_changed
):
    graph = marking(gate, store, tools, lambda: "refunding", look)
    state = graph.invoke(GO, THREAD)
    with ExitStack() as stack:
        if is_changed:
            change()
            stack.enter_context(pytest.raises(Stale, match=f"^(?!.*own put).*{CHANGED}"))
        graph.invoke(resume(state, "approve"), THREAD)
    assert len(world) == (not is_changed)


def test_the_same_mark_from_another_thread_is_a_change(gate, store, tools, world):
    graph = marking(gate, store, tools, lambda: "refunding")
    other = {"configurable": {"thread_id": "other"}}
    first, second = graph.invoke(GO, THREAD), graph.invoke(GO, other)
    graph.invoke(resume(second, "approve"), other)
    with pytest.raises(Stale, match=CHANGED):
        graph.invoke(resume(first, "approve"), THREAD)
    assert len(world) == 1


def test_a_mark_that_differs_each_time_is_named_as_the_nodes_own(gate, store, tools, world):
    graph = marking(gate, store, tools, iter(range(9)).__next__)
    state = graph.invoke(GO, THREAD)
    with pytest.raises(Stale, match="own put"):
        graph.invoke(resume(state, "approve"), THREAD)
    assert world == []


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_read_survives_a_pause_of_its_sibling(gate, store, tools, change, world, is_changed):
    def look(_):
        get_order()

    def wait(_):
        interrupt("ready?")

    def idle(_):
        interrupt("sure?")

    def pay(_):
        gate.effect(tools[0].func)(5)

    graph = graph_of(gate, store, [look, wait], [idle], [pay])
    graph.invoke(GO, THREAD)
    graph.invoke(Command(resume=1), THREAD)
    with ExitStack() as stack:
        if is_changed:
            change()
            stack.enter_context(pytest.raises(Stale, match=CHANGED))
        graph.invoke(Command(resume=1), THREAD)
    assert len(world) == (not is_changed)


def test_a_function_beside_another_branch_hears_its_refusal(gate, store, tools, change, world):
    def pay(_):
        get_order()
        gate.effect(tools[0].func)(900)

    def mail(_):
        gate.effect(tools[1].func)("x")

    graph = graph_of(gate, store, [pay, mail])
    graph.invoke(GO, THREAD)
    gate.approve(gate.pending()[0].id, by="dana")
    change()
    with pytest.raises(Refused, match=CHANGED):  # from whichever branch comes first
        graph.invoke(None, THREAD)
    assert ("refund", 900, "EUR") not in world


@pytest.mark.parametrize("reader", ["outer", "inner"])
def test_reads_pass_into_and_out_of_a_subgraph(gate, store, tools, change, world, reader):
    def look(_):
        get_order()
        change()

    def pay(_):
        gate.effect(tools[0].func)(5)

    node = pay if reader == "outer" else look
    inner = StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile()

    def nested(state):
        inner.invoke(state)

    steps = ([look], [nested]) if reader == "outer" else ([nested], [pay])
    with pytest.raises(Stale, match=CHANGED):
        graph_of(gate, store, *steps).invoke(GO, THREAD)
    assert world == []


def test_an_entrypoint_rests_on_what_its_finished_task_read(gate, store, tools, change, world):
    @entrypoint(checkpointer=InMemorySaver(), store=store)
    def flow(_):
        task(get_order)().result()
        interrupt("go on?")
        gate.effect(tools[0].func)(5)

    graph = guard(flow, gate)
    graph.invoke(1, THREAD)
    change()
    with pytest.raises(Stale, match=CHANGED):
        graph.invoke(Command(resume=1), THREAD)
    assert world == []


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_transaction_in_a_node_is_checked_after_approval(
    gate, store, tools, change, world, is_changed
):
    def pay(_):
        with gate.memory.transaction() as txn:
            txn.get(CELL)
            gate.effect(tools[0].func)(900)
            txn.put("note", "refunded")

    graph = graph_of(gate, None, [pay])
    state = graph.invoke(GO, THREAD)
    with ExitStack() as stack:
        if is_changed:
            change()
            stack.enter_context(pytest.raises(Stale, match=CHANGED))
        graph.invoke(resume(state, "approve"), THREAD)
    assert (len(world), gate.memory.get("note")) == ((0, None) if is_changed else (1, "refunded"))


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_transaction_around_a_graph_is_checked_after_approval(
    gate, store, tools, run, change, world, is_changed
):
    graph = gated_agent(gate, tools, LARGE)
    with gate.memory.transaction() as txn:
        txn.get(CELL)
        state = run(graph, GO)
    if is_changed:
        change()
    [answer] = answers(run(graph, resume(state, "approve")))
    assert (CHANGED in answer.text, len(world)) == (is_changed, not is_changed)


def test_a_store_that_guard_did_not_see_is_refused(gate, store):
    def look(_):
        store.get(*ORDER)

    with pytest.raises(Misuse, match="would forget"):
        graph_of(gate, None, [look]).invoke(GO, THREAD)


@pytest.mark.parametrize("shape", ["agent", "tool_node"])
@pytest.mark.parametrize("release", ["reworded", "retyped", "extended", "removed"])
def test_an_approval_does_not_outlive_its_tool(gate, tools, world, shape, release):
    def reworded(amount: int, currency: str = "EUR"):
        world.append(amount)

    def retyped(amount: int, currency: str | None = "EUR"):
        world.append(amount)

    def extended(amount: int, currency: str = "EUR", cents: bool = False):
        world.append(amount)

    def deploy(tools):
        if shape == "agent":
            return gated_agent(gate, tools, LARGE, checkpointer=saver)
        return tool_loop(gate, tools, [LARGE], checkpointer=saver)

    saver = InMemorySaver()
    state = deploy(tools).invoke(GO, THREAD)
    gate.approve(requests(state)[0]["hold_id"], by="dana")
    new = [each for each in (reworded, retyped, extended) if each.__name__ == release]
    graph = deploy([tools[1], *(tool("refund", description="New.")(each) for each in new)])
    [answer] = answers(graph.invoke(None, THREAD))
    assert world == [900] * (release == "reworded")
    assert ("the tool refund changed or was removed" in answer.text) == (release != "reworded")


def test_an_unchanged_tool_is_registered_once(gate, tools):
    for thread in "ab":
        gated_agent(gate, tools, SMALL, SMALL).invoke(GO, {"configurable": {"thread_id": thread}})
    [(name, cell)] = gate.tools.registered().items()
    assert (name, cell.version, list(cell.value["properties"])) == (
        "refund",
        1,
        ["amount", "currency"],
    )


def test_a_read_made_beside_a_refusal_outlasts_new_input(agent, change, world):
    graph = agent(LOOK, LUNCH, LOOK + SMALL, [], SMALL)
    graph.invoke(GO, THREAD)
    change()
    assert CHANGED in answers(graph.invoke(GO, THREAD))[-1].text and world == []


def test_a_retracted_order_refuses_its_refund(gate, agent, world):
    graph = agent(LOOK, LARGE)
    graph.invoke(GO, THREAD)
    gate.memory.retract(gate.memory.read(CELL).txn)
    assert "retracted" in answers(graph.invoke(None, THREAD))[-1].text and world == []


def test_time_travel_goes_back_to_the_reads_of_that_time(agent, world):
    graph = agent(LOOK, LUNCH, LOOK + SMALL, LOOK)
    graph.invoke(GO, THREAD)
    [before] = [each for each in graph.get_state_history(THREAD) if len(each.next) == 2]
    assert CHANGED in answers(graph.invoke(None, before.config))[-2].text and world == []


@pytest.mark.parametrize("limit", [1, None])
def test_async_reads_are_kept_by_an_async_checkpointer(tmp_path, agent, change, world, limit):
    @before_agent
    async def recall(*_):
        await get_store().aget(*ORDER)
        get_store().get(("on the event loop",), "1")

    async def invoke(input):
        async with AsyncSqliteSaver.from_conn_string(tmp_path / "graph.db") as saver:
            graph = agent([], SMALL + SEARCH, before=[recall][: input is GO], checkpointer=saver)
            return await graph.ainvoke(input, {**THREAD, "max_concurrency": limit})

    asyncio.run(invoke(GO))
    change()
    state = asyncio.run(invoke({"messages": "refund me"}))
    assert CHANGED in answers(state)[0].text and world == []


@pytest.mark.parametrize("limit", [1, None])
def test_branches_run_inside_a_transaction_and_in_their_own(gate, store, tools, world, limit):
    def pay(_):
        with gate.memory.transaction() as txn:
            txn.get(CELL)
            gate.effect(tools[0].func)(5)
            gate.effect(tools[0].func)(6)

    def mail(_):
        get_order()
        gate.effect(tools[1].func)("x")

    with gate.memory.transaction() as txn:
        txn.get(CELL)
        graph_of(gate, store, [pay, mail]).invoke(GO, {**THREAD, "max_concurrency": limit})
        txn.put("note", "done")
    assert (len(world), gate.memory.get("note")) == (3, "done")
