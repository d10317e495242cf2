"""Real engines on the simulated store, and what befalls their commits."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from effectgate.engine.book import Book
from effectgate.engine.engine import Engine, _Job
from effectgate.engine.requests import Request, Scan
from effectgate.errors import JournalError, Unreachable
from effectgate.journal.machine import default_kit
from effectgate.journal.python_index import PythonIndex
from effectgate.journal.recent import Recent
from effectgate.journal.store import Store
from verification.simulator.history import Batch
from verification.simulator.recording import event_of
from verification.simulator.store import InjectedError, MemoryStore
from verification.simulator.world import World

NAMESPACE = "default"
Outcome = list[Any] | Exception
_AFTER_COMMIT = "after commit"
# Each with the store's method that fails, and its chance.
_FAULTS = (
    ("error at append", "append", 0.008),
    ("error at commit", "commit", 0.008),
    ("error after commit", _AFTER_COMMIT, 0.008),
    ("error in put_blobs", "put_blobs", 0.06),
    ("error in blobs", "blobs", 0.02),
    ("connection cut", "commit", 0.006),
    ("crash before commit", "commit", 0.006),
    ("crash after commit", _AFTER_COMMIT, 0.006),
)


class Message(NamedTuple):
    requests: Sequence[Request]
    deliver: Callable[[Outcome], None]


class _TappedEngine(Engine):
    """Shows the simulator the replies of a commit that took effect and was reported as failed."""

    def __init__(self, store: MemoryStore, kit: type[Recent]) -> None:
        # It has no catalog of tokens and no listener, which an engine does not use.
        super().__init__(Book(cast(Store, store), NAMESPACE, kit))
        self.store = store
        self.decided: list[Any] | None = None

    def _transact(self, requests: Sequence[Request]) -> list[Any]:
        self.decided = super()._transact(requests)
        if self.store.failing == _AFTER_COMMIT:
            self.store.failing = None
            raise InjectedError(_AFTER_COMMIT)
        return self.decided.copy()  # which the engine cuts up

    def _try(self, requests: Sequence[Request], writes: bool) -> list[Any]:
        # A transaction that is made again hands out nothing of its first try.
        self.store.uncommitted = self.store.appended = 0
        return super()._try(requests, writes)

    def serve_together(self, callers: list[Sequence[Request]]) -> list[Any]:
        """As if all but the last had queued on other threads. Returns each one's replies."""
        jobs = [_Job(requests) for requests in callers[:-1]]
        self._queue.extend(jobs)
        last = self.execute(callers[-1])
        return [*(job.replies for job in jobs), last]


class Node:
    def __init__(self, world: World, name: str, peers: list["Node"], *, is_native: bool) -> None:
        self._world, self._peers = world, peers
        self._kit = default_kit() if is_native else PythonIndex
        self.name = f"{name} ({'Python' if self._kit is PythonIndex else 'C'})"
        self.inbox: list[Message] = []
        self._position = 0  # in the history, when it last read the journal's end
        self._start()

    def _start(self) -> None:
        self._engine = _TappedEngine(MemoryStore(self._world.disk), self._kit)

    def _mark_position(self) -> None:
        self._position = len(self._world.history)

    def receive(self, message: Message) -> None:
        if not self.inbox:
            self._world.after(self._world.random.random() * 0.3, self.serve)
        self.inbox.append(message)

    def _let_a_peer_serve(self) -> None:
        if peer := next((peer for peer in self._peers if peer.inbox), None):
            self._world.note("overtaken", f"{self.name}, by {peer.name}")
            peer.serve(may_be_overtaken=False)

    def _pick_fault(self) -> tuple[str, str | None]:
        lot = self._world.random.random()
        for fault, method, probability in _FAULTS:
            if (lot := lot - probability * self._world.hostility) < 0:
                return fault, method
        return "", None

    def serve(self, *, may_be_overtaken: bool = True) -> None:
        """Answer all that is in the inbox, in one commit."""
        messages, self.inbox = self.inbox, []
        if not messages:
            return
        world, engine, store = self._world, self._engine, self._engine.store
        fault, store.failing = self._pick_fault()
        store.is_only_cut_off = fault == "connection cut"
        store.meanwhile = self._let_a_peer_serve if may_be_overtaken else None
        store.calls_before_meanwhile = world.random.choice((0, 0, 1, 2))
        store.uncommitted, store.appended, engine.decided = 0, 0, None
        store.seen.clear()
        store.on_catching_up = self._mark_position
        failure: Exception | None = None
        try:
            outcomes = engine.serve_together([message.requests for message in messages])
        except JournalError as error:
            failure = error
        # The engine's finaliser holds its store, which must not keep the world alive.
        store.meanwhile, store.on_catching_up = None, lambda: None
        self._record([r for message in messages for r in message.requests], failure is None)
        for sight in store.seen:
            world.note(sight, self.name)
        if fault and store.failing is None:
            world.note(fault, self.name)
        elif failure is not None:
            raise failure
        if fault.startswith("crash") and store.failing is None:
            store.disconnect()
            self._start()
            failure = Unreachable(f"{self.name} has crashed.")
        for at, message in enumerate(messages):
            message.deliver(failure or outcomes[at])

    def _record(self, requests: list[Request], is_answered: bool) -> None:
        world, replies, store = self._world, self._engine.decided, self._engine.store
        world.requests += len(requests)
        if replies is not None:
            events = list(map(event_of, requests, replies))
            facts = store.appended > 0, not store.uncommitted, is_answered
            world.history.insert(self._position, Batch(self.name, world.disk.clock, *facts, events))

    def restart(self) -> None:
        """An orderly one, which may write a checkpoint."""
        world, store = self._world, self._engine.store
        world.note("restart", self.name)
        store.failing = store.meanwhile = None
        self._engine.close()
        self._start()

    def scan(self, scan: Scan) -> Any:
        self._engine.store.failing = self._engine.store.meanwhile = None
        return self._engine.scan(scan)
