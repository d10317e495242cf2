"""What the journal keeps of an address and of a change, and how a change is taken out again."""

from base64 import b64decode, b64encode
from dataclasses import replace
from typing import Any, Literal

from msgspec import Struct, structs

from effectgate.changes import ranks
from effectgate.changes.addresses import Surface, surface_of
from effectgate.changes.disk import as_bytes, as_text
from effectgate.changes.running import Witness
from effectgate.changes.states import Item
from effectgate.core.table import Touch


class Image(Struct, frozen=True, omit_defaults=True):
    """An item, with what lets one change be undone under others."""

    value: Any
    mode: int | None = None
    is_link: bool = False
    is_open: bool = False
    is_base64: bool = False  # a file that is not UTF-8
    rank: str | None = None  # of an entry in an ordered list
    # Which change appended how much of its end, oldest first.
    tail: tuple[tuple[str, int], ...] = ()

    @property
    def item(self) -> Item:
        value = as_text(b64decode(self.value)) if self.is_base64 else self.value
        return Item(value, self.mode, self.is_link, self.is_open)


def image_of(address: str, item: Item, **more: Any) -> Image:
    value, is_base64 = item.value, False
    if surface_of(address) is Surface.FILES and value.encode(errors="replace").decode() != value:
        value, is_base64 = b64encode(as_bytes(value)).decode(), True
    return Image(value, item.mode, item.is_link, item.is_open, is_base64, **more)


Images = dict[str, Image | None]
Assurance = Literal["proved", "tested", "untested"]


class Trace(Struct, frozen=True):
    """One address in a change's witness. An append keeps only what it added, as `after`."""

    touch: Touch
    before: Image | None
    after: Image | None


class Record(Struct):
    id: str
    number: int  # the version of shared memory that it was applied on, which orders changes
    time: float
    run: str
    steps: list[dict[str, Any]]
    recovery: list[dict[str, Any]]
    assurance: Assurance
    witness: dict[str, Trace]
    folders: list[str]  # of its files, that it or another change in force had to create
    state: Literal["applied", "undone", "rolled_back"] = "applied"
    by: str | None = None
    note: str | None = None
    attempt: int | None = None  # that applied it
    root: str | None = None  # where its files are


def in_order(entries: dict[str, Image]) -> list[str]:
    return sorted(entries, key=lambda address: ranks.parse(entries[address].rank))


def after_images(change: str, version: int, witness: Witness, before: Images) -> Images:
    after: Images = {}
    for address in witness.written():
        item, old = witness.after.items.get(address), before.get(address)
        tail: tuple[tuple[str, int], ...] = ()
        if old is not None and witness.touches[address] is Touch.APPEND:
            tail = (*old.tail, (change, witness.appended[address]))
        after[address] = None if item is None else image_of(address, item, tail=tail)
    for order in witness.after.orders.values():
        _rank(order, version, before, after)
    return after


def _rank(order: list[str], version: int, before: Images, after: Images) -> None:
    """Each written entry keeps its rank if that still fits, or gets one between its neighbours'."""
    old = {a: ranks.parse(image.rank) for a in order if (image := before.get(a)) is not None}
    low: ranks.Rank = ()
    for at, address in enumerate(order):
        rank = old.get(address, ())
        if (image := after.get(address)) is not None:
            high = next((old[later] for later in order[at:] if later not in after), ())
            if rank <= low or (high and rank >= high):
                rank = ranks.between(low, high, version)
            after[address] = structs.replace(image, rank=ranks.spell(rank))
        low = rank


def trace_of(address: str, witness: Witness, before: Images, after: Images) -> Trace:
    touch = witness.touches[address]
    if touch is Touch.APPEND:
        item = witness.after.items[address]
        added = item.value[len(item.value) - witness.appended[address] :]
        return Trace(touch, None, Image(added))
    return Trace(touch, before.get(address), after.get(address))


class Disturbed(Exception):
    """The address no longer holds what the change left there."""


def without(change: str, address: str, trace: Trace, now: Image | None) -> Image | None:
    """An address with one change taken out."""
    if trace.touch is Touch.WRITE:
        if (now and now.item) != (trace.after and trace.after.item):
            raise Disturbed
        return trace.before
    if now is None or trace.after is None:
        raise Disturbed
    if trace.before is not None:  # a whole number was added
        return structs.replace(now, value=now.value - trace.after.value + trace.before.value)
    item, owners = now.item, [owner for owner, _ in now.tail]
    if change not in owners:
        raise Disturbed
    at = owners.index(change)
    start = len(item.value) - sum(length for _, length in now.tail[at:])
    value = item.value[:start] + item.value[start + now.tail[at][1] :]
    tail = now.tail[:at] + now.tail[at + 1 :]
    return image_of(address, replace(item, value=value), tail=tail)
