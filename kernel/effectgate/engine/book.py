"""A ledger, read with the policies and the cells' values that it stores."""

from bisect import bisect_left
from functools import lru_cache
from itertools import chain

from effectgate.core import commands as c
from effectgate.journal import records
from effectgate.journal.cache import Cache
from effectgate.journal.ledger import Ledger
from effectgate.journal.store import Store
from effectgate.policy import Policy

_CACHED_BYTES, _BYTES_PER_VALUE = 64 * 1024 * 1024, 48
_NO_POLICY = Policy.parse("")


class Book(Ledger):
    durable_version = 0  # of shared memory
    time = 0  # of the transaction in progress

    def start_over(self, blobs: Store) -> None:
        self._stored_policy = lru_cache(maxsize=8)(self._read_policy)
        self._values = Cache[list[bytes]](_CACHED_BYTES)
        super().start_over(blobs)

    def _advance_anchor(self) -> None:
        super()._advance_anchor()
        self.durable_version = self.state.cells.latest

    def another(self) -> "Book":
        """A second view of the journal, empty until it catches up. It shares nothing mutable."""
        other = Book(self.store.another(), self.namespace, self.kit)
        other._anchor = self._anchor
        return other

    def policy(self, before: int | None = None) -> Policy:
        """The policy in force now, or when record number `before` was written."""
        configured = self.state.configured_at
        count = len(configured) if before is None else bisect_left(configured, before)
        return self._stored_policy(configured[count - 1]) if count else _NO_POLICY

    def _read_policy(self, record: int) -> Policy:
        return Policy.parse(self.record(record).value.decode(), "the stored policy")

    def values(self, record: int) -> list[bytes]:
        """What a commit wrote. Values stay on disk, apart from those used last."""
        if (values := self._values.get(record)) is None:
            if not (packed := self.record(record).value):
                raise self.damaged(record, "has lost values that can still be read")
            values = records.unpack_values(packed)
            self.keep_values(record, values)
        return values

    def readable_commits(self) -> set[int]:
        """The records that a read, a retraction or a commit that is sent again may yet need."""
        cells = self.state.cells
        writers = (version.writer for history in cells.versions.values() for version in history)
        return {txn.record for txn in chain(writers, cells.txns.values()) if txn}

    def cached_values(self, record: int) -> list[bytes] | None:
        return self._values.peek(record)

    def keep_values(self, record: int, values: list[bytes]) -> None:
        self._values.put(record, values, sum(map(len, values)) + _BYTES_PER_VALUE * len(values))

    def write(self, command: c.Command, value: bytes = b"") -> c.Verdict:
        verdicts = self.append(self.time, [records.tagged(command)], [value])
        return records.unpack_verdict(verdicts, 0)
