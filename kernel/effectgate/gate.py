"""The public API: `Gate`, and the same operations awaited as `gate.aio`."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from effectgate.client import checks, concealing, deciding, limiting, reporting, submitting
from effectgate.client.context import current, scope_of
from effectgate.client.decorator import KeyFunction, Tool, gated
from effectgate.client.hosting import Host
from effectgate.client.methods import Facade, awaited, blocking
from effectgate.client.scope import Parent, Run, Scope, Within
from effectgate.client.session import Distant, Session
from effectgate.engine.book import Book
from effectgate.engine.engine import Engine
from effectgate.errors import InvalidValue
from effectgate.extras import needing
from effectgate.journal.catalog import KEY_VARIABLE
from effectgate.journal.postgres_url import is_postgres, shown
from effectgate.journal.store import is_store, open_store
from effectgate.memory import AsyncMemory, AsyncTools, Memory, Tools
from effectgate.views import Attempt, KindName, Permit, Tls

# Loaded on first use, so that a command or a hook that needs neither starts sooner.
if TYPE_CHECKING:
    from effectgate.changes.api import AsyncHarness, Harness
    from effectgate.claims.api import AsyncClaims, Claims

F = TypeVar("F", bound=Callable[..., Any])
_SIDECARS = "unix:PATH, grpc://HOST:PORT or grpcs://HOST:PORT"


def is_sidecar(url: str | os.PathLike[str]) -> bool:
    return os.fspath(url).startswith(("unix:", "grpc://", "grpcs://"))


class Gate(Facade):
    """An admission kernel on SQLite, PostgreSQL or a sidecar. Threads and tasks can share one.

    `policy` is stored in the journal; without one, the stored one applies. A process that is silent
    for `lease` seconds counts as dead. A gated call waits up to `patience` seconds for other
    executors. With `create=False`, a journal or namespace that does not exist is an error.
    A sidecar needs a `token`, and a call that it has not answered in `deadline` seconds raises.
    """

    def __init__(
        self,
        url: str | os.PathLike[str],
        policy: deciding.PolicySource | None = None,
        *,
        lease: float = 30.0,
        patience: float = 60.0,
        namespace: str | None = None,
        create: bool = True,
        token: str | None = None,
        tls: Tls | None = None,
        deadline: float = 10.0,
    ) -> None:
        checks.optional_id("namespace", namespace)
        lease_time = checks.microseconds("lease", lease, least=0.01)
        self.patience = checks.seconds("patience", patience)
        loaded = None if policy is None else deciding.load_policy(policy)
        engine: Engine | Distant
        if is_sidecar(url):
            deadline = checks.seconds("deadline", deadline, least=0.01)
            engine = self._sidecar(os.fspath(url), token, namespace, tls, deadline)
        elif not is_store(url):
            raise InvalidValue(
                f"A gate is the path of a SQLite file, a postgresql:// URL, or {_SIDECARS}."
            )
        elif token is not None or tls is not None:
            raise InvalidValue(f"token= and tls= are for a sidecar: {_SIDECARS}. This is not one.")
        else:
            engine = self._engine(url, namespace or "default", create)
        self.namespace = engine.namespace
        place = shown(url) if is_sidecar(url) or is_postgres(url) else os.path.realpath(url)
        super().__init__(Session(engine, place, lease_time, self.patience))
        self.memory, self.tools = Memory(self._session), Tools(self._session)
        key = os.environ.get(KEY_VARIABLE) or None
        own = place, policy, key, *((tls.ca, tls.cert, tls.key) if tls else ())
        self._own_files = [
            Path(os.path.realpath(f)) for f in own if isinstance(f, str | os.PathLike)
        ]
        self.aio = AsyncGate(self)
        try:
            # Either call catches up with the journal, so that damage shows now.
            self.frozen() if loaded is None else self.set_policy(loaded)
        except BaseException:
            engine.close()
            raise
        weakref.finalize(self, self._session.abandon).atexit = False

    def _engine(self, url: str | os.PathLike[str], namespace: str, create: bool) -> Engine:
        # Only a scratch gate replaces this: no option may set a real gate's clock.
        return Engine(Book(open_store(url, namespace, create=create), namespace))

    def _sidecar(
        self, url: str, token: str | None, namespace: str | None, tls: Tls | None, deadline: float
    ) -> Distant:
        with needing("sidecar"):
            from effectgate.sidecar.address import Address
            from effectgate.sidecar.remote import Remote
        return Remote(Address(url, token, namespace, tls), deadline)

    def close(self) -> None:
        """End the Gate's own attempt cleanly. Permits that are still out are left in doubt."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._session.close(clean=error is None)

    def run(
        self,
        id: str,
        *,
        parent: str | Parent | None = Parent.ENCLOSING,
        timeout: float | None = None,
        wait: float | None = None,
        budget: limiting.Budget | None = None,
    ) -> Run:
        """Enter or resume a run, for `with` or `async with`.

        Nothing is released to the block after `timeout` seconds. A call that needs a person waits
        `wait` seconds before it raises Held. A run entered inside another is its child, unless
        `parent` says otherwise. `budget` hands a child parts of its parent's limits, by name.
        """
        return Run(self._session, id, parent, timeout, wait, keeps_alive=self, budget=budget)

    @cached_property
    def claims(self) -> Claims:
        """Who may write what."""
        from effectgate.claims.api import Claims

        # Threads that come first together must get the same one: it knows the repository.
        claims: Claims = vars(self).setdefault("claims", Claims(self._session))
        return claims

    def harness(
        self,
        name: str,
        root: str | os.PathLike[str] | None = None,
        *,
        initial: Mapping[str, object] | None = None,
        opens_resources: bool = True,
    ) -> Harness:
        """What an agent may change of itself. `files/` are those under `root`.

        `initial` gives values to addresses that have never had one. An operator's tool passes
        `opens_resources=False`, so that undoing a change runs none of the agent's code.
        """
        from effectgate.changes.api import Harness

        return Harness(self._session, name, root, initial, self._own_files, opens_resources)

    def current_attempt(self) -> Attempt | None:
        """That of the enclosing `run` or `within` block."""
        return scope.attempt if (scope := scope_of(self._session)) else None

    def within(
        self, attempt: Attempt, permit: Permit | None = None, *, host: Host | None = None
    ) -> Within:
        """For adapters: run a block in an attempt, as the body of `permit`'s effect if given."""
        submitting.attempt_id(self._session, attempt)

        def make_scope() -> Scope:
            scope = Scope(attempt, 0.0, current.get(), set(), {}, host=host)
            return scope if permit is None else scope.in_body_of(permit)

        return Within(make_scope)

    @overload
    def effect(self, function: F, /) -> F: ...

    @overload
    def effect(
        self,
        /,
        *,
        name: str | None = None,
        key: KeyFunction | None = None,
        kind: KindName | None = None,
        ignore: Iterable[str] = (),
    ) -> Callable[[F], F]: ...

    def effect(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        key: KeyFunction | None = None,
        kind: KindName | None = None,
        ignore: Iterable[str] = (),
    ) -> Any:
        """Gate a `def` or `async def`.

        `key` is a function of the arguments that gives a business key, unique across runs. `ignore`
        names parameters that are no part of the effect, such as `self` or an HTTP client.
        """

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            return gated(Tool(self._session, function, name, key, kind, ignore), function)

        return decorate if function is None else decorate(function)

    submit = blocking(submitting.submit)
    submit_group = blocking(submitting.submit_group)
    submit_many = blocking(submitting.submit_many)
    finish = blocking(reporting.finish)
    fail = blocking(reporting.fail)
    pause = blocking(reporting.pause)
    open_attempt = blocking(reporting.open_attempt)
    end_attempt = blocking(reporting.end_attempt)
    pending = blocking(deciding.pending)
    approve = blocking(deciding.approve)
    reject = blocking(deciding.reject)
    reuse = blocking(deciding.reuse)
    wait = blocking(deciding.wait)
    watch = blocking(deciding.watch)
    withdraw = blocking(deciding.withdraw)
    cancel = blocking(deciding.cancel)
    close_run = blocking(deciding.close_run)
    waiting = blocking(deciding.waiting)
    doubts = blocking(deciding.doubts)
    resolve = blocking(deciding.resolve)
    lookup = blocking(deciding.lookup)
    lookup_hold = blocking(deciding.lookup_hold)
    lookup_run = blocking(deciding.lookup_run)
    timeline = blocking(deciding.timeline)
    verify = blocking(deciding.verify)
    anomalies = blocking(deciding.anomalies)
    history = blocking(deciding.export_history)
    replay = blocking(deciding.replay)
    called_tools = blocking(deciding.called_tools)
    set_policy = blocking(deciding.set_policy)
    spending = blocking(limiting.spending)
    freeze = blocking(limiting.freeze)
    unfreeze = blocking(limiting.unfreeze)
    frozen = blocking(limiting.frozen)
    has_secrets = blocking(concealing.has_secrets)
    conceal = blocking(concealing.conceal)


class AsyncGate(Facade):
    """A Gate's operations for asyncio. Calls made in one turn of the loop share one commit."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate  # its lease lasts as long as it does
        super().__init__(gate._session)
        self.memory, self.tools = AsyncMemory(self._session), AsyncTools(self._session)

    @cached_property
    def claims(self) -> AsyncClaims:
        """As `Gate.claims`."""
        from effectgate.claims.api import AsyncClaims

        return AsyncClaims(self._gate.claims)

    async def harness(
        self,
        name: str,
        root: str | os.PathLike[str] | None = None,
        *,
        initial: Mapping[str, object] | None = None,
        opens_resources: bool = True,
    ) -> AsyncHarness:
        """As `Gate.harness`."""
        from effectgate.changes.api import AsyncHarness

        return AsyncHarness(
            await asyncio.to_thread(
                self._gate.harness, name, root, initial=initial, opens_resources=opens_resources
            )
        )

    async def close(self) -> None:
        await asyncio.to_thread(self._gate.close)

    submit = awaited(submitting.submit)
    submit_group = awaited(submitting.submit_group)
    submit_many = awaited(submitting.submit_many)
    finish = awaited(reporting.finish)
    fail = awaited(reporting.fail)
    pause = awaited(reporting.pause)
    open_attempt = awaited(reporting.open_attempt)
    end_attempt = awaited(reporting.end_attempt)
    pending = awaited(deciding.pending)
    approve = awaited(deciding.approve)
    reject = awaited(deciding.reject)
    reuse = awaited(deciding.reuse)
    wait = awaited(deciding.wait)
    watch = awaited(deciding.watch)
    withdraw = awaited(deciding.withdraw)
    cancel = awaited(deciding.cancel)
    close_run = awaited(deciding.close_run)
    waiting = awaited(deciding.waiting)
    doubts = awaited(deciding.doubts)
    resolve = awaited(deciding.resolve)
    lookup = awaited(deciding.lookup)
    lookup_hold = awaited(deciding.lookup_hold)
    lookup_run = awaited(deciding.lookup_run)
    timeline = awaited(deciding.timeline)
    verify = awaited(deciding.verify)
    anomalies = awaited(deciding.anomalies)
    history = awaited(deciding.export_history)
    replay = awaited(deciding.replay)
    called_tools = awaited(deciding.called_tools)
    set_policy = awaited(deciding.set_policy)
    spending = awaited(limiting.spending)
    freeze = awaited(limiting.freeze)
    unfreeze = awaited(limiting.unfreeze)
    frozen = awaited(limiting.frozen)
    has_secrets = awaited(concealing.has_secrets)
    conceal = awaited(concealing.conceal)
