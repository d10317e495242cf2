"""What a harness hands out."""

import re
from datetime import datetime
from typing import Any

from msgspec import Struct

from effectgate.changes.images import Assurance
from effectgate.changes.states import Item
from effectgate.errors import InvalidValue

_ID = re.compile(r"c[0-7][0-9a-f]{15}")


class Difference(Struct, frozen=True):
    """One address in a witness. None is absence. For an append, `after` is what was added."""

    address: str
    touch: str  # write, add or append
    before: Item | None
    after: Item | None


class Change(Struct, frozen=True):
    id: str
    harness: str
    steps: list[dict[str, Any]]
    recovery: list[dict[str, Any]]
    assurance: Assurance
    state: str = "proposed"  # then applied, undone or rolled_back
    time: datetime | None = None  # when it was applied
    run: str | None = None
    witness: list[Difference] = []
    by: str | None = None  # who undid it
    note: str | None = None  # why it was rolled back


def id_in(change: Change | str) -> str:
    name = change.id if isinstance(change, Change) else change
    if not isinstance(name, str) or not _ID.fullmatch(name):
        raise InvalidValue(f"{name!r:.100} is not a change or its id.")
    return name
