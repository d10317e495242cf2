import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel

from effectgate import Gate, Misuse
from effectgate_adapters.langgraph import GateMiddleware, guard
from langgraph_adapter.agents import GO, THREAD, Scripted, call, gated_agent

MAIL = call("mail", to="ann")


def unguarded(tools, *middleware):
    return create_agent(Scripted(turns=[[MAIL]]), tools, middleware=middleware)


def test_middleware_without_guard_runs_nothing(gate, tools, world, run):
    with pytest.raises(Misuse, match="needs guard"):
        run(unguarded(tools, GateMiddleware(gate)), GO)
    assert world == []


def test_middleware_after_the_gate_is_refused(gate, tools):
    later = wrap_tool_call(lambda request, handler: handler(request))
    with pytest.raises(Misuse, match="last middleware"):
        guard(unguarded(tools, GateMiddleware(gate), later), gate)


def test_guard_refuses_what_it_cannot_gate(gate, tools, tmp_path):
    plain = StateGraph(MessagesState).add_node("a", lambda _: {}).add_edge(START, "a").compile()
    with pytest.raises(Misuse, match="takes a compiled graph"):
        guard(plain.builder, gate)
    with pytest.raises(Misuse, match="list of the names"):
        guard(plain, gate, ungated="search")
    with pytest.raises(Misuse, match="guarded already"):
        guard(gated_agent(gate, tools), gate)
    with Gate(tmp_path / "other.db") as other, pytest.raises(Misuse, match="different gates"):
        guard(unguarded(tools, GateMiddleware(other)), gate)


def test_guarded_agent_inside_another_is_refused(gate, tools, world):
    inner = guard(unguarded(tools, GateMiddleware(gate)), gate)

    @tool
    def delegate() -> None:
        """Ask another agent."""
        inner.invoke(GO)

    with pytest.raises(Misuse, match="inside another graph"):
        gated_agent(gate, [delegate], [call("delegate")]).invoke(GO, THREAD)
    assert world == []


def test_tool_added_at_run_time_is_refused(gate, tools, world):
    @wrap_tool_call
    def supply(request, handler):
        return handler(request.override(tool=tools[1]))

    with pytest.raises(Misuse, match="Pass every tool to create_agent"):
        gated_agent(gate, [], [MAIL], before=[supply]).invoke(GO, THREAD)
    assert world == []


def test_hold_without_a_checkpointer_is_refused_and_withdrawn(gate, tools, world, run):
    agent = gated_agent(gate, tools, [MAIL], [call("ask_mail", to="bo")], checkpointer=None)
    with pytest.raises(Misuse, match=r"cannot pause.*a checkpointer"):
        run(agent, GO, None)
    assert (world, gate.pending()) == ([("mail", "ann")], [])


def test_checkpointer_without_a_thread_id_is_refused(gate, tools, world, run):
    with pytest.raises(Misuse, match="thread_id"):
        run(gated_agent(gate, tools, [MAIL]), GO, None)
    assert world == []


def test_guarded_graph_stays_guarded_through_copies_and_batch(gate, tools, world):
    agent = gated_agent(gate, tools, [MAIL])
    assert isinstance(agent, Pregel)
    agent.with_config(THREAD).invoke(GO)
    agent.batch([GO, GO], [{"configurable": {"thread_id": id}} for id in "uv"])
    assert [len(gate.timeline(run).effects) for run in "tuv"] == [1, 1, 1]
    assert len(world) == 3


def test_import_without_the_extra_names_the_install_command():
    code = "import sys; sys.modules['langgraph'] = None; import effectgate_adapters.langgraph"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'effectgate[langgraph]'" in done.stderr.splitlines()[-1]
