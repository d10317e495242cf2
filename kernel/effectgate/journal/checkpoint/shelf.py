"""The blobs of checkpoints. Each is written once, under a new number, with a checksum."""

from collections.abc import Iterable
from zlib import crc32

from effectgate.errors import JournalDamaged, JournalError
from effectgate.journal.cache import Cache
from effectgate.journal.store import Store

# These two blobs are replaced in place: where the latest checkpoint is, and the list of archives.
LATEST, ARCHIVES, FIRST_NUMBER = 0, 1, 2
MAX_NUMBER = 2**32 - 2**28  # of a blob or a slot, which leaves room for those in between
REBUILD = "Make it again from the journal with `effectgate checkpoint --rebuild`"
_CACHED_BYTES = 8 * 1024 * 1024
_PENDING_BYTES = 2 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024


class MissingBlob(JournalDamaged):
    """It is damage unless a later checkpoint has taken its place."""


def seal(number: int, data: bytes) -> tuple[int, bytes]:
    return number, data + crc32(data, number).to_bytes(4)


def unseal(store: Store, number: int, blob: bytes) -> bytes:
    if crc32(data := blob[:-4], number).to_bytes(4) != blob[-4:]:
        raise JournalDamaged(
            f"{store.name} is damaged: blob {number} of its checkpoint is garbled. {REBUILD}."
        )
    return data


class Shelf:
    """Drop it when a write fails, since another writer will use the same numbers."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.next = FIRST_NUMBER
        self.checksum = 0  # of all that was ever put
        self.reads = 0
        self._cache = Cache[bytes](_CACHED_BYTES)
        self._pending: list[tuple[int, bytes]] = []
        self._pending_bytes = 0
        self._discarded: list[int] = []

    def get(self, number: int) -> bytes:
        if (data := self._cache.get(number)) is None:
            data = self.join(number, 1)
            self._cache.put(number, data, len(data))
        return data

    def join(self, first: int, count: int) -> bytes:
        """Consecutive blobs, past the cache."""
        self._send()
        self.reads += 1
        found = self.store.blobs(first, count)
        if len(found) != count:
            raise MissingBlob(
                f"{self.store.name} is damaged: its checkpoint lacks blob {first}, or one of the"
                f" next. {REBUILD}."
            )
        return b"".join([unseal(self.store, *each) for each in found])

    def put(self, data: bytes, *, is_wanted_soon: bool = False) -> int:
        number, self.next = self.next, self.next + 1
        self._pending.append(blob := seal(number, data))
        self.checksum = crc32(blob[1][-4:], self.checksum)
        if is_wanted_soon:
            self._cache.put(number, data, len(data))
        self._pending_bytes += len(data)
        if self._pending_bytes > _PENDING_BYTES:
            self._send()
        return number

    def put_large(self, data: bytes) -> tuple[int, int]:
        """Returns the arguments for `join`."""
        first = self.next
        for start in range(0, len(data), _CHUNK_BYTES):
            self.put(data[start : start + _CHUNK_BYTES])
        return first, self.next - first

    def discard(self, numbers: Iterable[int]) -> None:
        self._discarded += numbers

    def finish(self, latest: bytes, effects: int) -> None:
        if max(self.next, effects) > MAX_NUMBER:
            raise JournalError(
                f"This namespace of {self.store.name} is full, after {effects:,} effects. Send new"
                " work to another namespace."
            )
        self._pending.append(seal(LATEST, latest))
        self._send()
        self.store.delete_blobs(self._discarded)
        self._discarded = []

    def _send(self) -> None:
        if self._pending:
            self.store.put_blobs(self._pending)
            self._pending, self._pending_bytes = [], 0
