"""Takes a plan's graph to its end, as its caller and its approver, and logs what happens."""

import asyncio
import random
from contextlib import closing
from typing import Any, NamedTuple

from langgraph.types import Command

from effectgate import Refused
from langgraph_adapter.agents import edit
from langgraph_adapter.graph_building import Builder, input_for


class Entry(NamedTuple):
    event: str
    name: str | None = None
    detail: Any = None


class World:
    """One thread's log, and the person who looks after that thread through `desk`."""

    def __init__(self, plan, thread, desk, mishap):
        self.log, self.thread, self.desk, self.mishap = [], thread, desk, mishap
        self.plan, self.rng = plan, random.Random(plan.seed)
        self.answers = {path[-1].name: path[-1].answer for path in plan.root.walk()}
        self.input, self.is_over = input_for(plan.root), False
        self.is_late, self.on_late = False, lambda: None

    def note(self, *entry):
        self.log.append(Entry(*entry))

    def has(self, event, name=None):
        return any(entry[:2] == (event, name) for entry in self.log)

    def start(self, name, edited):
        self.note("start", name, edited)
        if name == self.plan.trigger and self.mishap == "cancel":
            self.cancel()
        elif name == self.plan.trigger and self.mishap == "timeout":
            self.mishap, self.is_late = None, True
            self.on_late()

    def cancel(self):
        self.mishap = None
        self.note("cancelling")
        self.note("cancel", None, [each.args["name"] for each in self.desk.cancel(self.thread)])

    def time_out(self):
        """No gate can stop a call that has its permit already, so those are named."""
        effects = self.desk.timeline(self.thread).effects if self.is_known() else []
        states = "running", "in_doubt", "failed"  # a delegate fails when its next call is fenced
        under_way = [each.args["name"] for each in effects if each.state in states]
        self.note("timeout", None, under_way)
        return TimeoutError()

    def is_known(self):
        return self.desk.lookup_run(self.thread) is not None

    def react(self, outcome):
        """Sets the next input from an invocation's interrupts, or its error."""
        self.input, self.is_late = None, False
        if isinstance(outcome, TimeoutError) and self.has("timeout"):
            for doubt in self.desk.doubts(self.thread):
                name = doubt.args["name"]
                self.note("doubt", name)
                happened = self.has("start", name)
                result = name if happened else None
                self.desk.resolve(doubt.run, doubt.key, happened=happened, by="pat", result=result)
            self.note("retry")
        elif isinstance(outcome, Exception):
            is_cancel = isinstance(outcome, Refused) and outcome.reason == "cancelled"
            self.end("stopped" if is_cancel else "error", repr(outcome))
        elif not outcome:
            self.end("end", [hold.args["name"] for hold in self.desk.pending(self.thread)])
        else:
            self.answer(list({each.id: each for each in outcome}.values()))

    def end(self, event, detail):
        self.note(event, None, detail)
        self.is_over = True

    def answer(self, interrupts):
        for each in interrupts:
            if "question" in each.value:
                self.note("shown", each.value["question"])
            elif not each.value.get("action_requests"):
                return self.end("error", f"a pause that nobody can answer: {each.value}")
            for request in each.value.get("action_requests", ()):
                self.note("shown", request["args"]["name"])
        if self.mishap == "cancel_in_pause":
            self.cancel()
            return None
        style = self.rng.choice(["all", "all", "all", "all", "one", "one", "none"])
        chosen = {"all": interrupts, "one": [self.rng.choice(interrupts)], "none": []}[style]
        self.note(f"answers_{style}")
        resume, from_outside = {}, self.rng.random() < 0.5
        for each in chosen:
            if question := each.value.get("question"):
                self.note("answer", question)
                resume[each.id] = question
            elif from_outside:
                for request in each.value["action_requests"][-1 if style == "one" else 0 :]:
                    self.decide_outside(request)
            else:
                requests = each.value["action_requests"]
                resume[each.id] = {"decisions": [self.decision(one) for one in requests]}
        self.input = Command(resume=resume) if resume else None
        return None

    def choose(self, request, way):
        name = request["args"]["name"]
        answer = self.answers[name]
        if self.desk.lookup_hold(request["hold_id"]).twin_of:
            self.note("twin", name)
            answer = "reuse" if self.has("start", name) else answer or "approve"
        self.note(answer or "needless_hold", name, way)
        return answer or "approve"

    def decision(self, request):
        answer = self.choose(request, "by resume")
        if answer == "edit":
            return edit(request["name"], **{**request["args"], "edited": True})
        return {"type": answer}

    def decide_outside(self, request):
        answer, hold = self.choose(request, "from outside"), request["hold_id"]
        if answer == "edit":
            self.desk.approve(hold, by="pat", args={**request["args"], "edited": True})
        else:
            getattr(self.desk, answer)(hold, by="pat")


def play(plan, gate, desk, approver=None):
    """The log of each thread. A batch has a second one, which the mishap must not touch."""
    worlds = [World(plan, f"seed-{plan.seed}", desk, plan.mishap)]
    if plan.mode.endswith("batch"):
        worlds.append(World(plan, f"seed-{plan.seed}-too", desk, None))
    graph = Builder(plan, {world.thread: world for world in worlds}, gate).build(approver)
    pauses = sum(
        path[-1].ruling == "ask" or path[-1].shape == "question" for path in plan.root.walk()
    )
    for _ in range(10 + 3 * pauses):
        if going := [world for world in worlds if not world.is_over]:
            for world, outcome in zip(going, _invoke(graph, plan, going), strict=True):
                world.react(outcome)
    return [world.log for world in worlds]


def _invoke(graph, plan, worlds):
    limit = {"max_concurrency": plan.max_concurrency} if plan.max_concurrency else {}
    configs = [{"configurable": {"thread_id": world.thread}, **limit} for world in worlds]
    if plan.mode.endswith("batch"):
        inputs = [world.input for world in worlds]
        states = getattr(graph, plan.mode)(inputs, configs, return_exceptions=True)
        states = asyncio.run(states) if plan.mode == "abatch" else states
        return [each if isinstance(each, Exception) else _pauses([each]) for each in states]
    [world], [config] = worlds, configs
    try:
        if plan.mode == "invoke":
            return [_pauses([graph.invoke(world.input, config)])]
        if plan.mode == "stream":
            return [_stream(graph, world, config)]
        # This also joins the threads that outlive a timeout, so whatever they do is logged.
        return [asyncio.run(_await(graph, world, config))]
    except Exception as error:
        return [error]


def _pauses(chunks):
    return [each for chunk in chunks for each in (chunk or {}).get("__interrupt__", ())]


def _stream(graph, world, config):
    chunks = []
    with closing(graph.stream(world.input, config, stream_mode="updates")) as stream:
        for chunk in stream:
            chunks.append(chunk)
            if world.is_late:
                break
    return world.time_out() if world.is_late else _pauses(chunks)


async def _await(graph, world, config):
    async def run():
        if world.plan.mode == "ainvoke":
            return [await graph.ainvoke(world.input, config)]
        return [each async for each in graph.astream(world.input, config, stream_mode="updates")]

    task, loop = asyncio.create_task(run()), asyncio.get_running_loop()
    # What asyncio.timeout does, at a moment that the seed chooses and the machine's load does not.
    world.on_late = lambda: loop.call_soon_threadsafe(task.cancel)
    await asyncio.wait([task])
    return world.time_out() if task.cancelled() else _pauses(task.result())
