"""The one way in: from a call's token to its namespace's engine."""

import os
import threading
from collections.abc import Sequence
from copy import copy
from typing import Any

import grpc

from effectgate import errors
from effectgate.engine.book import Book
from effectgate.engine.engine import Engine
from effectgate.engine.requests import Query, Request, Scan
from effectgate.journal.store import open_store
from effectgate.sidecar.access import Inspector
from effectgate.sidecar.observer import Observer
from effectgate.sidecar.tokens import Caller, TokenStore
from effectgate.sidecar.wire import NAMESPACE_HEADER

# The details travel percent-encoded in trailers, and clients drop trailers of over 8 KiB.
_MAX_DETAIL_CHARACTERS = 600
_STATUSES: dict[type, grpc.StatusCode] = {
    errors.Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Stopped: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Misuse: grpc.StatusCode.INVALID_ARGUMENT,
    errors.JournalDamaged: grpc.StatusCode.DATA_LOSS,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
}


def status_of(error: BaseException) -> grpc.StatusCode:
    known = (_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return next(known, grpc.StatusCode.INTERNAL)


def details_of(error: BaseException) -> str:
    return str(error)[:_MAX_DETAIL_CHARACTERS]


class _ObservedEngine(Engine):
    def __init__(self, book: Book, observer: Observer) -> None:
        super().__init__(book)
        self._observer = observer

    def execute(self, requests: Sequence[Request]) -> list[Any]:
        try:
            replies = super().execute(requests)
        except errors.JournalError as error:
            # The message of any other exception may quote an argument.
            is_known = isinstance(error.__cause__, (errors.JournalError, *self._book.store.errors))
            cause = str(error) if is_known else type(error.__cause__).__name__
            self._observer.journal_failed(self.namespace, cause)
            raise
        # On a full disk, reads go on working.
        if self.namespace in self._observer.failing and any(
            type(request) is not Query or request.writes for request in requests
        ):
            self._observer.journal_worked(self.namespace)
        return replies


class Door:
    def __init__(
        self, path: str | os.PathLike[str], tokens: TokenStore, observer: Observer
    ) -> None:
        self._path, self._tokens, self._observer = path, tokens, observer
        self._engines: dict[str, Engine] = {}
        self._inspectors: dict[int, Inspector] = {}
        self._lock = threading.Lock()

    def caller(self, context: grpc.ServicerContext) -> Caller:
        """Who is calling. Aborts the call unless the token is good now."""
        try:
            caller = self._identify(context)
        except errors.JournalError as error:
            self._observer.journal_failed(None, str(error))
            context.abort(status_of(error), details_of(error))
        if self._observer.failing:
            self._observer.journal_worked(None)
        return caller

    def _identify(self, context: grpc.ServicerContext) -> Caller:
        headers = dict(context.invocation_metadata())
        scheme, _, secret = str(headers.get("authorization", "")).partition(" ")
        caller = self._tokens.authenticate(secret) if scheme.lower() == "bearer" else None
        if caller is None:
            context.abort(
                grpc.StatusCode.UNAUTHENTICATED,
                "The token is missing, unknown or revoked. `effectgate token create` makes one.",
            )
        wanted = headers.get(f"{NAMESPACE_HEADER}-bin", headers.get(NAMESPACE_HEADER))
        if wanted not in (None, caller.namespace, caller.namespace.encode()):
            context.abort(
                grpc.StatusCode.PERMISSION_DENIED,
                f"The token {caller.name!r} is for the namespace {caller.namespace!r} only.",
            )
        if caller.number not in self._inspectors:
            self._inspectors[caller.number] = Inspector(
                caller, secret, self.engine(caller.namespace)
            )
        return caller

    def engine(self, namespace: str) -> Engine:
        with self._lock:
            if namespace not in self._engines:
                store = open_store(self._path, namespace, create=True)
                self._engines[namespace] = _ObservedEngine(Book(store, namespace), self._observer)
            return self._engines[namespace]

    def inspector(self, caller: Caller) -> Inspector:
        return self._inspectors[caller.number]

    def execute(self, caller: Caller, requests: Sequence[Request]) -> list[Any]:
        inspector = self.inspector(caller)
        # Checking rewrites a submission, and the caller may send its own again.
        replies = inspector.engine.execute([inspector.check(copy(each)) for each in requests])
        for reply in replies:
            if isinstance(reply, errors.GateError):
                raise reply
        return replies

    def scan(self, caller: Caller, scan: Scan) -> Any:
        inspector = self.inspector(caller)
        return inspector.engine.scan(inspector.check(scan))

    def wake_all(self) -> None:
        with self._lock:
            for engine in self._engines.values():
                engine.bell.ring(None)

    def close(self) -> None:
        with self._lock:
            for engine in self._engines.values():
                engine.close()
