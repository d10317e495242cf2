"""A ledger, read with the policies that it stores."""

from bisect import bisect_left
from functools import lru_cache

from effectgate.core import commands as c
from effectgate.journal import records
from effectgate.journal.ledger import Ledger
from effectgate.journal.sqlite import SqliteStore
from effectgate.policy import Policy

_NO_POLICY = Policy.parse("")


class Book(Ledger):
    def __init__(self, store: SqliteStore, namespace: str) -> None:
        self._stored_policy = lru_cache(maxsize=8)(self._read_policy)
        self.time = 0  # of the transaction in progress
        super().__init__(store, namespace)

    def reset(self) -> None:
        self._stored_policy.cache_clear()
        super().reset()

    def another(self) -> "Book":
        """A second view of the journal, empty until it catches up. It shares nothing mutable."""
        other = Book(self.store.another(), self.namespace)
        other._anchor = self._anchor
        return other

    def policy(self, before: int | None = None) -> Policy:
        """The policy in force now, or when record number `before` was written."""
        configured = self.state.configured_at
        count = len(configured) if before is None else bisect_left(configured, before)
        return self._stored_policy(configured[count - 1]) if count else _NO_POLICY

    def _read_policy(self, record: int) -> Policy:
        return Policy.parse(self.record(record).value.decode(), "the stored policy")

    def write(self, command: c.Command, value: bytes = b"") -> c.Verdict:
        verdicts = self.append(self.time, [records.tagged(command)], [value])
        return records.unpack_verdict(verdicts, 0)
