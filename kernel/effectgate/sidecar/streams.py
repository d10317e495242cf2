"""A Batch stream for an event loop: grpc.aio's where that is sound, else a relayed one.

grpc.aio has one poller thread for the whole process, which ends with its last channel and call.
Loops that share it are handed each other's events, which fails once one of them has closed. So one
loop at a time has it, and the next only after the thread has ended.
"""

import asyncio
import gc
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from queue import SimpleQueue
from typing import Any

import grpc

from effectgate.errors import Misuse
from effectgate.sidecar import wire
from effectgate.sidecar.address import Address

# For a cancelled call's last events to reach the loop. If they are late, the next loop relays.
_LINGER_SECONDS = 0.005
_EXIT_SECONDS = 0.25


class _Poller:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._crosses_fork = False
        self.was_inherited = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._in_child)

    @staticmethod
    def _threads() -> list[threading.Thread]:
        # grpcio has no way to ask.
        return [each for each in threading.enumerate() if each.name.endswith("(_poll_wrapper)")]

    def _forget_closed_loop(self) -> None:
        if self._loop is not None and self._loop.is_closed():
            self._loop = None
            for thread in self._threads():
                gc.collect()  # a cancelled call is part of a cycle
                thread.join(_EXIT_SECONDS)

    def claim(self, loop: asyncio.AbstractEventLoop) -> bool:
        with self._lock:
            self._forget_closed_loop()
            if self._loop is None and not self._threads():
                self._loop = loop
            return self._loop is loop

    def _before_fork(self) -> None:
        with self._lock:
            self._forget_closed_loop()
        self._crosses_fork = bool(self._threads())

    def _in_child(self) -> None:
        self._lock, self._loop = threading.Lock(), None
        self.was_inherited |= self._crosses_fork


_poller = _Poller()


def refuse_after_bad_fork() -> None:
    """gRPC skips its own fork handlers while the poller runs, and then aborts a child at random."""
    if _poller.was_inherited:
        raise Misuse(
            "This process was forked while an event loop was using gRPC, so it cannot reach a"
            ' sidecar. Start it with multiprocessing\'s "spawn" or "forkserver" instead.'
        )


class Streams:
    """Opens one loop's streams, one after another."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._has_poller = _poller.claim(asyncio.get_running_loop())
        self._relay: _Relay | None = None
        self._unpaused = threading.Lock()

    @asynccontextmanager
    async def open(self, at: int, greeting: tuple[Any, ...]) -> AsyncIterator[Any]:
        """Something with the `read` and `write` of grpc.aio's call."""
        metadata = *self._address.metadata, *greeting
        if self._has_poller:
            try:
                async with self._address.channel(grpc.aio, at) as channel:
                    yield channel.stream_stream(wire.METHOD)(metadata=metadata)
            except asyncio.CancelledError:
                await asyncio.sleep(_LINGER_SECONDS)
                raise
            return
        with self._unpaused:
            relay = self._relay = _Relay(self._address.channel(grpc, at), metadata)
        try:
            yield relay
        finally:
            relay.end()

    def pause(self) -> None:
        """From any thread: end a relayed stream, and open none until `resume`."""
        self._unpaused.acquire()
        if self._relay is not None:
            self._relay.end()

    def resume(self) -> None:
        self._unpaused.release()


class _Relay:
    """A blocking stream, with a thread that hands each answer to the loop."""

    def __init__(self, channel: Any, metadata: tuple[Any, ...]) -> None:
        self._loop = asyncio.get_running_loop()
        self._out: SimpleQueue[bytes | None] = SimpleQueue()
        self._in: asyncio.Queue[object] = asyncio.Queue()
        self._channel = channel
        stream = self._channel.stream_stream(wire.METHOD)
        self._call = stream(iter(self._out.get, None), metadata=metadata)
        self._reader = threading.Thread(target=self._receive, name="effectgate-relay", daemon=True)
        self._reader.start()

    def _receive(self) -> None:
        ending: object = grpc.aio.EOF
        with self._channel, suppress(RuntimeError):  # its loop has closed
            try:
                for message in self._call:
                    self._loop.call_soon_threadsafe(self._in.put_nowait, message)
            except grpc.RpcError as error:
                ending = error.with_traceback(None)
            finally:
                self._out.put(None)
            self._loop.call_soon_threadsafe(self._in.put_nowait, ending)

    async def read(self) -> object:
        if isinstance(message := await self._in.get(), Exception):
            raise message
        return message

    async def write(self, message: bytes) -> None:
        self._out.put(message)

    def end(self) -> None:
        self._call.cancel()
        self._reader.join()
