"""A sidecar, in the place of a session's own engine."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from effectgate.engine import service
from effectgate.engine.requests import Request, Scan
from effectgate.errors import GateError, Misuse, Unreachable
from effectgate.sidecar import wire
from effectgate.sidecar.address import Address
from effectgate.sidecar.links import CLOSED, LoopLink, ThreadLink
from effectgate.sidecar.schema import Envelope
from effectgate.sidecar.streams import Streams, refuse_after_bad_fork


class Remote:
    def __init__(self, address: Address, deadline: float) -> None:
        self._address, self.url, self.deadline = address, address.url, deadline
        self.make_good: Callable[[wire.Job], None] = lambda job: None
        self.namespace = ""
        self._is_closed = False
        self._thread_link = ThreadLink(self, address)
        self._loop_links: dict[asyncio.AbstractEventLoop, LoopLink] = {}
        self._inherited: list[object] = []
        self._paused: list[Streams] = []
        try:
            [self.namespace] = self.execute([service.query(service.namespace_of)])
        except BaseException:
            self.close()
            raise

    def execute(self, requests: Sequence[Request]) -> list[Any]:
        refuse_after_bad_fork()
        return self._thread_link.execute(requests)

    def send(self, requests: Sequence[Request]) -> asyncio.Future[list[Any]]:
        loop = asyncio.get_running_loop()
        link = self._loop_links.get(loop)
        if link is None:
            if self._is_closed:
                raise Misuse(CLOSED)
            refuse_after_bad_fork()
            link = LoopLink(self, self._address, lambda: self._loop_links.pop(loop, None))
            self._loop_links[loop] = link
        return link.send(requests)

    def afterwards(self, chore: Callable[[], object]) -> None:
        """The outbox calls `make_good` again if an answer comes that nobody is waiting for."""
        chore()

    def wait(self) -> None:
        """A caller that is still waiting at `close` gets an error."""

    def scan(self, scan: Scan) -> Any:
        """On a stream of its own, so that leases are renewed meanwhile. It takes what it takes."""
        self.execute([service.query(service.namespace_of)])  # fails within the deadline
        message = Envelope(payload=wire.pack_jobs([[scan]])).SerializeToString()
        try:
            with self._address.channel(grpc) as channel:
                stream = channel.stream_stream(wire.METHOD)
                [answer] = stream(iter([message]), metadata=self._address.metadata)
        except grpc.RpcError as error:
            raise Unreachable(f"The gate at {self.url} broke off: {error.details()}") from None
        [reply] = wire.unpack_replies(Envelope.FromString(answer).payload)
        outcome = wire.unpack_job_reply([scan], reply, self.namespace)
        if isinstance(outcome, GateError):
            raise outcome
        return outcome[0]

    def close(self) -> None:
        self._is_closed = True
        self._thread_link.close()
        while self._loop_links:
            self._loop_links.popitem()[1].close()

    def before_fork(self) -> None:
        """gRPC's threads and sockets must not cross a fork."""
        self._thread_link.pause()
        self._paused = [link.streams for link in list(self._loop_links.values())]
        for streams in self._paused:
            streams.pause()

    def after_fork(self, *, in_child: bool) -> None:
        while self._paused:
            self._paused.pop().resume()
        if in_child and not self._is_closed:
            # Kept, since finalising them would act on the parent's connections.
            self._inherited += self._thread_link, self._loop_links
            self._thread_link, self._loop_links = ThreadLink(self, self._address), {}
        else:
            self._thread_link.resume()
