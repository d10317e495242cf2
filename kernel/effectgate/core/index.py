"""The effect index: the one piece of state that the Python rules and the C loop share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from effectgate.core.table import Kind, Outcome, Status

# The index maps (space, scope, name) to a number. native/index.h lists the same spaces.
RUN = 0  # (0, run id): the run's number
EFFECT = 1  # (run number, key): slot
OWNER = 2  # (0, business key): slot of the effect that has it
ALIKE = 3  # (root's number, call): slot of the first `once` effect released with that call
# The rules keep these marks for the C loop, which acts only where all three say that it may.
OPEN_RUN = 4  # (run number, ""): its root's number + 1, or 0 once it is cancelled
PLAIN_TREE = 5  # (root's number, ""): 1 while the tree has no undecided hold
OPEN_ATTEMPT = 6  # (attempt, ""): 1 until it is fenced


@dataclass(slots=True)
class Effect:
    """What every effect has. Its slot is its place in the order of admission."""

    proposed: bytes
    run: int
    submitted_at: int  # the record that holds its key, tool and arguments
    business: bool
    ordered: bool
    kind: Kind
    status: Status = Status.READY
    outcome: Outcome = Outcome.PENDING
    permits: int = 0
    attempt: int = 0
    ticket: int = 0
    result_at: int = 0  # the record that holds its result or error


class Index(Protocol):
    def __len__(self) -> int: ...

    def find(self, space: int, scope: int, name: bytes) -> int | None: ...

    def bind(self, space: int, scope: int, name: bytes, value: int) -> None: ...

    def read(self, slot: int) -> Effect:
        """Changes to what this returns count only once they are written."""

    def write(self, slot: int, effect: Effect, /) -> None:
        """Writing at `len(self)` adds an effect."""

    def running(self) -> Iterable[int]: ...

    def running_by(self, name: str, key: Callable[[Effect], int], keys: set[int]) -> list[int]: ...

    def running_among(self, slots: list[int], /) -> list[int]: ...
