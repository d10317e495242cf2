"""Replays recorded airline runs through a gated agent, and kills it at chosen points.

    python -m langgraph_adapter.airline RECORDING FOLDER KILLS

This process imports everything and starts no thread. It forks an agent and an approver in turn,
until every run has ended. They leave what happened in append-only files in FOLDER.
"""

import json
import multiprocessing
import os
import random
import signal
import sqlite3
import sys
from contextlib import contextmanager
from pathlib import Path

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver

from effectgate import Blocked, Gate, Refused
from langgraph_adapter.agents import GO, Scripted, answers, gated_agent

WRITES = ("book_reservation", "cancel_reservation", "send_certificate", "update_reservation_")
POLICY = """
default = "ask"

[tools]
"get_*" = { kind = "read" }
"list_*" = { kind = "read" }
"search_*" = { kind = "read" }
calculate = { kind = "read" }
think = { kind = "read" }
transfer_to_human_agents = { kind = "read" }
"""
STAGES = "model", "model_checkpoint", "hold", "approval", "release", "write", "record", "checkpoint"
PHASES = [f"{side} {stage}" for stage in STAGES for side in ("before", "after")]
# A kill at any of the first four leaves a doubt, after which that call reaches none of the five.
UNDER_PERMIT = {"after release", "before write", "after write", "before record", "after record"}


def load(path):
    return {run["run"]: run["calls"] for run in read_lines(path)}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def recorded_writes(runs):
    return [
        [run, turn, call["tool"], call["args"]]
        for run, calls in runs.items()
        for turn, call in enumerate(calls)
        if call["tool"].startswith(WRITES)
    ]


def choose_points(runs, count):
    """Distinct points that can all be reached, each phase in turn, all at turns that write."""
    rng, writes, points = random.Random(2), recorded_writes(runs), {}
    while len(points) < count:
        phase = PHASES[len(points) % len(PHASES)]
        run, turn, *_ = rng.choice(writes)
        slot = run, turn, "permit" if phase in UNDER_PERMIT else phase
        points.setdefault(slot, (run, turn, phase))
    return set(points.values())


def turns_in(messages):
    return sum(isinstance(message, AIMessage) for message in messages)


class Replay:
    def __init__(self, recording, folder, kills):
        self.runs, self.folder = load(recording), folder
        self.points = choose_points(self.runs, kills)
        self.run, self.turn = None, -1  # where this process is
        (folder / "policy.toml").write_text(POLICY)
        Gate(folder / "gate.db", folder / "policy.toml").close()

    def append(self, name, entry):
        with (self.folder / name).open("a") as file:
            file.write(json.dumps(entry) + "\n")

    @contextmanager
    def stage(self, name):
        self.reach(f"before {name}")
        yield
        self.reach(f"after {name}")

    def reach(self, phase):
        if (point := (self.run, self.turn, phase)) in self.points:
            self.append("kills", point)
            os.kill(os.getpid(), signal.SIGKILL)

    def build_agent(replay):
        class Model(Scripted):
            def turn(self, messages):
                replay.turn = turns_in(messages)
                with replay.stage("model"):
                    calls = replay.runs[replay.run][replay.turn : replay.turn + 1]
                    return [{"id": c["id"], "name": c["tool"], "args": c["args"]} for c in calls]

        class Saver(SqliteSaver):
            def put(self, config, checkpoint, *rest):
                messages = checkpoint["channel_values"].get("messages", [None])
                stage = "model_checkpoint" if isinstance(messages[-1], AIMessage) else "checkpoint"
                with replay.stage(stage):
                    return super().put(config, checkpoint, *rest)

        class MortalGate(Gate):
            def submit_group(self, *args, **options):
                with replay.stage("hold"):
                    return super().submit_group(*args, **options)

            def submit(self, *args, **options):
                with replay.stage("release"):
                    return super().submit(*args, **options)

            def finish(self, *args):
                with replay.stage("record"):
                    return super().finish(*args)

        gate = MortalGate(replay.folder / "gate.db", lease=1, patience=0)
        saver = Saver(sqlite3.connect(replay.folder / "graph.db", check_same_thread=False))
        return gate, gated_agent(gate, replay.tools, model=Model(turns=[]), checkpointer=saver)

    def make_tool(self, name):
        def body(runtime: ToolRuntime, **args):
            turn = turns_in(runtime.state["messages"]) - 1
            if name.startswith(WRITES):
                with self.stage("write"):
                    self.append("world", [self.run, turn, name, args])
            return self.runs[self.run][turn]["reply"]

        schema = {"type": "object", "properties": {}}
        return StructuredTool(name=name, description=name, args_schema=schema, func=body)

    def locate(self, agent, config):
        messages = agent.get_state(config).values.get("messages", [])
        self.turn = turns_in(messages) - 1
        return bool(messages)

    def work(self, runs):
        gate, agent = self.build_agent()
        met = read_lines(self.folder / "paused_on_doubt")
        waiting = {hold.run for hold in gate.pending()}
        waiting |= {doubt.run for doubt in gate.doubts() if doubt.key in met}
        for self.run in (run for run in runs if run not in waiting):
            config = {"configurable": {"thread_id": self.run}}
            try:
                # A checkpoint written in the background could pass its kill point unnoticed.
                input = None if self.locate(agent, config) else GO
                state = agent.invoke(input, config, durability="sync")
            except Blocked:  # a dead worker's lease has not lapsed yet
                continue
            except Refused as refusal:  # a stalled machine can cost a live worker its lease
                if refusal.reason != "fenced":
                    raise
                continue
            if "__interrupt__" not in state:
                self.append("ended", [self.run, [each.content for each in answers(state)]])
            elif doubt := state["__interrupt__"][0].value.get("doubt"):
                self.append("paused_on_doubt", doubt["key"])
        gate.close()

    def decide(self):
        met = read_lines(self.folder / "paused_on_doubt")
        with Gate(self.folder / "gate.db") as gate:
            for hold in gate.pending():
                self.run, self.turn = hold.run, self.turn_of(gate, hold)
                with self.stage("approval"):
                    self.append("holds", [hold.id, hold.twin_of])
                    gate.approve(hold.id, by="approver")
            for doubt in gate.doubts():
                if doubt.key in met:  # the agent has had its chance to repeat the write
                    turn = self.turn_of(gate, doubt)
                    # "Happened" without looking, so that a lost write stays lost and shows.
                    self.append("doubts", [doubt.run, turn, doubt.tool, doubt.args])
                    reply = self.runs[doubt.run][turn]["reply"]
                    gate.resolve(doubt.run, doubt.key, happened=True, by="approver", result=reply)

    def turn_of(self, gate, effect):
        """There is one call in each recorded turn."""
        return [each.key for each in gate.timeline(effect.run).effects].index(effect.key)

    def in_child(self, target, *args):
        child = multiprocessing.get_context("fork").Process(target=target, args=args)
        child.start()
        child.join()
        if child.exitcode == -signal.SIGKILL:
            self.points.remove(tuple(read_lines(self.folder / "kills")[-1]))
        elif child.exitcode != 0:
            sys.exit(f"{target.__name__} ended with {child.exitcode}")
        return child.exitcode == 0

    def main(self):
        names = {call["tool"] for calls in self.runs.values() for call in calls}
        self.tools = [self.make_tool(name) for name in sorted(names)]
        while True:
            ended = dict(read_lines(self.folder / "ended"))
            if not (runs := [run for run in self.runs if run not in ended]):
                return
            if self.in_child(self.work, runs):
                while not self.in_child(self.decide):
                    pass


if __name__ == "__main__":
    Replay(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])).main()
