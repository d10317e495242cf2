import asyncio
import threading

import pytest
from langchain_core.tools import tool

from effectgate_adapters.langgraph.waking import Waker
from langgraph_adapter.agents import GO, THREAD, call, gated_agent


@pytest.fixture(params=["sync", "async"])
def wake(request):
    if request.param == "sync":
        return lambda waker, **options: waker.wake(**options)
    return lambda waker, **options: asyncio.run(waker.awake(**options))


def test_thread_wakes_once_when_its_last_hold_is_decided(gate, tools, world, wake):
    agent = gated_agent(gate, tools, [call("ask_mail", to="a"), call("ask_mail", to="b")])
    agent.invoke(GO, THREAD)
    waker, (first, second) = Waker(agent, gate), gate.pending()
    gate.approve(first.id, by="dana")
    assert (wake(waker), world) == (None, [])
    threading.Timer(0.05, gate.reject, [second.id], {"by": "dana"}).start()
    woken = wake(waker, wait=60)
    assert (woken.thread_id, woken.output["messages"][-1].content) == ("t", "done")
    assert (wake(waker), wake(Waker(agent, gate)), len(world)) == (None, None, 1)


def test_other_graphs_threads_and_cancelled_ones_stay_asleep(gate, tools, world):
    agent = gated_agent(gate, tools, [call("ask_mail", to="a")])
    agent.invoke(GO, THREAD)
    gate.approve(gate.pending()[0].id, by="dana")
    assert Waker(agent, gate, config=lambda thread: None).wake() is None
    gate.cancel("t")
    assert (Waker(agent, gate).wake(), world) == (None, [])


def test_decision_that_comes_before_the_pause_is_checkpointed_is_not_lost(gate, tools, world):
    agent = gated_agent(gate, tools, [call("ask_mail", to="a")])
    waker, submit_group = Waker(agent, gate), type(gate).submit_group

    class Hasty(type(gate)):
        def submit_group(self, *args, **options):
            verdicts = submit_group(self, *args, **options)
            for hold in self.pending():
                self.approve(hold.id, by="dana")
                early.append(waker.wake())
            return verdicts

    early, gate.__class__ = [], Hasty
    assert "__interrupt__" in agent.invoke(GO, THREAD)
    assert (early, waker.wake().thread_id, len(world)) == ([None], "t", 1)


def test_an_error_in_a_woken_graph_names_its_thread(gate):
    @tool
    def ask_broken() -> str:
        """Fails."""
        raise RuntimeError("out of paper")

    agent = gated_agent(gate, [ask_broken], [call("ask_broken")])
    agent.invoke(GO, THREAD)
    gate.approve(gate.pending()[0].id, by="dana")
    with pytest.raises(RuntimeError, match="While waking thread 't'"):
        Waker(agent, gate).wake()
