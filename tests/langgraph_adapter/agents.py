"""Real create_agent graphs around scripted models."""

import asyncio

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from effectgate_adapters.langgraph import GateMiddleware, guard

THREAD = {"configurable": {"thread_id": "t"}}
GO = {"messages": [{"role": "user", "content": "go"}]}


class Scripted(BaseChatModel):
    """Takes its turn from the history, as a real model does, so it can be asked again."""

    turns: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def turn(self, messages):
        at = sum(isinstance(message, AIMessage) for message in messages)
        return self.turns[at] if at < len(self.turns) else []

    def _generate(self, messages, *_, **__):
        calls = [{"id": f"call-{n}", **call} for n, call in enumerate(self.turn(messages))]
        message = AIMessage("" if calls else "done", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


def call(name, /, **args):
    return {"name": name, "args": args}


def gated_agent(gate, tools, *turns, before=(), model=None, allow_unnamed=False, **options):
    options.setdefault("checkpointer", InMemorySaver())
    middleware = [*before, GateMiddleware(gate)]
    agent = create_agent(model or Scripted(turns=turns), tools, middleware=middleware, **options)
    return guard(agent, gate, allow_unnamed=allow_unnamed)


def run_as(mode, agent, input, config=THREAD):
    """The final state, with its interrupts, by any of the four ways to run a graph."""
    if mode == "invoke":
        return agent.invoke(input, config)
    if mode == "ainvoke":
        return asyncio.run(agent.ainvoke(input, config))

    async def collect():
        return [chunk async for chunk in agent.astream(input, config, stream_mode="values")]

    if mode == "stream":
        return list(agent.stream(input, config, stream_mode="values"))[-1]
    return asyncio.run(collect())[-1]


def requests(state):
    [interrupt] = state["__interrupt__"]
    return interrupt.value["action_requests"]


def resume(state, *decisions):
    [interrupt] = state["__interrupt__"]
    decisions = [{"type": each} if isinstance(each, str) else each for each in decisions]
    return Command(resume={interrupt.id: {"decisions": decisions}})


def edit(name, /, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def answers(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]
