"""A state that rests on a checkpoint, and the making of the next one."""

from hashlib import sha256
from typing import NamedTuple

import msgspec

from effectgate.core.commands import Tick
from effectgate.core.state import State
from effectgate.errors import JournalDamaged
from effectgate.journal import records
from effectgate.journal.checkpoint import resident
from effectgate.journal.checkpoint.index import LayeredIndex
from effectgate.journal.checkpoint.names import Names, Trie
from effectgate.journal.checkpoint.objects import Counts, Objects
from effectgate.journal.checkpoint.shelf import FIRST_NUMBER, LATEST, REBUILD, Shelf, unseal
from effectgate.journal.recent import Recent
from effectgate.journal.store import Store


class Manifest(NamedTuple):
    """The state before record number `record`, which is its marker and holds its digest."""

    record: int = 0
    head: bytes = b""
    next_blob: int = FIRST_NUMBER
    checksum: int = 0
    counts: Counts = Counts()
    busy_pages: tuple[int, ...] = ()
    trie: Trie = {}  # noqa: RUF012
    open: tuple[int, int] = 0, 0
    families: tuple[int, int] = 0, 0
    family_bytes: int = 0

    def marker(self) -> Tick:
        return Tick(sha256(records.pack(self)).digest())

    def marker_row(self) -> bytes:
        return records.pack([records.tagged(self.marker())])


MARKER_START = Manifest().marker_row()[:-32]
_unpack_manifest = msgspec.msgpack.Decoder(Manifest).decode


def manifest_in(store: Store, blob: bytes) -> Manifest:
    try:
        return _unpack_manifest(unseal(store, LATEST, blob))
    except msgspec.DecodeError as error:
        raise JournalDamaged(f"{store.name} has a malformed checkpoint. {REBUILD}.") from error


def latest(store: Store) -> Manifest:
    return next((manifest_in(store, blob) for _, blob in store.blobs(LATEST, 1)), Manifest())


class Base:
    """It starts as the empty checkpoint. Drop it when a write fails."""

    state: State

    def __init__(self, store: Store, kit: type[Recent]) -> None:
        self.shelf, self._kit = Shelf(store), kit
        self._names = Names(self.shelf, kit)
        self.resume(Manifest())

    def resume(self, manifest: Manifest, *, is_in_step: bool = False) -> None:
        """Forget all that can be loaded again. In step, the state is the manifest's already."""
        shelf, counts = self.shelf, manifest.counts
        recent = self._kit(counts.effects, counts.runs)
        index = LayeredIndex(recent, self._names, shelf, counts.runs, manifest.busy_pages)
        state = State(index if manifest.record else recent)
        state.record = manifest.record
        objects = Objects(state, index, shelf, counts)
        self._resident_bytes = 0
        if manifest.record:
            resident.restore_open(state, packed := shelf.join(*manifest.open))
            self._resident_bytes = len(packed) + manifest.family_bytes
            if is_in_step:
                resident.pass_families_on(self.state, state)
            else:
                first, count = manifest.families
                parts = (shelf.join(number, 1) for number in range(first, first + count))
                resident.restore_families(state, parts)
        shelf.next, shelf.checksum, shelf.reads = manifest.next_blob, manifest.checksum, 0
        self._names.turn_to(manifest.trie, recent)
        self.manifest, self.state, self.recent = manifest, state, recent
        self._index, self.objects = index, objects

    @property
    def loads(self) -> int:
        return len(self.objects.looked_up) + self.shelf.reads

    @property
    def rewritten_bytes(self) -> int:
        """About what a checkpoint would write even if little had happened."""
        return self._resident_bytes + self.objects.large_bytes

    def advance(self, head: bytes) -> Manifest:
        """Write the state as it is now, and rest on that."""
        shelf, state, last = self.shelf, self.state, self.manifest
        open_work = shelf.put_large(resident.pack_open(state))
        sizes = {shelf.put(part): len(part) for part in resident.pack_families(state)}
        counts, busy_pages = self.objects.shelve(), tuple(self._index.shelve())
        trie = self._names.extended(self.recent.packed_names())
        for first, count in last.open, last.families:
            shelf.discard(range(first, first + count))
        manifest = Manifest(
            state.record, head, shelf.next, shelf.checksum, counts, busy_pages, trie, open_work,
            (min(sizes), len(sizes)), sum(sizes.values()),
        )  # fmt: skip
        shelf.finish(records.pack(manifest), counts.effects)
        self.resume(manifest, is_in_step=True)
        return manifest
