"""The handlers of every method but Batch. They drive an operation's steps through the door."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from effectgate.client import checks, deciding
from effectgate.client.session import Sleep, Steps
from effectgate.engine.requests import Scan
from effectgate.errors import GateError, InvalidValue, Unavailable
from effectgate.sidecar import schema
from effectgate.sidecar.door import Door, details_of, status_of
from effectgate.sidecar.messages import message_of
from effectgate.sidecar.observer import Observer
from effectgate.sidecar.operations import UNARY, Visit
from effectgate.sidecar.tokens import Caller
from effectgate.views import Verdict

T = TypeVar("T")


class _Exchange:
    """One authenticated call."""

    def __init__(
        self, door: Door, context: grpc.ServicerContext, stopping: threading.Event
    ) -> None:
        self._door, self._context, self._stopping = door, context, stopping
        self.caller = door.caller(context)
        self.visit = Visit(door.engine(self.caller.namespace), self.caller.name)
        self.verdicts: Counter[str] = Counter()

    def drive(self, steps: Steps[T]) -> T:
        reply: Any = None
        bell = self._door.engine(self.caller.namespace).bell
        rings = bell.rings
        while True:
            try:
                step = steps.send(reply)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            if isinstance(step, Sleep):
                woken = threading.Event()
                with bell.waking(step.on and step.on[0], rings, woken.set):
                    woken.wait(0 if self._stopping.is_set() else step.seconds)
                self.check_standing()
            elif isinstance(step, Scan):
                reply = [self._door.scan(self.caller, step)]
            else:
                rings = bell.rings
                reply = self._door.execute(self.caller, step)
                self.verdicts.update(each.kind for each in reply if isinstance(each, Verdict))

    def check_standing(self) -> None:
        """End the call if its caller has left, its token is revoked or the server is stopping."""
        if not self._context.is_active():
            self._context.abort(grpc.StatusCode.CANCELLED, "The caller has left.")
        if self._stopping.is_set():
            raise Unavailable("The sidecar is stopping. Call again when it is back.")
        self._door.caller(self._context)


class _Handlers:
    def __init__(self, door: Door, observer: Observer, stopping: threading.Event) -> None:
        self._door, self._observer, self._stopping = door, observer, stopping

    def unary(self, method: str, data: bytes, context: grpc.ServicerContext) -> bytes:
        with self._serving(method, context) as exchange:
            view = exchange.drive(UNARY[method](exchange.visit, _request(method, data)))
            return _reply(method, view)

    def watch(self, data: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        with self._serving("Watch", context) as exchange:
            after = _request("Watch", data).after
            self._observer.stream_opened()
            try:
                context.send_initial_metadata(())  # tells the caller that it is being served
                while True:
                    steps = deciding.watch(exchange.visit, after, wait=checks.MAX_SECONDS)
                    for change in exchange.drive(steps):
                        exchange.check_standing()
                        yield _reply("Watch", change)
                        after = change.cursor
            finally:
                self._observer.stream_closed()

    @contextmanager
    def _serving(self, method: str, context: Any) -> Iterator[_Exchange]:
        started, status = time.perf_counter(), grpc.StatusCode.CANCELLED
        caller: Caller | None = None
        verdicts: Counter[str] = Counter()
        try:
            exchange = _Exchange(self._door, context, self._stopping)
            caller, verdicts = exchange.caller, exchange.verdicts
            with self._observer.span(method, caller, context.invocation_metadata()):
                yield exchange
            status = grpc.StatusCode.OK
        except GateError as error:
            status = status_of(error)
            context.abort(status, details_of(error))
        except Exception:
            status = context.code() or grpc.StatusCode.UNKNOWN  # an abort has set the code
            raise
        finally:
            seconds = time.perf_counter() - started
            self._observer.served(method, caller, 1, seconds, status.name, verdicts)


def _request(method: str, data: bytes) -> Any:
    """Parsed here, since grpcio would answer INTERNAL, and before the token had been checked."""
    name = schema.METHODS[method].input_type.name
    try:
        return schema.MESSAGES[name].FromString(data)
    except DecodeError:
        raise InvalidValue(f"The request is not a valid {name} of gate.proto.") from None


def _reply(method: str, view: object) -> bytes:
    data: bytes = message_of(schema.METHODS[method].output_type, view).SerializeToString()
    return data


def handlers(
    door: Door, observer: Observer, stopping: threading.Event | None = None
) -> dict[str, "grpc.RpcMethodHandler[bytes, bytes]"]:
    """By method name. Setting `stopping` ends Watch streams and waits with UNAVAILABLE."""
    serve = _Handlers(door, observer, stopping or threading.Event())
    return {
        **{name: grpc.unary_unary_rpc_method_handler(partial(serve.unary, name)) for name in UNARY},
        "Watch": grpc.unary_stream_rpc_method_handler(serve.watch),
    }
