"""Reads a harness, and works out what an apply or an undo would do. Nothing here writes."""

import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from effectgate.changes import images, staging
from effectgate.changes import steps as s
from effectgate.changes.addresses import HOLDS_CODE, Surface, identity, surface_of
from effectgate.changes.code import Finder
from effectgate.changes.disk import Disk
from effectgate.changes.images import Image, Images, Record
from effectgate.changes.running import Witness, run
from effectgate.changes.shelf import Shelf, id_of, number_of
from effectgate.changes.states import State
from effectgate.client.deciding import ask
from effectgate.client.session import Session
from effectgate.engine import alterations
from effectgate.errors import InvalidValue, NotFound, UndoConflict


class Planner:
    def __init__(self, session: Session, name: str, disk: Disk | None) -> None:
        self.session, self.name, self.disk = session, name, disk
        # Roots are recorded from the journal's folder, so that the two can be copied together.
        self._home = place.parent if (place := Path(session.place[0])).is_absolute() else Path("/")
        self.finder = Finder(disk.root if disk else None)

    def shelf(self) -> Shelf:
        return Shelf(self.session, self.name)

    def _disk(self) -> Disk:
        if self.disk is None:
            raise InvalidValue(f"That involves files. Open harness {self.name!r} with its root.")
        return self.disk

    def root_for(self, files: Collection[str]) -> str | None:
        return quote(os.fsencode(os.path.relpath(self._disk().root, self._home))) if files else None

    def check_root(self, recorded: str | None) -> None:
        """Files go back where they came from, unless that folder has been moved away."""
        root = (
            (self._home / os.fsdecode(unquote_to_bytes(recorded))).resolve() if recorded else None
        )
        if root and self.disk and root.is_dir() and not root.samefile(self.disk.root):
            raise InvalidValue(
                f"The root of harness {self.name!r} is {str(root)!r}. Open it with that."
            )

    def image(self, shelf: Shelf, address: str) -> Image | None:
        """A file's is from the disk, where anyone may have edited it."""
        known = shelf.get(address, Image)
        if surface_of(address) is not Surface.FILES:
            return known
        if (item := self._disk().read(address)) is None:
            return None
        return known if known is not None and known.item == item else images.image_of(address, item)

    def present(self, shelf: Shelf, steps: list[s.Step]) -> tuple[State, Images]:
        return staging.present(shelf, steps, lambda address: self.image(shelf, address))

    def try_out(self, shelf: Shelf, steps: list[s.Step]) -> tuple[Witness, Images]:
        """What the steps would do now, and the images that they start from."""
        state, before = self.present(shelf, steps)
        witness = run(steps, state, self.finder.load)
        for address in witness.written():
            item = witness.after.items.get(address)
            if item and surface_of(address) is Surface.FILES and item != state.items.get(address):
                self._disk().check(address, item)
        self._check_code(witness)
        return witness, before

    def _check_code(self, witness: Witness) -> None:
        """Code that a change names has to be what the same change leaves in its file."""
        after = {
            a: witness.after.items[a].value for a in witness.written() if a in witness.after.items
        }
        files = {a.removeprefix("files/"): v for a, v in after.items() if a.startswith("files/")}
        for address, code in after.items():
            if files and surface_of(address) in HOLDS_CODE:
                path = code["code"]
                is_written = f"{path.partition(':')[0].replace('.', '/')}.py" in files
                if (
                    is_written
                    and Finder(self._disk().root, files).name(path)["sha256"] != code["sha256"]
                ):
                    raise InvalidValue(
                        f"{address} names {path} as it is before this change rewrites it. Write the"
                        " file with a set outside any if, or set the code in a later change."
                    )

    def known(self, shelf: Shelf, change: str) -> Record:
        if (record := shelf.record(change)) is None:
            raise NotFound(f"Harness {self.name!r} has not applied a change {change!r}.")
        return record

    def plan_undo(
        self, shelf: Shelf, change: str, cascade: bool
    ) -> tuple[list[Record], Images, Images]:
        """The changes to undo, newest first, and their addresses with them and without them."""
        if (first := self.known(shelf, change)).state != "applied":
            return [], {}, {}
        above = self.session.drive(ask(alterations.changes_above, number_of(first.id), cascade))
        if above and not cascade:
            later, touched = id_of(above[0][0]), above[0][1].removeprefix(shelf.prefix)
            address = next(each for each in first.witness if identity(each) == touched)
            raise UndoConflict(
                f"Change {first.id} was not undone: the later change {later} touched or depends on"
                f" {address}. Undo that first, or undo with a cascade.",
                address,
                later,
            )
        records = [first, *(self.known(shelf, id_of(number)) for number, _ in above)]
        records.sort(key=lambda record: -record.number)
        now: Images = {}
        back: Images = {}
        for record in records:
            self.check_root(record.root)
            for address, trace in record.witness.items():
                try:
                    if address not in now:
                        now[address] = back[address] = self.image(shelf, address)
                    back[address] = images.without(record.id, address, trace, back[address])
                except (images.Disturbed, InvalidValue) as error:
                    if self.disk is None and isinstance(error, InvalidValue):
                        raise
                    raise UndoConflict(
                        f"Change {first.id} was not undone: {address} is no longer as {record.id}"
                        f" left it. {str(error) or 'It was edited outside the harness.'}",
                        address,
                    ) from None
        return records, now, back
