"""What the simulated agents and people can see of each other's work. It may be out of date."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from effectgate.views import Hold, Intent
from verification.simulator.processes import Process

PARENTS = {"a": None, "a/1": "a", "a/1/x": "a/1", "b": None, "b/1": "b", "c": None}
CELLS = "x/1", "x/2", "y"


class Job(NamedTuple):
    """A call that anyone may make, or make again."""

    run: str
    key: str
    tool: str
    amount: int
    business: bool = False
    reads: str | None = None  # the cell or the prefix that it rests on


@dataclass
class Board:
    runs: list[str]
    jobs: list[Job] = field(default_factory=list)
    unfinished: list[Job] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    txns: list[str] = field(default_factory=list)
    intents: list[Intent] = field(default_factory=list)  # with tokens that may have gone stale
    changes: list[int] = field(default_factory=list)
    performed: set[tuple[str, str, int]] = field(default_factory=set)
    # Calls that something has just happened to. Without these, few seeds would get far.
    promising: list[Job] = field(default_factory=list)

    def job(self, run: str, key: str) -> Job | None:
        return next((job for job in reversed(self.jobs) if job[:2] == (run, key)), None)

    def suggest(self, run: str, key: str) -> None:
        if job := self.job(run, key):
            self.promising.append(job)


class Actor(Protocol):
    process: Process
    board: Board
