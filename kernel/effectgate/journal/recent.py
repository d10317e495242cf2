"""The index of what came after the last checkpoint, and its bytes in the next one."""

import struct
from collections.abc import Sequence
from hashlib import blake2s
from typing import Protocol

from effectgate.core.index import OPEN_ATTEMPT, OPEN_RUN, PLAIN_TREE, RUN, Effect, Index
from effectgate.core.table import Kind, Outcome, Status

# What the rules tell the C loop. They are bound again whenever a run or an attempt is loaded.
MARKS = frozenset({RUN, OPEN_RUN, PLAIN_TREE, OPEN_ATTEMPT})
ENTRY = struct.Struct("<16sI")  # a name's digest, and its value
EFFECT = struct.Struct("<32sQQQQII??BBB3x")  # eg_effect
STATUS_AT = EFFECT.size - 5
_pack_scope = struct.Struct("<QB").pack
_KINDS, _STATUSES, _OUTCOMES = list(Kind), list(Status), list(Outcome)


def name_digest(space: int, scope: int, name: bytes) -> bytes:
    return blake2s(_pack_scope(scope, space) + name, digest_size=16).digest()


def pack_effect(e: Effect) -> bytes:
    return EFFECT.pack(
        e.proposed, e.submitted_at, e.result_at, e.attempt, e.ticket, e.run, e.permits,
        e.business, e.ordered, e.kind, e.status, e.outcome,
    )  # fmt: skip


def unpack_effect(packed: bytes | bytearray, position: int = 0) -> Effect:
    (proposed, submitted_at, result_at, attempt, ticket, run, permits, business, ordered, kind,
     status, outcome) = EFFECT.unpack_from(packed, position * EFFECT.size)  # fmt: skip
    return Effect(
        proposed, run, submitted_at, business, ordered, _KINDS[kind], _STATUSES[status],
        _OUTCOMES[outcome], permits, attempt, ticket, result_at,
    )  # fmt: skip


class Sieve(Protocol):
    """Rules out most names that a segment lacks. A fingerprint is a digest's last four bytes."""

    def may_hold(self, fingerprint: int) -> bool: ...


class Recent(Index, Protocol):
    """It has the slots from `first_slot` on. Runs from `first_run` on are new to the checkpoint."""

    applied: int  # how many commands its batch loop has taken

    def __init__(self, first_slot: int = 0, first_run: int = 0) -> None: ...

    def packed_effects(self) -> bytes: ...

    def packed_names(self) -> bytes:
        """Each as an ENTRY, in no order. Marks are left out."""

    @staticmethod
    def sort(entries: bytes, shared_bits: int) -> bytes:
        """By digest, with the first entry of each. All digests begin with the same bits."""

    @staticmethod
    def sieve(fingerprints: bytes) -> Sieve: ...

    def take_sieves(self, node: int, sieves: Sequence[Sieve | None]) -> None:
        """Those of one node of the checkpoint's trie, for `may_be_shelved`. None rules out none."""

    def may_be_shelved(self, digest: bytes) -> bool: ...
