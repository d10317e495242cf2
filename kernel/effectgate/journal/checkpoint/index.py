"""The effect index over a checkpoint: what is recent in memory, and the rest in pages."""

from collections.abc import Iterable, Iterator

from effectgate.core import index as spaces
from effectgate.core.index import Effect
from effectgate.core.table import Status
from effectgate.journal.checkpoint.names import Names
from effectgate.journal.checkpoint.shelf import Shelf
from effectgate.journal.recent import (
    EFFECT,
    MARKS,
    STATUS_AT,
    Recent,
    name_digest,
    pack_effect,
    unpack_effect,
)
from effectgate.journal.roster import Rostered

# More spaces of the index. RUN_ID gives a run's number, and each of the others a blob's.
PAGE, RUN_ID, RUN, ATTEMPT, GROUP, DETAIL, BASIS, LOOKALIKES, ACCOUNT, HOLD_CHANGES = range(7, 17)
_PAGE_EFFECTS = 128
_BY_RUN = spaces.EFFECT, spaces.ALIKE


def _statuses(page: bytes | bytearray) -> bytes | bytearray:
    return page[STATUS_AT :: EFFECT.size]


class LayeredIndex(Rostered):
    def __init__(
        self, recent: Recent, names: Names, shelf: Shelf, runs: int, busy_pages: Iterable[int]
    ) -> None:
        super().__init__()
        self.recent, self._names, self._shelf = recent, names, shelf
        self._first_slot, self._first_run = len(recent), runs
        self._busy = set(busy_pages)  # those with a running effect
        self._changed: dict[int, bytearray] = {}
        self._blobs: dict[int, int | None] = {}
        self.bind = recent.bind

    def __len__(self) -> int:
        return len(self.recent)

    def find(self, space: int, scope: int, name: bytes) -> int | None:
        value = self.recent.find(space, scope, name)
        if value is not None or (scope >= self._first_run and space in _BY_RUN) or space in MARKS:
            return value
        return self.shelved(space, scope, name)

    def shelved(self, space: int, scope: int, name: bytes = b"") -> int | None:
        return self._names.find(name_digest(space, scope, name))

    def _blob(self, page: int) -> int | None:
        if page not in self._blobs:
            if len(self._blobs) > 65_536:  # a scan meets every page
                self._blobs.clear()
            is_shelved = page * _PAGE_EFFECTS < self._first_slot
            self._blobs[page] = self.shelved(PAGE, page) if is_shelved else None
        return self._blobs[page]

    def _page(self, page: int) -> bytes | bytearray:
        if page in self._changed:
            return self._changed[page]
        return b"" if (blob := self._blob(page)) is None else self._shelf.get(blob)

    def read(self, slot: int) -> Effect:
        if slot >= self._first_slot:
            return self.recent.read(slot)
        return unpack_effect(self._page(slot // _PAGE_EFFECTS), slot % _PAGE_EFFECTS)

    def write(self, slot: int, effect: Effect, /) -> None:
        self._enrol(slot, effect)
        if slot >= self._first_slot:
            return self.recent.write(slot, effect)
        page, at = divmod(slot, _PAGE_EFFECTS)
        if page not in self._changed:
            self._changed[page] = bytearray(self._page(page))
        self._changed[page][at * EFFECT.size : (at + 1) * EFFECT.size] = pack_effect(effect)
        return self._note(page, self._changed[page])

    def _note(self, page: int, effects: bytes | bytearray) -> None:
        if Status.RUNNING in _statuses(effects):
            self._busy.add(page)
        else:
            self._busy.discard(page)

    def running(self) -> Iterator[int]:
        yield from self.recent.running()
        for page in sorted(self._busy):
            statuses = enumerate(_statuses(self._page(page)), page * _PAGE_EFFECTS)
            yield from (slot for slot, status in statuses if status == Status.RUNNING)

    def running_among(self, slots: list[int], /) -> list[int]:
        running = self.recent.running_among(slots)
        if min(slots, default=self._first_slot) < self._first_slot:
            old = (slot for slot in slots if slot < self._first_slot)
            running += (slot for slot in old if self.read(slot).status is Status.RUNNING)
        return running

    def shelve(self) -> list[int]:
        """Write the changed and the new pages. Returns the busy ones."""
        last, filled = divmod(self._first_slot, _PAGE_EFFECTS)
        pages, size = dict(self._changed), _PAGE_EFFECTS * EFFECT.size
        room = size - filled * EFFECT.size
        if new := self.recent.packed_effects():
            pages[last] = bytearray(self._page(last)) + new[:room]
        for page in sorted(pages):
            self._shelve_page(page, bytes(pages[page]))
        for page, start in enumerate(range(room, len(new), size), last + 1):
            self._shelve_page(page, new[start : start + size])
        return sorted(self._busy)

    def _shelve_page(self, page: int, effects: bytes) -> None:
        self._note(page, effects)
        if (old := self._blob(page)) is not None:
            self._shelf.discard([old])
        self.bind(PAGE, page, b"", self._shelf.put(effects, is_wanted_soon=page in self._busy))
