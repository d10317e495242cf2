"""Client processes: the real session and its asyncio driver, over a network that misbehaves."""

from collections.abc import Callable, Coroutine, Generator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

from effectgate.client.session import Distant, Session, Sleep, Steps
from effectgate.core import commands as c
from effectgate.engine.requests import Notice, Request, Scan
from effectgate.errors import Unavailable, Unreachable
from verification.simulator.nodes import NAMESPACE, Message, Node, Outcome
from verification.simulator.rules import SECOND
from verification.simulator.world import World

T = TypeVar("T")
Resume = Callable[[Any], None]
Program = Coroutine["Suspension", Any, None]
_LEASE_SECONDS, _PATIENCE_SECONDS, _DEADLINE_SECONDS = 12, 2.0, 1.5


class Suspension:
    """Awaiting it hands `begin` the function that resumes the task, with a value or an error."""

    def __init__(self, begin: Callable[[Resume], object]) -> None:
        self.begin = begin

    def __await__(self) -> Generator["Suspension", Any, Any]:
        return (yield self)


class _Exchange:
    """One call to the gate. Any copy of it may be lost, late or repeated, and so may any reply."""

    def __init__(self, link: "_Link", requests: Sequence[Request], resume: Resume) -> None:
        self._link, self._world, self._resume = link, link.world, resume
        self._requests = [copy(request) for request in requests]  # a caller reuses its own
        self._is_over = self._is_given_up = False
        self._send()

    def _travel(self, what: str, arrive: Callable[[], None]) -> None:
        world = self._world
        for is_repeat in (False, True) if world.strikes(0.03) else (False,):
            if is_repeat:
                world.note(f"{what} repeated", self._link.name)
            if world.strikes(0.02):
                world.note(f"{what} lost", self._link.name)
            elif world.strikes(0.25 if is_repeat else 0.02):
                world.note(f"{what} delayed", self._link.name)
                world.after(world.random.uniform(1, 9), arrive)
            else:
                world.after(world.random.random() * 0.3, arrive)

    def _send(self) -> None:
        self._travel("request", self._arrive)
        self._world.after(_DEADLINE_SECONDS, self._time_out)

    def _arrive(self) -> None:
        self._link.pick_node().receive(Message(self._requests, self._reply))

    def _reply(self, outcome: Outcome) -> None:
        self._travel("reply", partial(self._hear, outcome))

    def _hear(self, outcome: Outcome) -> None:
        if self._is_given_up:
            self._link.make_good(self._requests)
        elif not self._is_over:
            self._is_over, self._is_given_up = True, isinstance(outcome, Exception)
            self._resume(copy(outcome))

    def _time_out(self) -> None:
        if self._is_over or self._link.is_dead:
            return
        if self._world.chance(0.5):
            self._world.note("sent again", self._link.name)
            self._send()
        else:
            self._hear(Unreachable("The gate did not answer in time."))


class _Link:
    """Stands where a sidecar's client does."""

    namespace = NAMESPACE
    make_good: Callable[[Sequence[Request | Scan]], None]

    def __init__(self, world: World, nodes: list[Node], name: str) -> None:
        self.world, self._nodes, self.name = world, nodes, name
        self.is_dead = False

    def pick_node(self) -> Node:
        """The later ones are asked less, so that they lag."""
        return self._nodes[int(self.world.random.random() ** 2 * len(self._nodes))]

    def send(self, requests: Sequence[Request]) -> Suspension:
        return Suspension(partial(_Exchange, self, requests))

    def execute(self, requests: Sequence[Request]) -> list[Any]:
        """For the session's background work, which blocks."""
        outcomes: list[Outcome] = []
        node = self.pick_node()
        node.inbox.append(Message(requests, outcomes.append))
        node.serve()
        if isinstance(outcomes[0], Exception):
            raise outcomes[0]
        return outcomes[0]

    def _ignore(self, *_: object, **__: object) -> None:
        """A simulated process has no threads or connections to see to."""

    afterwards = wait = close = before_fork = after_fork = _ignore


class Process(Session):
    """The world's agenda does the work of a session's thread and event loop."""

    def __init__(self, world: World, nodes: list[Node], name: str) -> None:
        self.world, self.name, self._link = world, name, _Link(world, nodes, name)
        self._programs: list[Program] = []
        self._frozen_until = 0.0
        lease_time = _LEASE_SECONDS * SECOND
        super().__init__(cast(Distant, self._link), "simulated", lease_time, _PATIENCE_SECONDS)

    @property
    def is_gone(self) -> bool:
        return self._link.is_dead

    def start(self, program: Program) -> None:
        self._programs.append(program)
        self._resume(program, None)

    def _resume(self, program: Program, value: Any) -> None:
        if self._link.is_dead or self._is_put_off(partial(self._resume, program, value)):
            return
        with suppress(StopIteration):
            suspension = (
                program.throw(value) if isinstance(value, Exception) else program.send(value)
            )
            suspension.begin(partial(self._resume, program))

    def _is_put_off(self, action: Callable[[], None]) -> bool:
        if (seconds := self._frozen_until - self.world.seconds) <= 0:
            return False
        self.world.after(seconds + 0.001, action)
        return True

    def do(self, steps: Steps[T]) -> Coroutine[Any, Any, T]:
        return self.drive_async(steps)

    def sleep(self, seconds: float) -> Suspension:
        return Suspension(lambda resume: self.world.after(seconds, partial(resume, None)))

    async def _sleep_async(self, sleep: Sleep, rings: int) -> None:
        await self.sleep(sleep.seconds + 0.5)

    def keep_lease(self) -> None:
        if self._keeper_started.acquire(blocking=False):
            self.world.after(_LEASE_SECONDS / 3, self._renew_for_ever)

    def owe(self, request: Request) -> None:
        if not self._owed:
            self.world.after(self.world.random.random() * 2, self._renew)
        super().owe(request)

    def _renew_for_ever(self) -> None:
        if not self._link.is_dead:
            self.world.after(_LEASE_SECONDS / 3, self._renew_for_ever)
            self._renew()

    def _renew(self) -> None:
        if not self._link.is_dead and self._frozen_until <= self.world.seconds:
            with suppress(Unavailable):
                self._pay(Notice(c.Renew(self.client, self.lease_time)))

    def freeze(self) -> None:
        """For longer than its lease. It then carries on, unaware."""
        self._frozen_until = self.world.seconds + _LEASE_SECONDS + 1

    def leave(self) -> None:
        if not self.is_gone:
            self.kill()
            with suppress(Unavailable):
                self.close()

    def kill(self) -> None:
        self._link.is_dead = True
        while self._programs:
            self._programs.pop().close()  # whatever this makes it owe is never sent
