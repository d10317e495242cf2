"""One Gate's standing in one process: its client id, its lease, and the drivers of its steps."""

import asyncio
import itertools
import logging
import os
import secrets
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from effectgate.client.courier import Courier
from effectgate.core import commands as c
from effectgate.engine import service
from effectgate.engine.engine import Engine
from effectgate.engine.requests import Notice, Request, Scan, Submission
from effectgate.errors import Forbidden, GateError, Misuse, Unreachable

T = TypeVar("T")
Name = tuple[str, str]
log = logging.getLogger("effectgate")
_RETRY_SECONDS = 0.25


class Sleep(NamedTuple):
    """Wait before looking again. News of the effect `on` cuts it short."""

    seconds: float
    on: Name | None = None


# An operation yields requests that commit together, and is sent their replies.
Steps = Generator[list[Request] | Scan | Sleep, list[Any], T]


def new_id() -> int:
    return secrets.randbits(63)


class Carrier(Protocol):
    """How asyncio callers reach the gate. `Courier` says what each method does."""

    def send(self, requests: Sequence[Request]) -> asyncio.Future[list[Any]]: ...
    def afterwards(self, chore: Callable[[], object]) -> None: ...
    def wait(self) -> None: ...


class Distant(Carrier, Protocol):
    """An engine in another process. It has the methods of `Engine`, and is its own carrier."""

    namespace: str
    make_good: Callable[[Sequence[Request | Scan]], None]

    def execute(self, requests: Sequence[Request]) -> list[Any]: ...
    def scan(self, scan: Scan) -> Any: ...
    def close(self) -> None: ...
    def before_fork(self) -> None: ...
    def after_fork(self, *, in_child: bool) -> None: ...


class Session:
    def __init__(
        self, engine: Engine | Distant, url: str, lease_time: int, patience_seconds: float
    ) -> None:
        self.engine = engine
        self._bell = engine.bell if isinstance(engine, Engine) else None
        self.place = url, engine.namespace  # the same for two Gates on one journal
        self.lease_time = lease_time
        self.patience_seconds = patience_seconds
        self.is_closed = False
        self.tools: dict[str, str] = {}  # each gated name, with where its function is defined
        self._start_afresh()
        with _fork_lock:
            _sessions.add(self)

    def _start_afresh(self) -> None:
        self.client = new_id()
        self.tickets = itertools.count(1)
        # Random ids at no system call each. An odd step visits every number before it repeats.
        self.txn_ids: Iterator[int] = map(
            (2**63 - 1).__and__, itertools.count(new_id(), new_id() | 1)
        )
        # The attempt of submits that name none.
        self.own_attempt = new_id()
        self.begun_attempt: int | None = None
        if isinstance(self.engine, Engine):
            self._courier: Carrier = Courier(self.engine.execute)
        else:
            self._courier, self.engine.make_good = self.engine, self._make_good
        self._sleepers: dict[Name | None, set[Callable[[], object]]] = {}
        self._sleepers_lock = threading.RLock()  # the collector may close a sleeper under it
        self._owed: deque[Request] = deque()
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._keeper_started = threading.Lock()

    def _after_owed_ends(self, requests: list[Request]) -> list[Request]:
        """No submit overtakes the end of an attempt that is still owed."""
        if not any(type(request) is Submission for request in requests):
            return requests
        ends = [r for r in list(self._owed) if type(r) is Notice and type(r.command) is c.Finish]
        return [*ends, *requests]

    def drive(self, steps: Steps[T]) -> T:
        reply: Any = None
        bell, rings = self._bell, 0
        while True:
            try:
                step = steps.send(reply)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            if isinstance(step, list):
                rings = bell.rings if bell else 0
                try:
                    if self._owed:
                        reply = self.engine.execute(self._after_owed_ends(step))[-len(step) :]
                    else:
                        reply = self.engine.execute(step)
                except Misuse:  # it was turned away whole
                    raise
                except BaseException:
                    self._make_good(step)
                    raise
            elif isinstance(step, Scan):
                reply = [self.engine.scan(step)]
            else:
                woken = threading.Event()
                with self._sleeping(step.on, rings, woken.set):
                    woken.wait(step.seconds)

    async def drive_async(self, steps: Steps[T]) -> T:
        reply: Any = None
        bell, rings = self._bell, 0
        while True:
            try:
                step = steps.send(reply)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            if isinstance(step, list):
                rings = bell.rings if bell else 0
                try:
                    if self._owed:
                        reply = (await self._courier.send(self._after_owed_ends(step)))[
                            -len(step) :
                        ]
                    else:
                        reply = await self._courier.send(step)
                except Misuse:
                    raise
                except GateError:  # it has been carried, so there is nothing to wait for
                    self._make_good(step)
                    raise
                except BaseException:
                    self._courier.afterwards(partial(self._make_good, step))
                    raise
            elif isinstance(step, Scan):
                reply = [await asyncio.to_thread(self.engine.scan, step)]
            else:
                await self._sleep_async(step, rings)

    async def _sleep_async(self, sleep: Sleep, rings: int) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        timer = loop.call_later(sleep.seconds, woken.set)
        with self._sleeping(sleep.on, rings, lambda: loop.call_soon_threadsafe(woken.set)):
            await woken.wait()
        timer.cancel()

    @contextmanager
    def _sleeping(self, on: Name | None, rings: int, wake: Callable[[], object]) -> Iterator[None]:
        with self._sleepers_lock:
            self._sleepers.setdefault(on, set()).add(wake)
        try:
            with self._bell.waking(on and on[0], rings, wake) if self._bell else nullcontext():
                yield
        finally:
            with self._sleepers_lock:
                self._sleepers[on].remove(wake)
                if not self._sleepers[on]:
                    del self._sleepers[on]

    def wake(self, run: str, key: str) -> None:
        for wake in tuple(self._sleepers.get((run, key), ())):
            with suppress(RuntimeError):  # its loop has closed
                wake()

    def wake_one(self, on: Name) -> None:
        """For what only one of its sleepers can have."""
        with self._sleepers_lock, suppress(RuntimeError, StopIteration):
            next(iter(self._sleepers.get(on, ())))()

    def _make_good(self, requests: Sequence[Request | Scan]) -> None:
        """These may or may not have committed, and their caller will not hear which."""
        # Owing again what is still owed would double the debt with each late answer.
        owed = set(map(id, list(self._owed))) if requests else set()
        for request in requests:
            match request:
                case _ if id(request) in owed:
                    pass
                case Submission(take=True):
                    names = request.run, request.key, request.attempt, request.ticket
                    self.owe(service.query(service.hand_back, *names))
                case Notice(c.Begin(attempt=attempt)) if attempt != self.own_attempt:
                    self.owe(Notice(c.Finish(attempt, clean=False)))
                case Notice(c.Finish(attempt=attempt)):
                    self.owe(Notice(c.Finish(attempt, clean=False)))
                case Notice(c.Report()):
                    self.owe(request)

    def owe(self, request: Request) -> None:
        """Have this sent in the background, again and again until it commits."""
        self._owed.append(request)
        self.keep_lease()
        self._nudges.put(None)

    def keep_lease(self) -> None:
        if not self.is_closed and self._keeper_started.acquire(blocking=False):
            threading.Thread(target=self._keep, name="effectgate-lease", daemon=True).start()

    def _keep(self) -> None:
        """A thread of its own, so that a blocked event loop or a slow tool causes no doubt."""
        interval = self.lease_time / 3_000_000
        wait, is_failing = interval, False
        while True:
            with suppress(Empty):
                self._nudges.get(timeout=wait)
                while True:
                    self._nudges.get_nowait()
            if self.is_closed:
                return
            try:
                self._pay(Notice(c.Renew(self.client, self.lease_time)))
                wait, is_failing = interval, False
            except GateError as error:
                if not is_failing and not self.is_closed:
                    log.warning(
                        "The lease could not be renewed, and will be tried again: %s", error
                    )
                wait, is_failing = min(interval, _RETRY_SECONDS), True
                time.sleep(wait)

    def _pay(self, *then: Request) -> None:
        owed = list(self._owed)
        try:
            self.engine.execute([*owed, *then])
        except Forbidden:
            # One request that a sidecar will never take must not cost the others, or the lease.
            for request in owed:
                with suppress(Forbidden):
                    self.engine.execute([request])
            self.engine.execute(then)
        for request in owed:
            with suppress(ValueError):  # close() and the keeper may both have sent it
                self._owed.remove(request)

    def abandon(self) -> None:
        """Let the lease lapse. Safe to call from the garbage collector."""
        self.is_closed = True
        self._nudges.put(None)

    def close(self, *, clean: bool = True) -> None:
        if self.is_closed:
            return
        self.abandon()
        try:
            self._courier.wait()
            if self._keeper_started.locked() or self._owed:
                self._pay(
                    Notice(c.Finish(self.own_attempt, clean)), Notice(c.Renew(self.client, 0))
                )
        except Forbidden:
            pass  # with this token there is no lease to give up
        except Unreachable:
            if clean:  # otherwise it would hide the error that is on its way out
                raise
        finally:
            self.engine.close()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
_fork_lock = threading.Lock()
_forking: list[Session] = []


def _before_fork() -> None:
    _fork_lock.acquire()
    for session in _sessions:
        _forking.append(session)
        session.engine.before_fork()


def _after_fork(*, in_child: bool) -> None:
    while _forking:
        session = _forking.pop()
        session.engine.after_fork(in_child=in_child)
        if in_child:
            session._start_afresh()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
