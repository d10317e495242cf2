"""The public API: `Gate`, and the same operations awaited as `gate.aio`."""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
import re
import weakref
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from effectgate.client import checks, deciding, reporting, submitting
from effectgate.client.decorator import KeyFunction, Tool, gated
from effectgate.client.hosting import Host
from effectgate.client.scope import Parent, Run, Scope, Within, current
from effectgate.client.session import Distant, Session, Steps
from effectgate.engine.book import Book
from effectgate.engine.engine import Engine
from effectgate.errors import InvalidValue, Misuse
from effectgate.journal.sqlite import SqliteStore
from effectgate.views import Attempt, KindName, Permit, Tls

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
# A mistyped address must not open an empty local gate, which would release everything again.
_NOT_A_FILE = re.compile(r"[a-z][a-z0-9+.-]*://|(?:unix|grpcs?):|[^/]*:\d+/?$|:memory:$|$", re.I)
_SIDECARS = "unix:PATH, grpc://HOST:PORT or grpcs://HOST:PORT"


def is_sidecar(url: str | os.PathLike[str]) -> bool:
    return os.fspath(url).startswith(("unix:", "grpc://", "grpcs://"))


@contextmanager
def needing_sidecar() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Misuse(f'A sidecar needs: pip install "effectgate[sidecar]" ({error})') from None


def _as_method(operation: Callable[..., Any], method: F) -> F:
    functools.update_wrapper(method, operation, ("__name__", "__doc__"), ())
    returns = inspect.signature(operation).return_annotation.__args__[-1]
    method.__signature__ = inspect.signature(operation).replace(return_annotation=returns)  # type: ignore[attr-defined]
    return method


def _blocking(
    operation: Callable[Concatenate[Session, P], Steps[T]],
) -> Callable[Concatenate[Gate, P], T]:
    def method(self: Gate, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._session.drive(operation(self._session, *args, **kwargs))

    return _as_method(operation, method)


def _awaited(
    operation: Callable[Concatenate[Session, P], Steps[T]],
) -> Callable[Concatenate[AsyncGate, P], Coroutine[Any, Any, T]]:
    def method(self: AsyncGate, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return self._session.drive_async(operation(self._session, *args, **kwargs))

    return _as_method(operation, method)


class Gate:
    """An admission kernel on a SQLite file or behind a sidecar. Threads and tasks can share one.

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
        elif _NOT_A_FILE.match(os.fspath(url)):
            raise InvalidValue(f"A gate is the path of a SQLite file, or {_SIDECARS}.")
        elif token is not None or tls is not None:
            raise InvalidValue(f"token= and tls= are for a sidecar: {_SIDECARS}. This is a file.")
        else:
            engine = self._engine(url, namespace or "default", create)
        self.namespace = engine.namespace
        self._session = Session(engine, lease_time, self.patience)
        self.aio = AsyncGate(self)
        try:
            # Either call replays the journal, so that damage shows now.
            self.lookup_run("-") if loaded is None else self.set_policy(loaded)
        except BaseException:
            engine.close()
            raise
        weakref.finalize(self, self._session.abandon).atexit = False

    def _engine(self, url: str | os.PathLike[str], namespace: str, create: bool) -> Engine:
        # Only a scratch gate replaces this: no option may set a real gate's clock.
        return Engine(Book(SqliteStore(url, namespace, create=create), namespace))

    def _sidecar(
        self, url: str, token: str | None, namespace: str | None, tls: Tls | None, deadline: float
    ) -> Distant:
        with needing_sidecar():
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
    ) -> Run:
        """Enter or resume a run, for `with` or `async with`.

        Nothing is released to the block after `timeout` seconds. A call that needs a person waits
        `wait` seconds before it raises Held. A run entered inside another is its child, unless
        `parent` says otherwise.
        """
        return Run(self._session, id, parent, timeout, wait, keeps_alive=self)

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

    submit = _blocking(submitting.submit)
    submit_group = _blocking(submitting.submit_group)
    submit_many = _blocking(submitting.submit_many)
    finish = _blocking(reporting.finish)
    fail = _blocking(reporting.fail)
    pause = _blocking(reporting.pause)
    open_attempt = _blocking(reporting.open_attempt)
    end_attempt = _blocking(reporting.end_attempt)
    pending = _blocking(deciding.pending)
    approve = _blocking(deciding.approve)
    reject = _blocking(deciding.reject)
    reuse = _blocking(deciding.reuse)
    wait = _blocking(deciding.wait)
    watch = _blocking(deciding.watch)
    withdraw = _blocking(deciding.withdraw)
    cancel = _blocking(deciding.cancel)
    doubts = _blocking(deciding.doubts)
    resolve = _blocking(deciding.resolve)
    lookup = _blocking(deciding.lookup)
    lookup_hold = _blocking(deciding.lookup_hold)
    lookup_run = _blocking(deciding.lookup_run)
    timeline = _blocking(deciding.timeline)
    verify = _blocking(deciding.verify)
    set_policy = _blocking(deciding.set_policy)


class AsyncGate:
    """A Gate's operations for asyncio. Calls made in one turn of the loop share one commit."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate  # its lease lasts as long as it does
        self._session = gate._session

    async def close(self) -> None:
        await asyncio.to_thread(self._gate.close)

    submit = _awaited(submitting.submit)
    submit_group = _awaited(submitting.submit_group)
    submit_many = _awaited(submitting.submit_many)
    finish = _awaited(reporting.finish)
    fail = _awaited(reporting.fail)
    pause = _awaited(reporting.pause)
    open_attempt = _awaited(reporting.open_attempt)
    end_attempt = _awaited(reporting.end_attempt)
    pending = _awaited(deciding.pending)
    approve = _awaited(deciding.approve)
    reject = _awaited(deciding.reject)
    reuse = _awaited(deciding.reuse)
    wait = _awaited(deciding.wait)
    watch = _awaited(deciding.watch)
    withdraw = _awaited(deciding.withdraw)
    cancel = _awaited(deciding.cancel)
    doubts = _awaited(deciding.doubts)
    resolve = _awaited(deciding.resolve)
    lookup = _awaited(deciding.lookup)
    lookup_hold = _awaited(deciding.lookup_hold)
    lookup_run = _awaited(deciding.lookup_run)
    timeline = _awaited(deciding.timeline)
    verify = _awaited(deciding.verify)
    set_policy = _awaited(deciding.set_policy)
