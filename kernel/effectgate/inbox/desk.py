"""One namespace of the gate, as the inbox reads it and decides in it."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from effectgate.client import deciding
from effectgate.client.session import Steps
from effectgate.engine import service
from effectgate.engine.book import Book
from effectgate.engine.docket import Docket
from effectgate.engine.requests import Query
from effectgate.errors import Conflict
from effectgate.gate import Gate
from effectgate.views import Effect, Hold

P = ParamSpec("P")
T = TypeVar("T")


def fingerprint(shown: Hold | Effect) -> str:
    """Of what a page shows. A permit's number tells one doubt of an effect from its next."""
    turn = (shown.id, shown.edit_json) if isinstance(shown, Hold) else shown.permits
    named = turn, shown.run, shown.key, shown.tool, shown.args_json
    return sha256(ascii(named).encode()).hexdigest()


def require_seen(present: Hold | Effect | None, seen: str) -> None:
    if present is None or fingerprint(present) != seen:
        raise Conflict(
            "The call is not the one that was on screen, so nothing was decided."
            " Open it again to see how it stands."
        )


class Desk:
    def __init__(self, path: str | Path, namespace: str) -> None:
        self.gate = Gate(path, namespace=namespace, create=False)
        self.docket = Docket()

    def ask(self, function: Callable[Concatenate[Book, P], T], *args: P.args, **kw: P.kwargs) -> T:
        return self.gate._session.drive(deciding.ask(function, *args, **kw))

    def decide(
        self, operation: Callable[..., Steps[Hold]], hold_id: str, seen: str, **options: Any
    ) -> Hold:
        """Approve, reject or reuse, if the hold still has the fingerprint `seen`."""
        steps = operation(self.gate._session, hold_id, **options)
        return self.gate._session.drive(
            _checked(steps, lambda book: require_seen(service.lookup_hold(book, hold_id), seen))
        )

    def resolve(self, run: str, key: str, seen: str, **options: Any) -> Effect:
        steps = deciding.resolve(self.gate._session, run, key, **options)
        return self.gate._session.drive(
            _checked(steps, lambda book: require_seen(service.lookup(book, run, key), seen))
        )


def _checked(steps: Steps[T], check: Callable[[Book], None]) -> Steps[T]:
    """The check shares the write's transaction, so no other process can come between them."""

    def after_check(book: Book, query: Query) -> Any:
        check(book)
        return query.function(book, *query.args)

    reply: Any = None
    while True:
        try:
            queries: Any = steps.send(reply)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        reply = yield [Query(after_check, (query,), query.writes) for query in queries]
