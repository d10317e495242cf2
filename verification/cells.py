"""Which cells of the decision tables a trace makes the kernel look up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from effectgate.core import facts, moves, step, table
from effectgate.core.table import Answer, Kind, Phase, Stage

Cell = tuple[str, tuple[int, ...]]
_USERS = {"RECALL": facts, "JUDGE": facts, "SCHEDULE": facts, "SETTLE": moves, "HEAR": step}


def is_reachable(cell: Cell) -> bool:
    """proofs/Thm/Cells.lean proves that no trace reaches the others."""
    match cell:
        case "JUDGE", (_, True, True, _, _):
            return False
        case "SETTLE", (Phase.DOUBT | Phase.CLEARED, _, Kind.READ):
            return False
        case "HEAR", (Stage.SAME, Answer.REUSE, _, False):
            return False
    return True


ALL = {(name, row) for name in _USERS for row in getattr(table, name)}
REACHABLE = set(filter(is_reachable, ALL))


class _Watched:
    def __init__(self, name: str, met: set[Cell]) -> None:
        self._name, self._met = name, met

    def __getitem__(self, row: tuple[int, ...]) -> Any:
        self._met.add((self._name, row))
        return getattr(table, self._name)[row]


@contextmanager
def watching() -> Iterator[set[Cell]]:
    met: set[Cell] = set()
    with ExitStack() as patches:
        for name, module in _USERS.items():
            patches.enter_context(mock.patch.object(module, name, _Watched(name, met)))
        yield met
