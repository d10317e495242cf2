"""The client's batching and resending, apart from any transport."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import grpc

from effectgate.engine.requests import Submission
from effectgate.errors import Forbidden, GateError, InvalidValue, Misuse, Unreachable
from effectgate.sidecar import wire
from effectgate.sidecar.schema import Envelope

# With two in flight, the client prepares one batch while the sidecar commits the other.
_IN_FLIGHT = 2
_WORTH_SPLITTING = 24
_BACKOFF_SECONDS = 0.02, 0.5
FINAL: dict[grpc.StatusCode, type[GateError]] = {
    grpc.StatusCode.UNAUTHENTICATED: Forbidden,
    grpc.StatusCode.PERMISSION_DENIED: Forbidden,
    grpc.StatusCode.INVALID_ARGUMENT: InvalidValue,
    grpc.StatusCode.UNIMPLEMENTED: Misuse,
}
_HINTS = {
    "handshake": ". Check the authority that you trust (--tls-ca, or Tls(ca=...)).",
    "Socket closed": ". It has stopped, or it has TLS and needs grpcs:// or a client certificate.",
}


class Waiter(Protocol):
    """A future, of asyncio or of threads."""

    def done(self) -> bool: ...
    def set_result(self, result: list[Any], /) -> None: ...
    def set_exception(self, exception: BaseException, /) -> None: ...


class Owner(Protocol):
    namespace: str
    url: str
    deadline: float
    # Told of requests that may have been given permits which nobody will use.
    make_good: Callable[[wire.Job], None]


def cause_of(error: BaseException | None) -> str:
    if not isinstance(error, grpc.RpcError):
        return "it has not answered" if error is None else repr(error)
    cause = f"{error.code().name}: {error.details()}"
    return cause + next((hint for sign, hint in _HINTS.items() if sign in cause), "")


class Outbox:
    """Not thread-safe. The lists run in step, oldest first, and begin with the jobs in flight."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self.at = 0  # which of the client's addresses its stream goes to
        self.jobs: list[wire.Job] = []
        self.waiters: list[Waiter] = []
        self.times: list[float] = []
        self._batches: deque[int] = deque()
        self._sent = 0
        self._resent = 0  # how many at the front were sent on a stream that broke
        self._backoff = 0.0
        self._cause = "it has not answered"

    def add(self, job: wire.Job, waiter: Waiter) -> None:
        self.jobs.append(job)
        self.waiters.append(waiter)
        self.times.append(time.monotonic())

    @property
    def has_work(self) -> bool:
        return bool(self.jobs)

    def greeting(self) -> tuple[tuple[str, bytes], ...]:
        """A stream begins. Returns its own headers."""
        return ()

    def patience(self) -> float | None:
        """Seconds until this is to be asked again. At zero or less, the stream is to be ended."""
        return None

    @property
    def can_send(self) -> bool:
        return len(self.jobs) > self._sent and len(self._batches) < _IN_FLIGHT

    def cut(self) -> bytes | None:
        """The next message, if there is one to send."""
        while self.can_send:
            count = min(len(self.jobs) - self._sent, wire.MAX_JOBS)
            if not self._batches and count >= _WORTH_SPLITTING:
                count = (count + 1) // 2
            while True:
                payload = wire.pack_jobs(self.jobs[self._sent : self._sent + count])
                if len(payload) <= wire.MAX_PAYLOAD_BYTES:
                    self._batches.append(count)
                    self._sent += count
                    message: bytes = Envelope(payload=payload).SerializeToString()
                    return message
                if count == 1:
                    break
                count //= 2
            limit = wire.MAX_PAYLOAD_BYTES >> 20
            self._drop(self._sent, InvalidValue(f"A batch is at most {limit} MiB. Split it."))
        return None

    def answer(self, message: bytes) -> None:
        self._take(wire.unpack_replies(Envelope.FromString(message).payload))

    def _take(self, replies: list[Any]) -> None:
        count, owner = self._batches.popleft(), self._owner
        namespace, released = owner.namespace, wire.released
        if len(replies) != count:
            raise ValueError("the sidecar's answer does not fit the batch")
        for at, (job, waiter, reply) in enumerate(
            zip(self.jobs, self.waiters, replies, strict=False)
        ):
            if waiter.done():
                owner.make_good(job)
            elif type(reply) is int:
                waiter.set_result([released(job[0], reply, namespace)])
            elif isinstance(outcome := wire.unpack_job_reply(job, reply, namespace), GateError):
                waiter.set_exception(outcome)
            else:
                if at < self._resent:
                    self._return_fenced_permits(job, outcome)
                waiter.set_result(outcome)
        del self.jobs[:count], self.waiters[:count], self.times[:count]
        self._sent -= count
        self._resent = max(self._resent - count, 0)
        self._backoff, self._cause = 0.0, "it has not answered"

    def _return_fenced_permits(self, job: wire.Job, replies: list[Any]) -> None:
        """The first sending may have won a permit that a fence now keeps from its caller."""
        pairs = zip(job, replies, strict=True)
        self._owner.make_good(
            [r for r, v in pairs if type(r) is Submission and v.kind == "refused"]
        )

    def broke(self, error: BaseException | None) -> float:
        """The stream has ended. Returns how long to wait before the next."""
        self._rewind()
        if error is not None:
            self._cause = cause_of(error)
        if isinstance(error, grpc.RpcError) and (kind := FINAL.get(error.code())):
            self.fail_all(kind, f"{self._owner.url}: {error.details()}")
        self._forget_abandoned()
        return self._back_off()

    def _rewind(self) -> None:
        self._resent = max(self._resent, self._sent)
        self._sent = 0
        self._batches.clear()

    def _back_off(self) -> float:
        least, most = _BACKOFF_SECONDS
        wait, self._backoff = self._backoff, min(max(self._backoff * 2, least), most)
        return wait

    def _forget_abandoned(self) -> None:
        kept = [at for at, waiter in enumerate(self.waiters) if not waiter.done()]
        self._resent = sum(at < self._resent for at in kept)
        columns: tuple[list[Any], ...] = self.jobs, self.waiters, self.times
        for column in columns:
            column[:] = [column[at] for at in kept]

    def expire(self) -> float | None:
        """Fail the jobs that are overdue. Returns when the next one will be."""
        for waiter, added in zip(self.waiters, self.times, strict=True):
            if waiter.done():
                continue
            if time.monotonic() < added + self._owner.deadline:
                return added + self._owner.deadline
            waiter.set_exception(
                Unreachable(
                    f"The gate at {self._owner.url} could not be reached within"
                    f" {self._owner.deadline:g} seconds: {self._cause}"
                )
            )
        return None

    def fail_all(self, kind: type[GateError], message: str) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_exception(kind(message))

    def _drop(self, at: int, error: GateError) -> None:
        del self.jobs[at], self.times[at]
        if not (waiter := self.waiters.pop(at)).done():
            waiter.set_exception(error)
