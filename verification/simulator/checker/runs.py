"""Time, runs, attempts and leases."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(slots=True)
class Attempt:
    client: int
    outer: "Attempt | None"
    deadline: int | None
    is_over: bool = False
    is_clean: bool = False


class Runs:
    def __init__(self, reached: set[str]) -> None:
        self.reach = reached.add
        self.now = 0
        self.parents: dict[str, str | None] = {}
        self.cancelled: set[str] = set()
        self.attempts: dict[int, Attempt] = {}
        self._leases: dict[int, int] = {}

    def lineage(self, run: str | None) -> Iterator[str]:
        while run is not None:
            yield run
            run = self.parents.setdefault(run, None)

    def root(self, run: str) -> str:
        return [*self.lineage(run)][-1]

    def is_cancelled(self, run: str) -> bool:
        return bool(self.cancelled) and not self.cancelled.isdisjoint(self.lineage(run))

    def is_live(self, id: int) -> bool:
        return self._is_live(self.attempts.get(id))

    def _is_live(self, attempt: Attempt | None) -> bool:
        if attempt is None or attempt.is_over:
            return False
        if attempt.deadline is not None and attempt.deadline <= self.now:
            self.reach("attempt timed out")
            return False
        return attempt.outer is None or self._is_live(attempt.outer)

    def lapse(self) -> list[int]:
        """End the leases that are due, and return their clients."""
        lapsed = [client for client, until in self._leases.items() if until <= self.now]
        for client in lapsed:
            del self._leases[client]
            for attempt in self.attempts.values():
                attempt.is_over |= attempt.client == client
        return lapsed

    def on_enter(self, run: str, parent: str | None, ok: bool) -> None:
        if ok and run not in self.parents:
            self.parents[run] = parent
            self.root(run)

    def on_begin(
        self, attempt: int, client: int, outer: int | None, lease: int, timeout: int | None,
        run: str | None, ok: bool,
    ) -> None:  # fmt: skip
        if attempt not in self.attempts:
            self.on_renew(client, lease, ok)
            deadline = None if timeout is None else self.now + timeout
            around = None if outer is None else self.attempts[outer]
            self.attempts[attempt] = Attempt(client, around, deadline)

    def on_finish(self, attempt: int, clean: bool, ok: bool = True) -> None:
        if self.is_live(attempt):
            self.attempts[attempt].is_over, self.attempts[attempt].is_clean = True, clean

    def on_renew(self, client: int, lease: int, ok: bool) -> None:
        self._leases[client] = self.now + lease
