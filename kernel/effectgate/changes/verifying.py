"""Finds a change's recovery, or checks the one that was given."""

from effectgate.changes import steps as s
from effectgate.changes.images import Assurance
from effectgate.changes.proving import prove
from effectgate.changes.reading import check_distinct
from effectgate.changes.running import Load
from effectgate.changes.synthesis import synthesise


def verify(
    change: list[s.Step], recovery: list[s.Step] | None, load: Load
) -> tuple[list[s.Step], Assurance]:
    """Raises Unrecoverable. It runs no custom step, since nobody has approved one yet."""
    recovery = synthesise(change) if recovery is None else recovery
    check_distinct(s.named([*change, *recovery]))
    if s.is_custom([*change, *recovery]):
        return recovery, "untested"
    prove(change, recovery, load)
    return recovery, "proved"
