"""The outbox of a client that has several sidecars: when to leave one, and what the next is told.

handover.py is the other end. No job goes out on a stream before its greeting has been answered, so
at most one earlier stream of an outbox can still apply anything, and the greeting fences that one.
"""

import logging
import secrets
import time
from typing import Any

import grpc

from effectgate.engine.requests import Query, Scan
from effectgate.errors import GateError, JournalError, Unreachable
from effectgate.sidecar import wire
from effectgate.sidecar.handover import HEADER, Hello, Position
from effectgate.sidecar.outbox import FINAL, Outbox, Owner, cause_of

MAX_SILENCE_SECONDS = 2.0
log = logging.getLogger("effectgate")


class Route:
    """What the outboxes of one Gate share. A lost update only leaves a slightly older value."""

    def __init__(self, urls: list[str]) -> None:
        self.urls = urls
        self.last_good = 0
        self.seen = Position()

    def outbox(self, owner: Owner) -> Outbox:
        return FailoverOutbox(owner, self) if len(self.urls) > 1 else Outbox(owner)


def _writes(job: wire.Job) -> bool:
    return any(each.writes if type(each) is Query else type(each) is not Scan for each in job)


class FailoverOutbox(Outbox):
    def __init__(self, owner: Owner, route: Route) -> None:
        super().__init__(owner)
        self._route, self.at = route, route.last_good
        self._name = 0
        self._is_greeted = False
        self._unfenced: int | None = None
        # Sent on that stream, and given up by their callers.
        self._orphans: list[wire.Job] = []
        self._heard = 0.0
        self._breaks = self._silences = 0  # since a batch was last answered
        self._troubles: dict[int, tuple[str, type[GateError] | None]] = {}

    @property
    def has_work(self) -> bool:
        return bool(self.jobs) or self._unfenced is not None

    @property
    def can_send(self) -> bool:
        return self._is_greeted and super().can_send

    def greeting(self) -> tuple[tuple[str, bytes], ...]:
        self._name, self._is_greeted, self._heard = secrets.randbits(63), False, time.monotonic()
        return ((HEADER, wire.pack(Hello(self._name, self._unfenced, self._route.seen))),)

    def cut(self) -> bytes | None:
        was_idle, message = not self._batches, super().cut()
        if was_idle and message is not None:
            self._heard = time.monotonic()
        return message

    def patience(self) -> float:
        # Each address gets its turn within one deadline. If all are silent the work may be slow,
        # and leaving as early again would never let it finish.
        count = len(self._route.urls)
        first = min(MAX_SILENCE_SECONDS, self._owner.deadline / (count + 1))
        allowed = min(first * (1 << min(self._silences // count, 16)), self._owner.deadline)
        if self._is_greeted and not self._batches:
            return first
        return self._heard + allowed - time.monotonic()

    def _take(self, replies: list[Any]) -> None:
        self._route.seen = max(self._route.seen, Position(*replies.pop()))
        self._heard = time.monotonic()
        if self._is_greeted:
            for reply in replies:
                if type(reply) is wire.Failure and reply.error == JournalError.__name__:
                    raise wire.error_of(reply)
            super()._take(replies)
            self._breaks = self._silences = 0
            self._route.last_good = self.at
            self._troubles.clear()
        else:
            self._is_greeted, self._unfenced = True, None
            self._troubles.pop(self.at, None)
            while self._orphans:
                self._owner.make_good(self._orphans.pop())

    def broke(self, error: BaseException | None) -> float:
        if any(map(_writes, self.jobs[: self._sent])):
            self._unfenced = self._name
        self._silences += self.patience() <= 0
        self._note(error)
        self._is_greeted = False
        self._rewind()
        if self._unfenced is not None:
            pairs = zip(self.jobs[: self._resent], self.waiters, strict=False)
            self._orphans += [job for job, waiter in pairs if waiter.done()]
        self._forget_abandoned()
        count = len(self._route.urls)
        self.at, self._breaks = (self.at + 1) % count, self._breaks + 1
        return 0.0 if self._breaks % count else self._back_off()

    def _note(self, error: BaseException | None) -> None:
        urls = self._route.urls
        code = error.code() if isinstance(error, grpc.RpcError) else None
        final = None if code is None else FINAL.get(code)
        cause = "it has not answered" if self.patience() <= 0 else cause_of(error)
        if self.at not in self._troubles and code is not grpc.StatusCode.CANCELLED:
            log.warning("Leaving the sidecar at %s for the next: %s", urls[self.at], cause)
        self._troubles[self.at] = cause, final
        self._cause = "; ".join(f"{urls[at]}: {why}" for at, (why, _) in self._troubles.items())
        # One that turns the token away may be another gate's. Only all together speak for this one.
        if len(self._troubles) == len(urls) and all(kind for _, kind in self._troubles.values()):
            self.fail_all(final or Unreachable, self._cause)
            self._unfenced = None
