"""A bare grpcio stream that answers each message with itself. As a program, it is the server.

Given a folder after its address, the server also makes one bare commit for each message.
"""

import asyncio
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import grpc

from benchmarks.harness import APPEND, bare_log, timed

METHOD, MESSAGE = "/echo/Echo", bytes(120)


def round_trips(address: str, count: int) -> float:
    outgoing: SimpleQueue[bytes | None] = SimpleQueue()

    def work() -> None:
        for _ in range(count):
            outgoing.put(MESSAGE)
            next(call)

    with grpc.insecure_channel(address) as channel:
        stream: Any = channel.stream_stream(METHOD)
        call = stream(iter(outgoing.get, None))
        seconds = timed(work)
        outgoing.put(None)
    return seconds


def round_trips_async(address: str, count: int) -> float:
    async def work() -> None:
        async with grpc.aio.insecure_channel(address) as channel:
            call: grpc.aio.StreamStreamCall[bytes, bytes] = channel.stream_stream(METHOD)()
            for _ in range(count):
                await call.write(MESSAGE)
                await call.read()

    return timed(lambda: asyncio.run(work()))


def _answer(messages: Iterator[bytes], _: object) -> Iterator[bytes]:
    if not sys.argv[2:]:
        yield from messages
        return
    with closing(bare_log(Path(sys.argv[2], "echo.db"))) as log:
        for message in messages:
            log.execute(APPEND, (message,))
            yield message


if __name__ == "__main__":
    echo: Any = {"Echo": grpc.stream_stream_rpc_method_handler(_answer)}
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("echo", echo)]
    )
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()
