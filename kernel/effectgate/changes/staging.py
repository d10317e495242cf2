"""The cells that an apply or an undo writes. A client works them out, and a sidecar does again."""

from collections.abc import Callable
from pathlib import Path

from effectgate.changes import images
from effectgate.changes import steps as s
from effectgate.changes.addresses import Surface, identity, list_of, surface_of
from effectgate.changes.images import Image, Images, Record
from effectgate.changes.running import Witness
from effectgate.changes.shelf import Shelf
from effectgate.changes.states import State
from effectgate.core.table import Touch
from effectgate.views import Permit

APPLY, UNDO = "harness.apply", "harness.undo"
FileMoves = dict[str, tuple[Image | None, Image | None]]


def present(
    shelf: Shelf, steps: list[s.Step], image: Callable[[str], Image | None]
) -> tuple[State, Images]:
    """The part of the harness that the steps name."""
    before: Images = {}
    orders = {}
    for name in filter(None, dict.fromkeys(map(list_of, s.named(steps)))):
        before |= (entries := shelf.entries(name))
        orders[name] = images.in_order(entries)
    before |= {a: image(a) for a in s.named(steps) if list_of(a) is None}
    items = {address: each.item for address, each in before.items() if each is not None}
    return State(items, orders), before


def stage(shelf: Shelf, record: Record, witness: Witness, before: Images) -> Images:
    """Put what the change leaves on the shelf, and its witness in `record`."""
    after = images.after_images(record.id, record.number, witness, before)
    record.witness = {a: images.trace_of(a, witness, before, after) for a in witness.written()}
    shelf.put_images(after)
    return after


def touches(shelf: Shelf, witness: Witness) -> tuple[tuple[str, Touch], ...]:
    # A file depends on no other file standing where its folders are.
    files = (a for a in witness.written() if surface_of(a) is Surface.FILES)
    folders = {str(p): Touch.READ for a in files for p in Path(a).parents[:-2]}
    return tuple((shelf.prefix + identity(a), t) for a, t in (folders | witness.touches).items())


def cell_of_effect(namespace: str, run: str, key: str) -> str:
    """It holds the id of the change that this effect applied."""
    permit = Permit(run, key, 0, "", b"", "once", False, False, namespace)
    return f"#effect/{permit.idempotency_key}"


def files_in(all_images: Images) -> Images:
    return {a: image for a, image in all_images.items() if surface_of(a) is Surface.FILES}


def file_moves(old: Images, new: Images) -> FileMoves:
    return {a: (old.get(a), image) for a, image in files_in(new).items()}
