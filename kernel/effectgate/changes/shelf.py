"""A harness's cells in the journal. What one `Shelf` has read is validated when it commits."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from effectgate.changes.addresses import list_of
from effectgate.changes.images import Image, Images, Record
from effectgate.changes.running import Answer
from effectgate.client.deciding import ask
from effectgate.client.session import Session
from effectgate.client.work import premise_of
from effectgate.core import commands as c
from effectgate.core.cells import HARNESS, TOOLS
from effectgate.core.table import Level
from effectgate.engine import alterations, cells
from effectgate.errors import InvalidValue
from effectgate.values import MAX_BYTES, encode_result
from effectgate.views import Cell, Ruled

T = TypeVar("T")
PENDING = "#pending"


class Pending(Struct):
    """What is committed and not yet certain to be done. Whoever finds it next finishes it."""

    files: dict[str, tuple[Image | None, Image | None]]  # from, to
    folders: list[str]  # to remove if they are empty
    on_trial: str | None = None  # a change to roll back, unless its probe is heard of
    # The run and key of the trial's effect. With no root, and so no lock, its lease tells of life.
    effect: tuple[str, str] | None = None
    root: str | None = None  # where the files are


class Testimony(Struct):
    """What a sidecar needs in order to check a commit, and cannot see for itself."""

    files: Images = {}  # as they were on the disk
    calls: list[Answer] = []
    effect: tuple[str, str] | None = None  # the run and key of an undo's permit


def number_of(change: str) -> int:
    return int(change[1:], 16)


def id_of(number: int) -> str:
    return f"c{number:016x}"


class Shelf:
    encode = msgspec.json.Encoder(decimal_format="number").encode

    def __init__(self, session: Session, harness: str) -> None:
        self._session, self.prefix = session, f"{HARNESS}{harness}\0"
        self._reads: dict[tuple[str, bool], c.Read] = {}
        self.writes: dict[str, bytes] = {}
        self.version = 0

    def _cells(self, key: str, is_prefix: bool) -> list[Cell]:
        reading = self._session.drive(ask(cells.read_cells, key, is_prefix, None))
        self._reads.setdefault((key, is_prefix), premise_of(key, is_prefix, None, reading))
        self.version = reading.at
        return reading.cells or []

    def cell(self, name: str) -> Cell:
        return self._cells(self.prefix + name, False)[0]

    def get(self, name: str, shape: type[T]) -> T | None:
        cell = self.cell(name)
        return msgspec.convert(cell.value, shape) if cell.exists else None

    def scan(self, prefix: str, shape: type[T]) -> dict[str, T]:
        found = self._cells(self.prefix + prefix, True)
        return {c.key.partition("\0")[2]: msgspec.convert(c.value, shape) for c in found}

    def entries(self, name: str) -> dict[str, Image]:
        """An ordered list has a cell of its own, since a scan passes every entry it ever had."""
        return self.get(f"#list/{name}", dict[str, Image]) or {}

    def put(self, name: str, value: Any, *, spare_bytes: int = 0) -> None:
        data = b"" if value is None else self.encode(value)
        if len(data) + spare_bytes > MAX_BYTES:
            raise _too_much(MAX_BYTES)
        self.writes[self.prefix + name] = data

    def record(self, change: str) -> Record | None:
        """A proposal that was answered by replay has the id of the one that was applied."""
        return self.get(f"#change/{self.get(f'#alias/{change}', str) or change}", Record)

    def put_images(self, images: Images) -> None:
        for name in filter(None, {list_of(address) for address in images}):
            entries = self.entries(name) | {a: images[a] for a in images if list_of(a) == name}
            self.put(f"#list/{name}", {a: image for a, image in entries.items() if image})
        for address, image in images.items():
            self.put(address, image)
            if address.startswith("tools/"):
                # Writing moves its version. An adapter's schema stays, or it would move twice.
                key = TOOLS + address.removeprefix("tools/")
                known = self._cells(key, False)[0].value_json
                self.writes[key] = b"" if image is None else known or encode_result(image.value)

    def commit(
        self,
        apply: c.Apply | None = None,
        undo: tuple[c.Undo, ...] = (),
        testimony: Testimony | None = None,
    ) -> Ruled:
        if sum(map(len, self.writes.values())) > cells.MAX_VALUE_BYTES:
            raise _too_much(cells.MAX_VALUE_BYTES)
        writes = tuple((key, bool(value)) for key, value in self.writes.items())
        command = c.Commit(next(self._session.txn_ids), Level.L4, (*self._reads.values(),), writes)
        values, told = [*self.writes.values()], self.encode(testimony or Testimony())
        return self._session.drive(ask(alterations.alter, command, values, apply, undo, told))


def _too_much(limit: int) -> InvalidValue:
    return InvalidValue(f"With its witness, that comes to over {limit >> 20} MiB. Split it.")
