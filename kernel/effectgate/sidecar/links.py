"""Two transports for one outbox: a stream for threads, and one for each event loop."""

import asyncio
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import grpc

from effectgate.errors import Misuse, Unreachable
from effectgate.sidecar import wire
from effectgate.sidecar.address import Address
from effectgate.sidecar.outbox import Outbox, Owner
from effectgate.sidecar.streams import Streams

CLOSED = "This Gate is closed. Open a new one."
_LATE_SECONDS = 0.25


class _Waiter:
    """A future for one thread. concurrent.futures' costs a tenth of a round trip."""

    __slots__ = ("arrived", "outcome")

    def __init__(self) -> None:
        self.outcome: list[Any] | BaseException | None = None
        self.arrived = threading.Lock()
        self.arrived.acquire()

    def done(self) -> bool:
        return self.outcome is not None

    def set_result(self, outcome: list[Any] | BaseException, /) -> None:
        self.outcome = outcome
        self.arrived.release()

    set_exception = set_result


class ThreadLink:
    def __init__(self, owner: Owner, address: Address, outbox: Outbox) -> None:
        self._owner, self._address, self._outbox = owner, address, outbox
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None
        self._call: Any = None
        self._bell: SimpleQueue[bool] = SimpleQueue()  # the stream's: True to send, False to end
        self._paused = threading.Event()
        self._is_closed = False

    @property
    def at(self) -> int:
        return self._outbox.at

    def execute(self, job: wire.Job) -> list[Any]:
        waiter = _Waiter()
        with self._lock:
            if self._is_closed:
                raise Misuse(CLOSED)
            self._outbox.add(job, waiter)
            if self._reader is None:
                self._start()
            self._ring()
        try:
            while not waiter.arrived.acquire(timeout=self._owner.deadline):
                with self._lock:
                    self._outbox.expire()
        except BaseException as error:
            with self._lock:
                waiter.outcome = waiter.outcome or error
            raise
        if isinstance(waiter.outcome, list):
            return waiter.outcome
        raise waiter.outcome or AssertionError()

    def _ring(self) -> None:
        if self._outbox.can_send and self._bell.empty():
            self._bell.put(True)

    def _start(self) -> None:
        if self._reader is None and self._outbox.has_work and not self._paused.is_set():
            self._reader = threading.Thread(target=self._read, name="effectgate-link", daemon=True)
            self._reader.start()

    def _read(self) -> None:
        """Connects for as long as there is something to send, and reads while a stream lasts."""
        while True:
            error = self._serve_stream()
            with self._lock:
                self._bell.put(False)
                self._call, self._bell = None, SimpleQueue()
                wait = self._outbox.broke(error)
            self._paused.wait(wait)
            with self._lock:
                if self._paused.is_set() or not self._outbox.has_work:
                    self._reader = None
                    return

    def _serve_stream(self) -> Exception | None:
        with self._address.channel(grpc, self.at) as channel:
            with self._lock:
                if self._paused.is_set():
                    return None
                messages, stream = self._messages(self._bell), channel.stream_stream(wire.METHOD)
                metadata = *self._address.metadata, *self._outbox.greeting()
                call = self._call = stream(messages, metadata=metadata)
                self._ring()
            try:
                with self._watching(call):
                    for message in call:
                        with self._lock:
                            self._outbox.answer(message)
                            self._ring()
            except Exception as error:
                return error.with_traceback(None)
        return None

    @contextmanager
    def _watching(self, call: Any) -> Iterator[None]:
        """Cancels the call if the outbox loses patience with it."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.is_set():
                with self._lock:
                    seconds = self._outbox.patience()
                if seconds is None:
                    return
                if seconds <= 0:
                    call.cancel()
                    return
                ended.wait(seconds)

        watcher = threading.Thread(target=watch, name="effectgate-watch", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()

    def _messages(self, bell: SimpleQueue[bool]) -> Iterator[bytes]:
        """gRPC's own thread runs this. What gathers while it sends one message makes the next."""
        while bell.get():
            with self._lock:
                if bell is not self._bell:
                    return
                message = self._outbox.cut()
                self._ring()
            if message is not None:
                yield message

    def pause(self) -> None:
        """End the stream and its threads. What is unanswered is sent again on `resume`."""
        with self._lock:
            self._paused.set()
            reader, call = self._reader, self._call
        if call is not None:
            call.cancel()
        if reader is not None:
            reader.join()

    def resume(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._paused.clear()
                self._start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._outbox.fail_all(Misuse, CLOSED)
        self.pause()


class LoopLink:
    """grpc.aio writes from the loop's own thread, at a third of the cost of handing over."""

    def __init__(
        self, owner: Owner, address: Address, outbox: Outbox, on_end: Callable[[], object]
    ) -> None:
        self._owner, self.streams = owner, Streams(address)
        self.loop = asyncio.get_running_loop()
        self._outbox = outbox
        self._wake: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._watcher: asyncio.TimerHandle | None = None
        # In an empty context, so that it keeps no caller's run alive.
        self._task = self.loop.create_task(
            self._run(), name="effectgate-link", context=contextvars.Context()
        )
        self._task.add_done_callback(lambda _: self._end(on_end))

    def send(self, job: wire.Job) -> asyncio.Future[list[Any]]:
        future: asyncio.Future[list[Any]] = asyncio.Future(loop=self.loop)
        self._outbox.add(job, future)
        if self._wake is not None:
            self._wake_up()
        if self._timer is None:
            self._set_timer(time.monotonic() + self._owner.deadline)
        return future

    def _wake_up(self) -> None:
        wake, self._wake = self._wake, None
        if wake is not None and not wake.done():
            wake.set_result(None)

    async def _sleep(self) -> None:
        self._wake = self.loop.create_future()
        await self._wake

    def _set_timer(self, due: float) -> None:
        self._timer = self.loop.call_later(due - time.monotonic(), self._expire, due)

    def _expire(self, due: float) -> None:
        now, self._timer = time.monotonic(), None
        # After the loop was blocked, the answer is probably waiting to be read.
        next_due = now + _LATE_SECONDS if now > due + _LATE_SECONDS else self._outbox.expire()
        if next_due is not None:
            self._set_timer(next_due)

    async def _run(self) -> None:
        while True:
            while not self._outbox.has_work:
                await self._sleep()
            async with self.streams.open(self._outbox.at, self._outbox.greeting()) as call:
                writer = self.loop.create_task(self._write(call))
                try:
                    async with asyncio.timeout(None) as limit:
                        self._watch(limit)
                        error = await self._read(call)
                except TimeoutError:
                    error = None
                finally:
                    writer.cancel()
                    if self._watcher is not None:
                        self._watcher.cancel()
            await asyncio.sleep(self._outbox.broke(error))

    def _watch(self, limit: asyncio.Timeout, due: float = math.inf) -> None:
        """Ends the read if the outbox loses patience with it."""
        now, seconds = time.monotonic(), self._outbox.patience()
        if seconds is None:
            return
        if seconds <= 0 and now > due + _LATE_SECONDS:  # as in `_expire`
            seconds = _LATE_SECONDS
        if seconds <= 0:
            limit.reschedule(0)
        else:
            self._watcher = self.loop.call_later(seconds, self._watch, limit, now + seconds)

    async def _read(self, call: Any) -> Exception | None:
        try:
            while (message := await call.read()) is not grpc.aio.EOF:
                self._outbox.answer(message)
                if self._outbox.can_send:
                    self._wake_up()
        except Exception as error:
            return error
        return None

    async def _write(self, call: Any) -> None:
        # The reader hears of the same error.
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            while True:
                if (message := self._outbox.cut()) is None:
                    await self._sleep()
                else:
                    await call.write(message)

    def _end(self, on_end: Callable[[], object]) -> None:
        on_end()
        if self._timer is not None:
            self._timer.cancel()
        self._outbox.fail_all(Unreachable, "The Gate or its event loop was closed.")

    def close(self) -> None:
        with suppress(RuntimeError):  # its loop has closed
            self.loop.call_soon_threadsafe(self._task.cancel)
