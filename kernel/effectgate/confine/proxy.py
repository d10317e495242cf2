"""The egress proxy: CONNECT tunnels, and plain HTTP with one request to a connection."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import h11

from effectgate.confine.streams import (
    CHUNK_BYTES,
    CONNECT_SECONDS,
    Check,
    Stream,
    accept,
    both,
    pump,
    race,
)
from effectgate.confine.warden import Barred, Passage, Warden
from effectgate.policy.hosts import Host, address_of, destination

MAX_CONNECTIONS = 256
MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 30.0
_HEAD_STEP_BYTES = 1024  # h11 applies its limit only to a head that is still incomplete
_MAX_ADDRESSES = 8
_PARTING_SECONDS = 1.0
_URL = re.compile(rb"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"upgrade", b"host"}
_HOP_BY_HOP |= {b"proxy-connection", b"proxy-authorization"}

Resolver = Callable[[str], Awaitable[Sequence[str]]]


async def resolve(name: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class _Peer:
    """One end of an HTTP exchange."""

    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream, self.http = stream, h11.Connection(role, MAX_HEAD_BYTES)

    async def receive(self, check: Check | None = None, most: int = CHUNK_BYTES) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if (data := await self.stream.read(most)) and check is not None:
                await check()
            self.http.receive_data(data)
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.write(data)


class Proxy:
    def __init__(
        self, warden: Warden, report: Callable[[str], object], resolver: Resolver = resolve
    ) -> None:
        self._warden, self._report, self._resolve = warden, report, resolver

    async def serve(self, listener: socket.socket) -> None:
        full = _answer(Barred(503, f"{MAX_CONNECTIONS} connections are open already."))
        await both(self._warden.watch(), accept(listener, self._attend, MAX_CONNECTIONS, full))

    async def _attend(self, stream: Stream) -> None:
        agent = _Peer(stream, h11.SERVER)
        try:
            await self._exchange(agent)
            return
        except h11.ProtocolError as error:
            is_agents = agent.http.their_state is h11.ERROR
            reason = Barred(error.error_status_hint if is_agents else 502, f"Bad HTTP: {error}")
        except Barred as barred:
            reason = barred
            if str(reason):
                self._report(str(reason))
        if agent.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            stream.reset()
            return
        # Closing with part of the request unread would reset the answer away.
        async with asyncio.timeout(_PARTING_SECONDS):
            await stream.write(_answer(reason))
            stream.writer.write_eof()
            while await stream.read():
                pass

    async def _exchange(self, agent: _Peer) -> None:
        async with asyncio.timeout(HEAD_SECONDS):
            request = await agent.receive(most=_HEAD_STEP_BYTES)
        if not isinstance(request, h11.Request):
            return
        host, onward = _route(request)
        passage = Passage(host)
        server = await self._connect(passage)
        sending = partial(self._warden.let_by, passage, is_sending=True)
        receiving = partial(self._warden.let_by, passage, is_sending=False)
        if onward is None:
            work = _tunnel(agent, server, sending, receiving)
        else:
            work = _forward(onward, agent, _Peer(server, h11.CLIENT), sending, receiving)
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def cut(reason: Barred) -> None:
            if not ended.done():
                ended.set_exception(reason)

        try:
            with self._warden.watching(passage, cut):
                await race(work, ended)
            server.writer.close()
            with suppress(OSError):
                async with asyncio.timeout(_PARTING_SECONDS):
                    await server.writer.wait_closed()
        finally:
            server.reset()

    async def _connect(self, passage: Passage) -> Stream:
        host = passage.host
        await self._warden.admit(passage)  # first, since a look-up sends the name out
        failure = Barred(502, f"{host} has no address.")
        for address in await self._addresses(host):
            passage.address = address
            try:
                if address != host:
                    await self._warden.admit(passage)
                async with asyncio.timeout(CONNECT_SECONDS):
                    return Stream(*await asyncio.open_connection(*address, limit=CHUNK_BYTES))
            except Barred as barred:
                if barred.status != HTTPStatus.FORBIDDEN:
                    raise
                failure = barred
            except OSError as error:
                failure = Barred(502, f"{host} cannot be reached: {error!r}")
        raise failure

    async def _addresses(self, host: Host) -> list[Host]:
        if address_of(host.name) is not None:
            return [host]
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                found = dict.fromkeys(map(address_of, await self._resolve(host.name)))
        except OSError as error:
            raise Barred(502, f"{host.name} cannot be looked up: {error!r}") from None
        return [Host(str(each), host.port) for each in found if each][:_MAX_ADDRESSES]


def _route(request: h11.Request) -> tuple[Host, h11.Request | None]:
    """Where to connect, and what to send there unless it is a tunnel. Only the target counts."""
    framing = {name for name, _ in request.headers} & {b"content-length", b"transfer-encoding"}
    if len(framing) > 1:
        raise Barred(400, "A request has either Content-Length or Transfer-Encoding.")
    if request.method == b"CONNECT":
        if host := destination(request.target.decode()):
            return host, None
    elif (url := _URL.fullmatch(request.target)) and (host := destination(url[1].decode(), 80)):
        target = url[2] if url[2].startswith(b"/") else b"/" + url[2]
        headers = [(b"Host", url[1]), *_end_to_end(request)]
        return host, h11.Request(method=request.method, target=target, headers=headers)
    raise Barred(400, "This is a proxy. Send CONNECT HOST:PORT, or a whole http:// URL.")


def _end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    kept = [each for each in message.headers.raw_items() if each[0].lower() not in _HOP_BY_HOP]
    return [*kept, (b"Connection", b"close")]


async def _tunnel(agent: _Peer, server: Stream, sending: Check, receiving: Check) -> None:
    if not isinstance(agent.http.next_event(), h11.EndOfMessage):
        raise Barred(400, "A CONNECT request has no body.")
    await agent.send(h11.Response(status_code=200, headers=[], reason=b"Connected"))
    early, _ = agent.http.trailing_data
    await both(pump(agent.stream, server, sending, early), pump(server, agent.stream, receiving))


async def _forward(
    request: h11.Request, agent: _Peer, server: _Peer, sending: Check, receiving: Check
) -> None:
    async def upload() -> None:
        await sending()
        with suppress(ConnectionError):  # a server may answer early, and close
            await server.send(request)
            while server.http.our_state is h11.SEND_BODY:
                await server.send(await agent.receive(sending))
        while await agent.stream.read():  # it ends when the agent gives up
            pass

    async def download() -> None:
        while agent.http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            event = await server.receive(receiving)
            if isinstance(event, h11.Response):
                status, headers = event.status_code, _end_to_end(event)
                event = h11.Response(status_code=status, headers=headers, reason=event.reason)
            await agent.send(event)

    await race(download(), upload())


def _answer(reason: Barred) -> bytes:
    text = f"effectgate confine: {str(reason) or 'The permit has ended.'}\n".encode()
    return (
        f"HTTP/1.1 {reason.status} {HTTPStatus(reason.status).phrase}\r\nConnection: close\r\n"
        f"Content-Type: text/plain; charset=utf-8\r\nContent-Length: {len(text)}\r\n\r\n"
    ).encode() + text
