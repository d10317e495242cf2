"""Every name that a checkpoint has: a trie on the names' digests, three bits to a level.

A checkpoint adds one sorted segment to the root. A node that has eight is merged, and passed down
to its children if that makes it large. So no step is larger than a few checkpoints, and a look-up
meets a few segments on each level, nearly all of which a sieve rules out with no read.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from effectgate.journal.checkpoint.shelf import Shelf
from effectgate.journal.recent import ENTRY, Recent, Sieve

ROOT = 1  # a child's number is its parent's, then three bits
_MAX_SEGMENTS = 8
_PAGE_NAMES = 512
_NODE_NAMES = 131_072
_SIEVED_NAMES = 32 * 1024 * 1024  # three bytes each. Past this, a look-up reads a page a segment.
_NAMES_PER_READ = 8192  # loading this much of a sieve costs about what reading a page does


class Segment(NamedTuple):
    """The blob `first` has its fingerprints. Its pages follow, by the digests' next bits."""

    first: int
    page_bits: int
    names: int


Trie = dict[int, list[Segment]]  # oldest first, and any in a child is older still


def _bits(digest: bytes, count: int) -> int:
    return int.from_bytes(digest[:8]) >> (64 - count)


def _split(entries: bytes, node: int, bits: int) -> list[bytes]:
    """A node's sorted entries, by their next bits."""
    shared, size = node.bit_length() - 1, ENTRY.size
    lowest, starts = (node ^ 1 << shared) << bits, range(0, len(entries), size)
    cuts = (
        bisect_left(starts, part, key=lambda at: _bits(entries[at : at + 8], shared + bits))
        for part in range(lowest, lowest + (1 << bits) + 1)
    )
    return [entries[start * size : end * size] for start, end in pairwise(cuts)]


class Names:
    """It lasts from one checkpoint to the next, for the sake of its sieves."""

    def __init__(self, shelf: Shelf, kit: type[Recent]) -> None:
        self._shelf, self._kit = shelf, kit
        self.trie: Trie = {}
        self._sieves: dict[Segment, Sieve] = {}
        self._reads = Counter[Segment]()
        self._sieved = 0

    def turn_to(self, trie: Trie, recent: Recent) -> None:
        self.trie, self._recent, self._is_shown = trie, recent, False
        self._depth = max(trie, default=ROOT).bit_length() // 3
        if self._sieves or self._reads:
            live = {segment for segments in trie.values() for segment in segments}
            self._sieves = {each: self._sieves[each] for each in self._sieves.keys() & live}
            self._reads = Counter({each: self._reads[each] for each in self._reads.keys() & live})
            self._sieved = sum(segment.names for segment in self._sieves)
        if trie:
            recent.take_sieves(ROOT, [None])  # until the first look-up shows it the rest

    def _show(self, node: int) -> None:
        self._recent.take_sieves(node, [*map(self._sieves.get, self.trie.get(node, ()))])

    def find(self, digest: bytes) -> int | None:
        if not self._is_shown:
            for node in ROOT, *self.trie:
                self._show(node)
            self._is_shown = True
        if not self._recent.may_be_shelved(digest):
            return None
        fingerprint = int.from_bytes(digest[12:], "little")
        for shared in range(0, 3 * self._depth + 1, 3):
            node = 1 << shared | _bits(digest, shared)
            for segment in reversed(self.trie.get(node, ())):
                sieve = self._sieves.get(segment) or self._earned_sieve(node, segment)
                if sieve is None or sieve.may_hold(fingerprint):
                    number = _bits(digest, shared + segment.page_bits) % (1 << segment.page_bits)
                    page = self._shelf.get(segment.first + 1 + number)
                    at = page.find(digest)
                    while at > 0 and at % ENTRY.size:
                        at = page.find(digest, at + 1)
                    if at >= 0:
                        return int(ENTRY.unpack_from(page, at)[1])
        return None

    def _earned_sieve(self, node: int, segment: Segment) -> Sieve | None:
        """Only once reads have cost as much, so that a short-lived process never pays for it."""
        self._reads[segment] += 1
        is_due = self._reads[segment] * _NAMES_PER_READ > segment.names
        if not is_due or self._sieved + segment.names > _SIEVED_NAMES:
            return None
        self._sieves[segment] = self._kit.sieve(self._shelf.join(segment.first, 1))
        self._sieved += segment.names
        self._show(node)
        return self._sieves[segment]

    def extended(self, entries: bytes) -> Trie:
        trie = {node: list(segments) for node, segments in self.trie.items()}
        fullest = max(sorted(trie), key=lambda node: len(trie[node]), default=ROOT)
        if len(trie.get(fullest, ())) >= _MAX_SEGMENTS:
            for node, merged in self._merge(fullest, trie.pop(fullest)):
                self._add(trie, node, merged, is_wanted_soon=False)
        self._add(trie, ROOT, self._kit.sort(entries, 0), is_wanted_soon=True)
        return dict(sorted(trie.items()))

    def _merge(self, node: int, segments: list[Segment]) -> Iterator[tuple[int, bytes]]:
        shared = node.bit_length() - 1 + 3
        parts = (
            self._kit.sort(b"".join(self._part(node, s, digit) for s in segments[::-1]), shared)
            for digit in range(8)
        )
        if sum(segment.names for segment in segments) > _NODE_NAMES:
            yield from enumerate(parts, node << 3)
        else:
            yield node, b"".join(parts)
        for first, page_bits, _ in segments:
            self._shelf.discard(range(first, first + 1 + (1 << page_bits)))

    def _part(self, node: int, segment: Segment, digit: int) -> bytes:
        first, bits, _ = segment
        if bits < 3:
            return _split(self._shelf.join(first + 1, 1 << bits), node, 3)[digit]
        return self._shelf.join(first + 1 + (digit << bits - 3), 1 << bits - 3)

    def _add(self, trie: Trie, node: int, entries: bytes, *, is_wanted_soon: bool) -> None:
        if count := len(entries) // ENTRY.size:
            bits = ((count - 1) // _PAGE_NAMES).bit_length()
            first = self._shelf.put(memoryview(entries).cast("I")[3::5].tobytes())
            for page in _split(entries, node, bits):
                self._shelf.put(page, is_wanted_soon=is_wanted_soon)
            trie.setdefault(node, []).append(Segment(first, bits, count))
