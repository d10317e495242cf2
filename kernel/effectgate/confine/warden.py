"""Decides, from the gate's answers, which connections may open and go on.

Ordinary clients name no permit. So a connection belongs to every permit that allowed its host when
the agent last sent on it: it is cut when the run of any is cancelled, or once all have ended.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from effectgate.engine.egress import Egress
from effectgate.errors import GateError
from effectgate.policy.hosts import Host

WATCH_SECONDS = 0.1
# A pool reuses a connection for the next call. Closing it between two would race with that.
LINGER_SECONDS = 1.0
MAX_IDLE_SECONDS = 1800.0


class Barred(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Passage:
    """One connection's standing."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.address: Host | None = None  # once the name is resolved
        self.is_free = False
        self.owners: set[tuple[int, int]] = set()
        self.used_at = self.allowed_at = time.monotonic()

    def is_within(self, patterns: tuple[Host, ...]) -> bool:
        needed = [self.host]
        if self.address is not None and self.address.is_private():
            needed.append(self.address)
        return all(any(pattern.covers(each) for pattern in patterns) for each in needed)

    def review(self, egress: Egress, *, is_sending: bool) -> bool:
        """Whether bytes may pass now. Raises if they never may again."""
        self.is_free = self.is_within(egress.free)
        if self.is_free:
            self.owners = set()
            return True
        if any(each.is_cancelled and each.id in self.owners for each in egress.permits):
            raise Barred(403, f"{self.host} was cut: the run is cancelled.")
        tools = {
            tool for tool, hosts in egress.hosts.items() if self.is_within(hosts + egress.free)
        }
        live = {each.id for each in egress.permits if each.tool in tools and not each.is_cancelled}
        if is_sending:
            self.owners = live
        return not self.owners.isdisjoint(live)

    def refusal(self) -> Barred:
        if self.address is not None and self.address.is_private() and self.address != self.host:
            return Barred(
                403,
                f"{self.host} was refused: it is at {self.address}, which is not public. Both"
                " have to be free, or among the hosts of a tool with a live permit.",
            )
        return Barred(
            403,
            f"{self.host} was refused: it is not free, and no live permit allows it. Connect from"
            " a gated tool that has it in its `hosts`, or add it to `free` under [network].",
        )


class Warden:
    def __init__(self, ask: Callable[[], Awaitable[Egress]]) -> None:
        self._ask = ask
        self._open: dict[Passage, Callable[[Barred], object]] = {}

    async def _egress(self) -> Egress:
        try:
            return await self._ask()
        except GateError as error:
            raise Barred(503, f"Nothing passes, since the gate gave no answer: {error}") from None

    async def admit(self, passage: Passage, *, is_sending: bool = True) -> None:
        """Raises unless the gate, asked after this call began, allows it."""
        if not passage.review(await self._egress(), is_sending=is_sending):
            raise passage.refusal()

    async def let_by(self, passage: Passage, *, is_sending: bool) -> None:
        """For bytes that have just been read."""
        passage.used_at = time.monotonic()
        if not passage.is_free:
            await self.admit(passage, is_sending=is_sending)

    @contextmanager
    def watching(self, passage: Passage, cut: Callable[[Barred], object]) -> Iterator[None]:
        self._open[passage] = cut
        try:
            yield
        finally:
            del self._open[passage]

    async def watch(self) -> None:
        """Cuts the connections on which nothing is moving, which `let_by` never sees."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if not (passages := dict(self._open)):
                continue
            try:
                egress = await self._egress()
            except Barred as failure:
                for cut in passages.values():
                    cut(failure)
                continue
            for passage, cut in passages.items():
                try:
                    _inspect(passage, egress)
                except Barred as reason:
                    cut(reason)


def _inspect(passage: Passage, egress: Egress) -> None:
    now = time.monotonic()
    if passage.review(egress, is_sending=False):
        passage.allowed_at = now
    if now - max(passage.allowed_at, passage.used_at) > LINGER_SECONDS:
        raise Barred(403, "")  # the ordinary end of a pooled connection, so nothing to report
    if now - passage.used_at > MAX_IDLE_SECONDS:
        raise Barred(504, f"{passage.host} was cut: it was idle for {MAX_IDLE_SECONDS:g} s.")
