"""The running effects of one run or one client, found without reading everyone else's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from effectgate.core.index import Effect
from effectgate.core.table import Status


@dataclass(slots=True)
class _Roster:
    read_to: int  # it has not looked at the slots from here on
    unread: set[int]  # nor at these, since they began to run
    slots: dict[int, list[int]] = field(default_factory=dict)  # some may have ended since


class Rostered(ABC):
    """A part of each index. It is brought up to date when asked, so admission pays nothing.

    The C loop only starts new effects. An older one starts through `write`, which calls `_enrol`.
    """

    def __init__(self) -> None:
        self._rosters: dict[str, _Roster] = {}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, slot: int) -> Effect: ...

    @abstractmethod
    def running(self) -> Iterable[int]: ...

    @abstractmethod
    def running_among(self, slots: list[int], /) -> list[int]: ...

    def _enrol(self, slot: int, effect: Effect) -> None:
        for roster in self._rosters.values():
            if slot < roster.read_to and effect.status is Status.RUNNING:
                roster.unread.add(slot)

    def running_by(self, name: str, key: Callable[[Effect], int], keys: set[int]) -> list[int]:
        """In order, those whose key is among `keys`. Each `name` stands for one `key`."""
        # Taken out meanwhile, so that a read that fails cannot leave it half made.
        if (roster := self._rosters.pop(name, None)) is None:
            roster, unread = _Roster(0, set()), self.running()
        else:
            unread = self.running_among([*roster.unread, *range(roster.read_to, len(self))])
        for slot in unread:
            roster.slots.setdefault(key(self.read(slot)), []).append(slot)
        roster.read_to, roster.unread = len(self), set()
        found = []
        for each in roster.slots.keys() & keys:
            running = self.running_among([*{*roster.slots.pop(each)}])
            # A later permit may have gone to another client.
            if running := [slot for slot in running if key(self.read(slot)) == each]:
                roster.slots[each] = running
                found += running
        self._rosters[name] = roster
        return sorted(found)
