"""What a seed stands for: a graph's shape, what people will answer, and what goes wrong."""

import random
from dataclasses import dataclass, field
from itertools import count

MODES = "invoke", "stream", "batch", "ainvoke", "astream", "abatch"
MAX_FAN_OUT, MAX_DEPTH = 12, 3


@dataclass
class Part:
    """One of these, by `shape`:

    act: an effect.  question: a call of interrupt().  node: acts and a question, one by one.
    agent, tool_node: turns, one by one.  turn: acts and delegates.  delegate: a tool around a part.
    graph: steps, one by one.  edges, send: a step, whose parts are parallel branches.
    """

    shape: str
    name: str
    is_async: bool
    parts: list = field(default_factory=list)
    is_inline: bool = False  # added as a node, and not invoked by a function
    ruling: str = "allow"
    answer: str | None = None
    delay: float = 0

    def walk(self, above=()):
        """Each part, as the path that leads to it."""
        yield (path := (*above, self))
        for part in self.parts:
            yield from part.walk(path)


@dataclass
class Plan:
    seed: int
    root: Part
    mode: str
    max_concurrency: int | None
    mishap: str | None  # cancel, cancel_in_pause or timeout
    trigger: str | None  # the act whose start brings the mishap on


def plan_for(seed):
    rng = random.Random(seed)
    mode = rng.choice(MODES)
    root = _Planner(rng).compiled(depth=0, is_async=mode.startswith("a"))
    mishaps = [None] * 6 + ["cancel", "cancel_in_pause"]
    if mode in ("stream", "ainvoke", "astream"):  # the others cannot be given up for one thread
        mishaps += ["timeout"] * 5
    acts = [path[-1] for path in root.walk() if path[-1].shape == "act"]
    trigger = rng.choice(acts[: len(acts) // 2 + 1]).name if acts else None
    return Plan(seed, root, mode, rng.choice([None, 1, 2]), rng.choice(mishaps), trigger)


class _Planner:
    def __init__(self, rng):
        self.rng, self.numbers = rng, count()
        self.acts_left = rng.choice([3, 6, 10])  # past it, parts get as small as they can
        self.ask_rate = rng.choice([0, 0.2, 0.2, 0.4])
        self.answers = ["approve", "approve", "edit", *["reject"] * rng.choice([0, 2])]

    def part(self, shape, is_async, parts=(), **more):
        delay = self.rng.choice([0, 0, 0.001, 0.002, 0.004])
        name = f"{shape}{next(self.numbers)}"
        return Part(shape, name, is_async, list(parts), delay=delay, **more)

    def some(self, most):
        return range(self.rng.randint(1, most) if self.acts_left > 0 else 1)

    def chance(self, rate):
        return self.rng.random() < rate

    def may_nest(self, depth, rate):
        return depth < MAX_DEPTH and self.acts_left > 0 and self.chance(rate)

    def act(self, is_async):
        self.acts_left -= 1
        if self.chance(self.ask_rate):
            return self.part("act", is_async, ruling="ask", answer=self.rng.choice(self.answers))
        return self.part("act", is_async, ruling="deny" if self.chance(0.05) else "allow")

    def node(self, is_async):
        parts = [self.act(is_async) for _ in self.some(2)]
        if self.chance(0.12):
            parts.insert(self.rng.randint(0, len(parts)), self.part("question", is_async))
        return self.part("node", is_async, parts)

    def compiled(self, depth, is_async):
        shape = self.rng.choice(["graph", "graph", "graph", "agent", "tool_node"])
        make = self.step if shape == "graph" else self.turn
        parts = [make(depth, is_async) for _ in self.some(2)]
        return self.part(shape, is_async, parts, is_inline=self.chance(0.5))

    def turn(self, depth, is_async):
        calls = []
        for _ in self.some(3):
            awaits = is_async and self.chance(0.6)
            if self.may_nest(depth, 0.3):
                calls.append(self.part("delegate", awaits, [self.compiled(depth + 1, awaits)]))
            else:
                calls.append(self.act(awaits))
        return self.part("turn", is_async, calls)

    def step(self, depth, is_async):
        shape, branches = self.rng.choice(["edges", "send"]), []
        is_wide = self.acts_left > 0 and self.chance(0.12)
        step_awaits = is_async and self.chance(0.7)  # all Sends go to one function
        for _ in range(self.rng.choice([5, 8, MAX_FAN_OUT])) if is_wide else self.some(3):
            awaits = step_awaits if shape == "send" else is_async and self.chance(0.6)
            nests = self.may_nest(depth, 0.4)
            branches.append(self.compiled(depth + 1, awaits) if nests else self.node(awaits))
        return self.part(shape, step_awaits, branches)
