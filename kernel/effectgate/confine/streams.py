"""Moving bytes between two sockets."""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

CHUNK_BYTES = 256 * 1024
CONNECT_SECONDS = 10.0
Check = Callable[[], Awaitable[None]]


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def read(self, most: int = CHUNK_BYTES) -> bytes:
        return await self.reader.read(most)

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    def reset(self) -> None:
        """Drops what is unsent. After a plain close, half an answer could pass for a whole one."""
        connection = self.writer.get_extra_info("socket")
        if connection.fileno() >= 0:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.writer.transport.abort()


async def pump(source: Stream, sink: Stream, check: Check | None = None, data: bytes = b"") -> None:
    """Until `source` ends. `data` has been read from it already."""
    while data := data or await source.read():
        if check is not None:
            await check()
        await sink.write(data)
        data = b""
    if sink.writer.can_write_eof():
        sink.writer.write_eof()


async def race(*work: Coroutine[Any, Any, object] | asyncio.Future[Any]) -> None:
    """Until the first ends, whose error is raised. The others are cancelled."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            if task in done:
                task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def both(*work: Coroutine[Any, Any, object]) -> None:
    """Until all end, or one fails."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def accept(
    listener: socket.socket,
    serve: Callable[[Stream], Coroutine[Any, Any, None]],
    limit: int,
    when_full: bytes = b"",
) -> None:
    """Serve up to `limit` connections at once, until cancelled."""
    loop = asyncio.get_running_loop()
    serving: set[asyncio.Task[None]] = set()

    async def attend(client: Stream) -> None:
        try:
            await serve(client)
            client.writer.close()
            await client.writer.wait_closed()  # it keeps its seat while it has bytes to take
        except OSError:
            pass
        finally:
            client.reset()

    listener.setblocking(False)
    listener.listen(limit)
    with listener:
        async with asyncio.TaskGroup() as group:
            while True:
                connection, _ = await loop.sock_accept(listener)
                if len(serving) >= limit:
                    with connection, suppress(OSError):
                        connection.send(when_full)
                    await asyncio.sleep(0)
                    continue
                if connection.family != socket.AF_UNIX:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client = Stream(*await asyncio.open_connection(sock=connection, limit=CHUNK_BYTES))
                serving.add(task := group.create_task(attend(client)))
                task.add_done_callback(serving.discard)
