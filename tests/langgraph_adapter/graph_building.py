"""A plan as a real LangGraph graph, with the gate or without."""

import asyncio
import time
from contextlib import contextmanager
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send, interrupt

from effectgate import Refused
from effectgate_adapters.langgraph import GateMiddleware, gated_tool_node, guard
from langgraph_adapter.agents import GO, Scripted, call

POLICY = """
default = "allow"

[[rule]]
tool = ["*send", "*post"]
when.ruling = { eq = "ask" }
then = "ask"

[[rule]]
tool = ["*send", "*post"]
when.ruling = { eq = "deny" }
then = "deny"
"""


class Counted(TypedDict):
    count: Annotated[int, lambda _, new: new]


def input_for(part):
    return {"count": 0} if part.shape == "graph" else GO


class Builder:
    """`worlds` gives each thread's outside world. With no `gate`, nothing is gated."""

    def __init__(self, plan, worlds, gate):
        self.plan, self.worlds, self.gate = plan, worlds, gate
        self.parts = {path[-1].name: path[-1] for path in plan.root.walk()}
        self.delegates = {}

        def send(name: str, ruling: str, edited: bool = False) -> str:
            """Reach the outside world."""
            self.world.start(name, edited)
            time.sleep(self.parts[name].delay)
            return name

        async def asend(name: str, ruling: str, edited: bool = False) -> str:
            """Reach the outside world."""
            self.world.start(name, edited)
            await asyncio.sleep(self.parts[name].delay)
            return name

        def delegate(name: str) -> str:
            """Hand work to another graph."""
            self.delegates[name](None)
            return name

        async def adelegate(name: str) -> str:
            """Hand work to another graph."""
            await self.delegates[name](None)
            return name

        self.tools = [tool(each) for each in (send, asend, delegate, adelegate)]
        self.post = gate.effect(name="post")(send) if gate else send
        self.apost = gate.effect(name="apost")(asend) if gate else asend

    @property
    def world(self):
        return self.worlds[get_config()["configurable"]["thread_id"]]

    def build(self, approver=None):
        graph = self.compiled(self.plan.root, InMemorySaver())
        return guard(graph, self.gate, approver=approver) if self.gate else graph

    def compiled(self, part, checkpointer=None):
        if part.shape == "agent":
            middleware = [GateMiddleware(self.gate)] if self.gate else []
            model = self.model(part)
            return create_agent(model, self.tools, middleware=middleware, checkpointer=checkpointer)
        graph = self.graph(part) if part.shape == "graph" else self.tool_loop(part)
        return graph.compile(checkpointer)

    def model(builder, part):
        turns = [[builder.tool_call(each) for each in turn.parts] for turn in part.parts]

        class Model(Scripted):
            def turn(self, messages):
                for message in messages:
                    if isinstance(message, ToolMessage) and message.status == "error":
                        builder.world.note("refused", message.tool_call_id)
                time.sleep(part.delay)
                return super().turn(messages)

        return Model(turns=turns)

    def tool_call(self, part):
        prefix = "a" * part.is_async
        if part.shape == "act":
            return {"id": part.name, **call(f"{prefix}send", name=part.name, ruling=part.ruling)}
        self.delegates[part.name] = self.function(*part.parts)
        return {"id": part.name, **call(f"{prefix}delegate", name=part.name)}

    def tool_loop(self, part):
        graph, model = StateGraph(MessagesState), self.model(part)
        tools = gated_tool_node(self.tools, self.gate) if self.gate else ToolNode(self.tools)
        graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
        graph.add_node("tools", tools).add_conditional_edges("model", tools_condition)
        return graph.add_edge(START, "model").add_edge("tools", "model")

    def graph(self, part):
        graph, before = StateGraph(Counted), START
        for step in part.parts:
            if step.shape == "send":
                names = [step.name]
                sends = [Send(step.name, {"count": at}) for at in range(len(step.parts))]
                graph.add_node(step.name, self.worker(step))
                graph.add_conditional_edges(before, lambda _, sends=sends: sends, names)
            else:
                names = [branch.name for branch in step.parts]
                for branch in step.parts:
                    node = self.compiled(branch) if branch.is_inline else self.function(branch)
                    graph.add_node(branch.name, node).add_edge(before, branch.name)
            before = f"after_{step.name}"
            graph.add_node(before, lambda _: None).add_edge(names, before)
        return graph

    def worker(self, step):
        branches = [self.function(branch) for branch in step.parts]

        def work(state):
            return branches[state["count"]](state)

        async def awork(state):
            return await work(state)

        return awork if step.is_async else work

    def function(self, part):
        if part.shape == "node":
            return self.node(part)
        graph = self.compiled(part)

        def invoke(_):
            graph.invoke(input_for(part))

        async def ainvoke(_):
            await graph.ainvoke(input_for(part))

        return ainvoke if part.is_async else invoke

    def node(self, part):
        def run(_):
            time.sleep(part.delay)
            for each in part.parts:
                if each.shape == "question":
                    self.ask(each)
                else:
                    with self.carrying_on(each):
                        self.post(each.name, each.ruling)

        async def arun(_):
            await asyncio.sleep(part.delay)
            for each in part.parts:
                if each.shape == "question":
                    self.ask(each)
                else:
                    with self.carrying_on(each):
                        await self.apost(each.name, each.ruling)

        return arun if part.is_async else run

    def ask(self, question):
        if interrupt({"question": question.name}) != question.name:
            self.world.note("misdelivered", question.name)

    @contextmanager
    def carrying_on(self, act):
        try:
            yield
        except Refused as refusal:
            if refusal.reason in ("fenced", "cancelled"):
                raise
            self.world.note("refused", act.name)
