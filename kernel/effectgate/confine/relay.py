"""Carries the sandbox's gate socket to a sidecar. TLS ends here, so its keys stay outside."""

import asyncio
import os
import socket
import ssl
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from effectgate.confine.streams import CONNECT_SECONDS, Stream, accept, pump, race
from effectgate.views import Tls

MAX_CONNECTIONS = 128


class Relay:
    def __init__(self, target: str, needs_tls: bool, tls: Tls | None) -> None:
        """`target` is gRPC's name for the sidecar."""
        self.path, self._url = None, urlsplit(f"//{target}")
        if target.startswith("unix:/"):
            self.path = Path(os.fsdecode(unquote_to_bytes(target.removeprefix("unix:"))))
        self._tls = None
        if needs_tls or tls is not None:
            tls = tls or Tls()
            self._tls = ssl.create_default_context(cafile=tls.ca)
            self._tls.set_alpn_protocols(["h2"])
            if tls.cert is not None:
                self._tls.load_cert_chain(tls.cert, tls.key)

    async def serve(self, listener: socket.socket) -> None:
        await accept(listener, self._carry, MAX_CONNECTIONS)

    async def _carry(self, agent: Stream) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            sidecar = Stream(*await self._connect())
        with closing(sidecar.writer):
            await race(pump(agent, sidecar), pump(sidecar, agent))

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self.path is None:
            return await asyncio.open_connection(self._url.hostname, self._url.port, ssl=self._tls)
        name = None if self._tls is None else "localhost"
        return await asyncio.open_unix_connection(self.path, ssl=self._tls, server_hostname=name)
