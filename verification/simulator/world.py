"""One seed's randomness, time and history."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from random import Random

from verification.simulator.history import Entry, Fault
from verification.simulator.rules import SECOND
from verification.simulator.store import Disk

Action = Callable[[], object]
_START = 1000 * SECOND  # of the store's clock, with room to step back


class World:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.disk = Disk()
        self.disk.clock = _START
        self.seconds = 0.0  # the processes' monotonic clock, which never steps
        self.history: list[Entry] = []
        self.requests = 0
        self.hostility = 0.0  # scales the chance of every fault
        self._agenda: list[tuple[float, int, Action]] = []
        self._order = count()

    def after(self, seconds: float, action: Action) -> None:
        heappush(self._agenda, (self.seconds + seconds, next(self._order), action))

    def advance(self) -> None:
        seconds, _, action = heappop(self._agenda)
        self.disk.clock += int((seconds - self.seconds) * SECOND)
        self.seconds = seconds
        action()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def strikes(self, probability: float) -> bool:
        return self.random.random() < probability * self.hostility

    def note(self, fault: str, where: str) -> None:
        self.history.append(Fault(fault, where))

    def step_clock(self) -> None:
        seconds = self.random.choice((-30, -8, -1, 3, 9, 25))
        self.disk.clock += seconds * SECOND
        self.note("clock steps back" if seconds < 0 else "clock steps forward", f"{seconds} s")
