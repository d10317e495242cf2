"""A gate's sidecars, in the place of a session's own engine."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from effectgate.engine import service
from effectgate.engine.requests import Request, Scan
from effectgate.errors import GateError, JournalDamaged, Misuse, Unavailable, Unreachable
from effectgate.sidecar import wire
from effectgate.sidecar.address import Address
from effectgate.sidecar.failover import Route
from effectgate.sidecar.links import CLOSED, LoopLink, ThreadLink
from effectgate.sidecar.schema import Envelope
from effectgate.sidecar.streams import Streams, refuse_after_bad_fork

_PROBE_SECONDS = 0.5


class Remote:
    def __init__(self, address: Address, deadline: float) -> None:
        self._address, self.url, self.deadline = address, address.url, deadline
        self.make_good: Callable[[wire.Job], None] = lambda job: None
        self.namespace = ""
        self._is_closed = False
        self._route = Route(address.urls)
        self._thread_link = self._new_thread_link()
        self._loop_links: dict[asyncio.AbstractEventLoop, LoopLink] = {}
        self._inherited: list[object] = []
        self._paused: list[Streams] = []
        try:
            [self.namespace] = self.execute([service.query(service.namespace_of)])
        except BaseException:
            self.close()
            raise

    def _new_thread_link(self) -> ThreadLink:
        return ThreadLink(self, self._address, self._route.outbox(self))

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
            outbox = self._route.outbox(self)
            link = LoopLink(self, self._address, outbox, lambda: self._loop_links.pop(loop, None))
            self._loop_links[loop] = link
        return link.send(requests)

    def afterwards(self, chore: Callable[[], object]) -> None:
        """The outbox calls `make_good` again if an answer comes that nobody is waiting for."""
        chore()

    def wait(self) -> None:
        """A caller that is still waiting at `close` gets an error."""

    def scan(self, scan: Scan) -> Any:
        """On a stream of its own, so that leases are renewed meanwhile. It takes what it takes."""
        at = self._living_sidecar()
        for _ in self._address.urls[1:]:
            try:
                return self._scan_at(at, scan)
            except JournalDamaged:
                raise
            except Unavailable:
                at = self._living_sidecar()
        return self._scan_at(at, scan)

    def _living_sidecar(self) -> int:
        """Which address answers now. Fails within the deadline."""
        self.execute([service.query(service.namespace_of)])
        return self._thread_link.at

    def _scan_at(self, at: int, scan: Scan) -> Any:
        message = Envelope(payload=wire.pack_jobs([[scan]])).SerializeToString()
        # A scan is silent while it works, so the other stream tells whether its sidecar lives.
        interval = _PROBE_SECONDS if len(self._address.urls) > 1 else None
        with self._address.channel(grpc, at) as channel:
            stream = channel.stream_unary(wire.METHOD)
            call = stream.future(iter([message]), metadata=self._address.metadata)
            while True:
                try:
                    answer = call.result(interval)
                    break
                except grpc.FutureTimeoutError:
                    if self._living_sidecar() == at:
                        continue
                    cause = "it has stopped answering"
                except grpc.RpcError as error:
                    cause = str(error.details())
                raise Unreachable(f"The gate at {self._address.urls[at]} broke off: {cause}")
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
            self._thread_link, self._loop_links = self._new_thread_link(), {}
        else:
            self._thread_link.resume()
