"""One seed, from an empty store to the checker's judgement."""

import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import accumulate, count
from typing import NamedTuple

from effectgate.client import deciding, sharing
from effectgate.client.session import Steps
from effectgate.core.cells import CELLS, HARNESS
from effectgate.core.commands import Enter
from effectgate.engine import audit, cells, service
from effectgate.engine.requests import Notice, Request, Scan
from effectgate.errors import Conflict, NotFound, Stopped, Unavailable
from effectgate.policy import Policy
from verification.simulator import claiming, overseeing, rules, storing
from verification.simulator.board import PARENTS, Board
from verification.simulator.calling import TOOLS, Caller
from verification.simulator.checker import Broken, check
from verification.simulator.history import Entry, Fault
from verification.simulator.nodes import Message, Node
from verification.simulator.patching import patched, surroundings
from verification.simulator.processes import Process
from verification.simulator.world import World

DEFAULT_STEPS = 60
Activity = Callable[[Caller], Awaitable[None]]
# For each family, what agents do and what people do, with weights. Each seed stresses its own mix.
_FAMILIES: tuple[tuple[dict[Activity, float], dict[Activity, float]], ...] = (
    (
        {Caller.call: 4, Caller.call_as_group: 1.5, Caller.enter: 1.5},
        {overseeing.withdraw: 0.4, overseeing.cancel: 0.25, overseeing.resolve: 1.2},
    ),
    (
        {Caller.call_on_premises: 2.5, storing.transact: 2, storing.build_on_a_mistake: 1.2},
        {storing.put: 1.5, storing.retract: 1.2, storing.change_tool: 0.5, storing.reclaim: 0.5},
    ),
    ({Caller.call_under_claim: 2, claiming.declare: 2.5}, {claiming.tend: 2.5}),
    ({Caller.call_to_change: 2.5}, {storing.undo: 2.5}),
    (
        {},
        {
            overseeing.freeze: 0.15,
            overseeing.switch_policy: 0.25,
            overseeing.look: 0.4,
            overseeing.close_run: 0.2,
        },
    ),
)
# A lone request is about 16 units, so these go from a checkpoint every few commits to none.
_CHECKPOINT_WORK = 50, 150, 150, 300, 300, 450, 10**5


class Result(NamedTuple):
    seed: int
    broken: Broken | None  # by the checker's judgement
    error: str | None  # the kernel's own complaint, or a crash
    reached: set[str]
    history: list[Entry]
    requests: int


class _Simulation:
    def __init__(self, world: World) -> None:
        self._world, random = world, world.random
        self._nodes: list[Node] = []
        for number in range(random.choice((2, 2, 3))):
            node = Node(world, f"engine {number}", self._nodes, is_native=world.chance(0.5))
            self._nodes.append(node)
        self._board = Board(list(PARENTS)[: random.choice((2, 3, 4, 6))])
        self._tools = random.sample(TOOLS, random.choice((2, 4, len(TOOLS))))
        self._agents: dict[Activity, float] = {Caller.call_again: 4}
        self._people: dict[Activity, float] = {}
        self._eagerness = random.choice((0.1, 0.6, 0.9, 0.9))  # of people, to decide holds
        for agents, people in _FAMILIES:
            stress = random.choice((0.15, 1, 1, 3))
            self._agents |= {activity: weight * stress for activity, weight in agents.items()}
            self._people |= {activity: weight * stress for activity, weight in people.items()}
        self._numbers = count()
        self._processes: list[Process] = []

    def run(self, steps: int) -> None:
        world = self._world
        self._set_up()
        world.hostility = world.random.choice((0, 0.5, 1, 1, 2, 3))
        self._processes = [self._start(self._agents, 2), self._start(self._agents, 2)]
        self._processes.append(self._start(self._people, 2))
        world.after(1, self._disturb)
        end = world.requests + steps
        try:
            while world.requests < end:
                world.advance()
        finally:
            for process in self._processes:
                process.kill()
        world.hostility = 0
        self._look_back()

    def _set_up(self) -> None:
        process = Process(self._world, self._nodes[:1], "operator")

        def steps() -> Steps[None]:
            yield from deciding.set_policy(process, Policy.parse(rules.LAX))
            yield from sharing.register(process, {"ship": {"version": 0}})
            runs = self._board.runs
            yield [Notice(Enter(run, PARENTS[run])) for run in runs if PARENTS[run]]

        process.drive(steps())

    def _start(self, activities: dict[Activity, float], tasks: int) -> Process:
        process = Process(self._world, self._nodes, f"client {next(self._numbers)}")
        for _ in range(tasks):
            process.start(self._work(Caller(process, self._board, self._tools), activities))
        return process

    async def _work(self, caller: Caller, activities: dict[Activity, float]) -> None:
        random, choices = self._world.random, list(activities)
        weights, is_agent = list(accumulate(activities.values())), activities is self._agents
        while True:
            await caller.process.sleep(random.random() * (0.5 if is_agent else 1.5))
            [activity] = random.choices(choices, cum_weights=weights)
            if is_agent and self._board.promising and self._world.chance(0.6):
                activity = Caller.call_again
            elif not is_agent and self._board.holds and self._world.chance(self._eagerness):
                activity = overseeing.decide
            with suppress(Stopped, Unavailable, Conflict, NotFound):
                await activity(caller)

    def _disturb(self) -> None:
        world, random = self._world, self._world.random
        world.after(1, self._disturb)
        if world.strikes(0.04):
            world.step_clock()
        if world.strikes(0.015):
            random.choice(self._nodes).restart()
        if world.strikes(0.025):
            process, is_orderly = random.choice(self._processes), world.chance(0.4)
            world.note("client closes" if is_orderly else "client crashes", process.name)
            process.leave() if is_orderly else process.kill()
        for at, process in enumerate(self._processes):
            if process.is_gone:
                self._processes[at] = self._start(self._people if at == 2 else self._agents, 2)

    def _look_back(self) -> None:
        """Ask one engine about everything, and now and then audit the journal."""
        node = self._world.random.choice(self._nodes)
        if self._world.chance(0.3):
            node.restart()
        names = dict.fromkeys((job.run, job.key) for job in self._board.jobs)
        requests: list[Request] = [service.query(service.lookup, *name) for name in names]
        requests += [
            service.query(cells.read_cells, space, True, None) for space in (CELLS, HARNESS)
        ]
        node.inbox = [Message(requests, lambda outcome: None)]
        node.serve(may_be_overtaken=False)
        if self._world.chance(0.1):
            self._world.note("audit", node.name)
            node.scan(Scan(audit.verify, ()))


def simulate(seed: int, steps: int = DEFAULT_STEPS) -> Result:
    world, error = World(seed), None
    with patched(surroundings(world, world.random.choice(_CHECKPOINT_WORK))):
        try:
            _Simulation(world).run(steps)
        except Exception:
            error = traceback.format_exc()
    reached = {entry.name for entry in world.history if isinstance(entry, Fault)}
    return Result(
        seed, check(world.history, reached), error, reached, world.history, world.requests
    )
