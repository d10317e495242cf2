"""One LangGraph support agent, run without the gate and with it. Needs no API key.

The model is a script, and the outside world is a text file. The rest is real, the kill included.
"""

import multiprocessing
import os
import signal
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from effectgate import Gate
from effectgate_adapters.langgraph import GateMiddleware, guard

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", DO_NOT_TRACK="1")

POLICY = """
default = "allow"

[[rule]]
tool = "refund"
then = "ask"
"""
PLANS: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "Refund my order": [("refund", {"dollars": 900}), ("mail", {"text": "We refunded you $900"})],
    "Renew my plan": [("charge", {"dollars": 40})],
}
THREAD = {"configurable": {"thread_id": "ticket-42"}}


class ScriptedModel(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools: object, **_: object) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
        plan = PLANS[messages[-1].text] if messages[-1].type == "human" else []
        calls = [{"id": name, "name": name, "args": args} for name, args in plan]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


@contextmanager
def support_agent(
    folder: Path, gated: bool, crash: bool = False
) -> Iterator[tuple[Any, Gate | None]]:
    def reach_the_world(line: str) -> str:
        with (folder / "world.txt").open("a") as world:
            print(line, file=world)
        return "ok"

    @tool
    def refund(dollars: int) -> str:
        """Refund the customer."""
        # Without the gate, the tool asks for approval itself, with LangGraph's interrupt().
        # (HumanInTheLoopMiddleware would delay the mail, and send it after the rejection.)
        if not gated and interrupt(f"Refund ${dollars}?") != "yes":
            return "A person said no."
        return reach_the_world(f"refunded ${dollars}")

    @tool
    def mail(text: str) -> str:
        """Mail the customer."""
        return reach_the_world(f'mailed "{text}"')

    @tool
    def charge(dollars: int) -> str:
        """Charge the customer's card."""
        reply = reach_the_world(f"charged ${dollars}")
        if crash:
            os.kill(os.getpid(), signal.SIGKILL)
        return reply

    model, tools = ScriptedModel(), [refund, mail, charge]
    with closing(sqlite3.connect(folder / "graph.db", check_same_thread=False)) as database:
        saver = SqliteSaver(database)
        if not gated:
            yield create_agent(model, tools, checkpointer=saver), None
            return
        (folder / "policy.toml").write_text(POLICY)
        with Gate(folder / "gate.db", policy=folder / "policy.toml", lease=2) as gate:
            agent = create_agent(
                model, tools, middleware=[GateMiddleware(gate)], checkpointer=saver
            )
            yield guard(agent, gate), gate


def rejected_refund(folder: Path, gated: bool) -> str:
    with support_agent(folder, gated) as (agent, gate):
        agent.invoke({"messages": "Refund my order"}, THREAD)
        if gate:
            gate.reject(gate.pending()[0].id, by="dana")
        agent.invoke(None if gate else Command(resume="no"), THREAD)
    return ""


def renew_and_die(folder: Path, gated: bool) -> None:
    with support_agent(folder, gated, crash=True) as (agent, _):
        agent.invoke({"messages": "Renew my plan"}, THREAD, durability="sync")  # its safest mode


def crashed_charge(folder: Path, gated: bool) -> str:
    worker = multiprocessing.get_context("spawn").Process(
        target=renew_and_die, args=(folder, gated)
    )
    worker.start()
    worker.join()
    if worker.exitcode != -signal.SIGKILL:
        raise SystemExit(f"The worker was to be killed, but it ended with {worker.exitcode}.")
    with support_agent(folder, gated) as (agent, gate):
        agent.invoke(None, THREAD, durability="sync")
        return " (then it pauses for a person to confirm that)" if gate and gate.doubts() else ""


SCENES = {
    rejected_refund: "The agent asks to refund $900 and to mail the customer. A person says no.",
    crashed_charge: "The agent charges $40, is killed with kill -9, and is started again.",
}

if __name__ == "__main__":
    print("What one LangGraph agent did to the outside world")
    for number, (scene, story) in enumerate(SCENES.items(), 1):
        print(f"\n{number}. {story}")
        for label, gated in ("without the gate", False), ("with the gate", True):
            with tempfile.TemporaryDirectory() as name:
                world = Path(name, "world.txt")
                world.touch()
                note = scene(Path(name), gated)
                effects = ", ".join(world.read_text().splitlines()) or "nothing"
            print(f"   {label + ':':18} {effects}{note}", flush=True)
