"""Group commit. One write is: lock, apply what others appended, decide, append, commit."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from effectgate.core.commands import Tick
from effectgate.core.sweep import alarm_is_due
from effectgate.engine import cells, service
from effectgate.engine.bell import EVERY_TOPIC, Bell, topic_of
from effectgate.engine.book import Book
from effectgate.engine.groups import propose
from effectgate.engine.outdated import clear_the_way
from effectgate.engine.requests import Query, Request, Scan, Skip, Submission
from effectgate.engine.rows import write_row
from effectgate.engine.secrets import Secrets
from effectgate.errors import JournalError, Misuse
from effectgate.journal.checkpoint.shelf import MissingBlob
from effectgate.journal.store import explaining, persistently
from effectgate.views import Cell

# In case the caller whose turn it was to commit was interrupted.
_RECHECK_SECONDS = 0.1
_MAX_PRESUMED_REQUESTS = 16
# They can end a wait without closing a hold.
_NEWS_FOR_ALL = service.cancel, service.resolve


class _Job:
    __slots__ = ("bell", "error", "is_served", "replies", "requests")

    def __init__(self, requests: Sequence[Request]) -> None:
        self.requests = requests
        self.is_served = False
        self.bell: SimpleQueue[None] = SimpleQueue()
        self.replies: list[Any] | None = None
        self.error: BaseException | None = None


class Engine:
    def __init__(self, book: Book, clock: Callable[[], int] | None = None) -> None:
        self._book, self._clock = book, clock or book.store.now
        self.namespace = book.namespace
        self._secrets = Secrets(book)
        self._queue: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._scan_lock = threading.Lock()
        self._is_closed = self._owes_checkpoint = False
        self.bell = Bell(book.store)
        weakref.finalize(self, self.bell.abandon).atexit = False

    def execute(self, requests: Sequence[Request]) -> list[Any]:
        """One reply for each request, once all are on disk. They commit together or not at all.

        Whoever gets the lock commits for everyone queued, so a lone caller uses no other thread.
        """
        job = _Job(requests)
        self._queue.append(job)
        while not job.is_served:
            if self._lock.acquire(blocking=False):
                try:
                    if not job.is_served:
                        self._serve_queue()
                finally:
                    self._unlock()
            else:
                # Waiting on the lock itself would have each served caller queue behind a commit.
                with suppress(Empty):
                    job.bell.get(timeout=_RECHECK_SECONDS)
        if job.replies is None:
            raise self._failure(job.error) from job.error
        return job.replies

    def _serve_queue(self) -> None:
        jobs = [self._queue.popleft() for _ in range(len(self._queue))]
        try:
            if len(jobs) == 1:
                jobs[0].replies = self._transact(jobs[0].requests)
                return
            replies = self._transact([request for job in jobs for request in job.requests])
            for job in reversed(jobs):
                start = len(replies) - len(job.requests)
                job.replies = replies[start:]
                del replies[start:]
        except BaseException as error:
            for job in jobs:
                job.error = error
            self._book.reset()
            if not isinstance(error, Exception):
                raise
        finally:
            for job in jobs:
                job.is_served = True
                job.bell.put(None)

    def _unlock(self) -> None:
        self._lock.release()
        if self._queue:
            with suppress(IndexError):  # another caller has taken over already
                self._queue[0].bell.put(None)

    def _failure(self, error: BaseException | None) -> Exception:
        if isinstance(error, self._book.store.errors):
            return self._book.store.explain(error)
        if isinstance(error, JournalError) or type(error) is Misuse:
            return type(error)(*error.args)  # each waiting thread raises its own
        return JournalError(f"The write to {self._book.store.name} was interrupted by {error!r}.")

    def _transact(self, requests: Sequence[Request]) -> list[Any]:
        if self._is_closed:
            raise Misuse("This Gate is closed. Open a new one.")
        writes = type(requests[0]) is not Query or any(
            type(request) is not Query or request.writes for request in requests
        )
        return persistently(lambda: self._try(requests, writes), self._book.reset)

    def _try(self, requests: Sequence[Request], writes: bool) -> list[Any]:
        try:
            return self._apply(requests, writes)
        except MissingBlob:  # without the lock, a later checkpoint may have taken its place
            self._book.reset()
            return self._apply(requests, True)

    def _apply(self, requests: Sequence[Request], writes: bool) -> list[Any]:
        book = self._book
        # Reading first keeps a long replay from holding up other processes.
        if not writes or not book.state.record:
            book.catch_up(lock=False)
            writes = writes or alarm_is_due(book.state, self._clock()) or book.checkpoint_is_due()
        is_presumed = False
        if writes:
            # Long work takes the lock first, since a presumed time soon goes out of date.
            is_short = len(requests) <= _MAX_PRESUMED_REQUESTS and not self._owes_checkpoint
            is_presumed = is_short and book.store.presume(book.head)
            if not is_presumed:
                book.catch_up(lock=True)
            book.time = self._clock()
            if book.state.bases:
                clear_the_way(book, requests)
        replies: list[Any] = []
        news, hold_changes = b"", len(book.state.hold_changes)
        while len(replies) < len(requests):
            request = requests[len(replies)]
            if type(request) is Query:
                if writes and alarm_is_due(book.state, book.time):
                    book.write(Tick())
                if request.function in _NEWS_FOR_ALL:
                    news = EVERY_TOPIC
                replies.append(reply := self._ask(request))
                if type(reply) is Skip:
                    replies += [reply] * reply.count
            elif self._secrets.are_in_use():
                replies += self._secrets.write(requests, len(replies))
            elif type(request) is Submission and not request.take:
                replies += propose(book, requests, len(replies))
            else:
                replies += write_row(book, requests, len(replies))
        if writes:
            # Only then: in PostgreSQL, commits that notify take turns across all namespaces.
            if news or len(book.state.hold_changes) > hold_changes:
                news = news or self._topics_since(hold_changes)
                book.store.announce(news)
            is_due = book.checkpoint_is_due()
            self._owes_checkpoint = is_due and is_presumed
            if is_due and not is_presumed:
                book.checkpoint()
            book.commit()
            if news:
                self.bell.ring(news)
        return replies

    def _topics_since(self, hold_change: int) -> bytes:
        state = self._book.state
        runs = {state.index.read(each.slot).run for each in state.hold_changes[hold_change:]}
        return bytes({topic_of(state.runs_by_number[run].id) for run in runs})

    def _ask(self, query: Query) -> Any:
        try:
            return self._secrets.ask(query)
        except Misuse as error:
            return error

    def peek(self, name: str) -> Cell | None:
        return cells.peek(self._book, name)

    def scan(self, scan: Scan) -> Any:
        """Answer from a replay of its own, since a long wait for the lock would cost leases."""
        self.execute([Query(lambda book: None, ())])  # records what has come due
        with self._scan_lock:
            book = self._book.another()
            try:
                with explaining(book.store):
                    book.store.connect()
                    book.store.snapshot()
                    book.catch_up(lock=False)
                    return scan.function(book, *scan.args)
            finally:
                book.store.disconnect()

    def close(self) -> None:
        self._is_closed, book = True, self._book
        self.bell.close()
        with self._lock:
            try:
                # It only spares the next to open the gate a replay.
                with suppress(JournalError, *book.store.errors):
                    if book.checkpoint_is_due(is_closing=True):
                        book.catch_up(lock=True)
                        book.checkpoint()
                        book.commit()
            finally:
                book.reset()

    def before_fork(self) -> None:
        """A connection that crosses a fork corrupts SQLite's locks, or PostgreSQL's stream."""
        self.bell.before_fork()
        self._scan_lock.acquire()
        self._lock.acquire()
        self._book.store.disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._queue.clear()
        self._unlock()
        self._scan_lock.release()
        self.bell.after_fork(in_child=in_child)
