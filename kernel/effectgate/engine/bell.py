"""Wakes those who wait for a person, as soon as there is news. They still poll, in case."""

import socket
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from effectgate.journal.store import Store

# News names runs by one byte each, so that it has a bound and wakes few of many sleepers.
_TOPICS = 256
EVERY_TOPIC = bytes(range(_TOPICS))
_ANY = _TOPICS


def topic_of(run: str) -> int:
    return zlib.crc32(run.encode()) % _TOPICS


class Bell:
    """One engine's. It listens for other processes from the first sleep on."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.rings = 0
        self._last_ring = [0] * (_TOPICS + 1)
        self._sleepers: dict[Callable[[], object], int] = {}
        self._listener: tuple[threading.Thread, socket.socket] | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def ring(self, topics: bytes | None) -> None:
        """None says that news may have been missed."""
        rung = {*(topics or EVERY_TOPIC), _ANY}
        self.rings += 1
        for topic in rung:
            self._last_ring[topic] = self.rings
        for wake, topic in self._sleepers.copy().items():
            if topic in rung:
                with suppress(RuntimeError):  # its loop has closed
                    wake()

    @contextmanager
    def waking(self, run: str | None, since: int, wake: Callable[[], object]) -> Iterator[None]:
        """On news of this run, or of any. `since` is what `rings` was before the last look."""
        topic = self._sleepers[wake] = _ANY if run is None else topic_of(run)
        try:
            if self._last_ring[topic] > since:
                wake()
            if self._listener is None:
                self._start()
            yield
        finally:
            self._sleepers.pop(wake, None)

    def _start(self) -> None:
        with self._lock:
            if self._listener is None and not self._is_closed:
                ends = socket.socketpair()
                thread = threading.Thread(
                    target=self._listen, args=ends, name="effectgate-listener", daemon=True
                )
                self._listener = thread, ends[1]
                thread.start()

    def _listen(self, stopped: socket.socket, stopper: socket.socket) -> None:
        with stopped, stopper:
            self._store.listen(self.ring, stopped)

    def abandon(self) -> None:
        """Safe to call from the garbage collector."""
        if (listener := self._listener) is not None:
            with suppress(OSError):  # it has ended already
                listener[1].shutdown(socket.SHUT_WR)

    def _stop(self) -> None:
        self.abandon()
        if self._listener is not None:
            self._listener[0].join()
            self._listener = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._stop()

    def before_fork(self) -> None:
        self._lock.acquire()
        self._stop()

    def after_fork(self, *, in_child: bool) -> None:
        self._lock.release()
        if in_child:
            self._sleepers.clear()
        self.ring(None)  # the next to sleep listens again
