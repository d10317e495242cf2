"""The server's end of the Batch stream: all the jobs of one message share a commit."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc
import msgspec
from google.protobuf.message import DecodeError

from effectgate.engine.requests import Request, Scan, Submission
from effectgate.errors import GateError
from effectgate.sidecar import handover, scratch, wire
from effectgate.sidecar.access import Inspector
from effectgate.sidecar.door import Door, status_of
from effectgate.sidecar.observer import Observer
from effectgate.sidecar.schema import Envelope

_DRAIN_SECONDS = 5.0


class BatchStream:
    """A stream reads a message only once it has answered the last, so nothing queues here."""

    def __init__(self, door: Door, observer: Observer) -> None:
        self._door, self._observer = door, observer
        self._scratches = scratch.Scratches(door)
        self._in_hand: set[int] = set()
        self._is_draining = False

    def __call__(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        caller = self._door.caller(context)
        metadata, me = context.invocation_metadata(), threading.get_ident()
        scratch_name = dict(metadata).get(scratch.HEADER)
        if scratch_name == scratch.NEW:
            yield from self._scratches.drive(messages, context)
            return
        if scratch_name is None:
            inspector = self._door.inspector(caller)
        else:
            inspector = self._scratches.inspector(caller, scratch_name, context)
        caller = inspector.caller
        if context.add_callback(self._observer.stream_closed):
            self._observer.stream_opened()
        named = None
        if (hello := dict(metadata).get(handover.HEADER)) is not None:
            try:
                named = handover.NamedStream(inspector, hello)
            except GateError as error:
                context.abort(status_of(error), str(error))
            yield Envelope(payload=wire.pack([named.position])).SerializeToString()
        for message in messages:
            self._in_hand.add(me)
            try:
                if self._is_draining:
                    context.abort(grpc.StatusCode.UNAVAILABLE, "The sidecar is shutting down.")
                start = time.perf_counter()
                self._door.caller(context)
                try:
                    jobs = wire.unpack_jobs(Envelope.FromString(message).payload)
                except (DecodeError, msgspec.DecodeError, ValueError, RecursionError) as error:
                    self._observer.served("Batch", caller, 0, 0.0, "INVALID_ARGUMENT", {})
                    context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"Not a batch: {error}")
                with self._observer.span("Batch", caller, metadata):
                    if named is None:
                        replies, kinds = answer(inspector, jobs)
                    else:
                        replies, kinds = answer(inspector, jobs, named.execute)
                        replies.append(named.position)
                seconds = time.perf_counter() - start
                self._observer.served("Batch", caller, len(jobs), seconds, "OK", kinds)
                yield Envelope(payload=wire.pack(replies)).SerializeToString()
            finally:
                self._in_hand.discard(me)

    def drain(self) -> None:
        """Take no more batches, and wait for those in hand to be answered."""
        self._is_draining = True
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.01)


def answer(
    inspector: Inspector,
    jobs: list[list[Any]],
    execute: Callable[[Sequence[Request]], list[Any]] | None = None,
) -> tuple[list[Any], Counter[str]]:
    """Each job's reply, and a count of verdicts and errors. A refused job does nothing."""
    replies: list[Any] = [None] * len(jobs)
    requests: list[Any] = []
    kinds: Counter[str] = Counter()
    for at, job in enumerate(jobs):
        try:
            if len(job) == 1 and type(job[0]) is Submission:
                requests.append(inspector.submission(job[0]))
                continue
            job[:] = [inspector.check(wire.unpacked(request)) for request in job]
            if scans := [request for request in job if type(request) is Scan]:
                replies[at] = wire.pack_job_reply(scans[:1], [inspector.engine.scan(scans[0])])
            else:
                requests += job
        except GateError as error:
            replies[at] = wire.failure(error)
            kinds[type(error).__name__] += 1
    try:
        answers = (execute or inspector.engine.execute)(requests) if requests else []
    except GateError as error:
        kinds[type(error).__name__] += replies.count(None)
        return [reply or wire.failure(error) for reply in replies], kinds
    start = permits = 0
    for at, job in enumerate(jobs):
        if replies[at] is not None:
            continue
        end = start + len(job)
        if end - start == 1 and type(job[0]) is Submission:
            permit = answers[start].permit
            if permit is not None and not permit.edited:
                replies[at], start = wire.permit_number(permit), end
                permits += 1
                continue
        replies[at] = wire.pack_job_reply(job, answers[start:end])
        pairs = zip(job, answers[start:end], strict=True)
        kinds.update(verdict.kind for request, verdict in pairs if type(request) is Submission)
        start = end
    if permits:
        kinds["released"] += permits
    return replies, kinds
