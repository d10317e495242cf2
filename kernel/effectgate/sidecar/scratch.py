"""Scratch namespaces in a sidecar, for the conformance suite: both ends.

An admin opens a Batch stream with the header `effectgate-scratch: new`. That stream carries orders
instead of batches, and the namespace lasts as long as it does. Batch streams whose header has the
namespace's name are served from it. No order names a namespace, so none can reach a real one.
"""

import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import Annotated, Any

import grpc
import msgspec
from google.protobuf.message import DecodeError
from msgspec import Meta, Struct

from effectgate.client.checks import MAX_SECONDS, sidecar_urls
from effectgate.engine.scratch import ScratchJournals, Trace
from effectgate.errors import GateError, Misuse, Unreachable
from effectgate.journal import native
from effectgate.sidecar import wire
from effectgate.sidecar.access import Inspector
from effectgate.sidecar.address import Address
from effectgate.sidecar.door import Door
from effectgate.sidecar.outbox import FINAL
from effectgate.sidecar.remote import Remote
from effectgate.sidecar.schema import Envelope
from effectgate.sidecar.tokens import Caller, Role
from effectgate.views import Tls

HEADER, NEW = "effectgate-scratch", "new"
MAX_SCRATCHES = 4


class _Name(Struct, tag=True):
    pass


class _Describe(Struct, tag=True):
    pass


class _Advance(Struct, tag=True):
    microseconds: Annotated[int, Meta(ge=0, le=MAX_SECONDS * 1_000_000)]


class _Answer(Struct, tag=True):
    commands: list[dict[str, Any]]
    traces: list[list[tuple[Any, Annotated[int, Meta(ge=0)]]]]  # a time, and a command's number


_Order = _Name | _Describe | _Advance | _Answer
_unpack_order = msgspec.msgpack.Decoder(_Order).decode
_unpack_reply = msgspec.msgpack.Decoder(tuple[Any] | wire.Failure).decode


def _wrapped(value: object) -> bytes:
    message: bytes = Envelope(payload=wire.pack(value)).SerializeToString()
    return message


class Scratches:
    """The server's end."""

    def __init__(self, door: Door) -> None:
        self._door = door
        self._places = threading.Semaphore(MAX_SCRATCHES)
        self._open: dict[tuple[int, object], Inspector] = {}

    def inspector(self, caller: Caller, name: object, context: grpc.ServicerContext) -> Inspector:
        inspector = self._open.get((caller.number, name))
        if inspector is None:
            context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "This token has no such scratch namespace open."
            )
        return inspector

    def drive(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        caller = self._door.caller(context)
        if caller.role is not Role.ADMIN:
            context.abort(
                grpc.StatusCode.PERMISSION_DENIED,
                f"The token {caller.name!r} has the role {caller.role}, and cannot open a scratch"
                " namespace. That takes: admin.",
            )
        if not self._places.acquire(blocking=False):
            context.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"At most {MAX_SCRATCHES} scratch namespaces are open at once. Try again later.",
            )
        with ExitStack() as stack:
            stack.callback(self._places.release)
            name, path = f"scratch-{secrets.token_hex(8)}", "c" if native.is_enabled() else "python"
            journals = stack.enter_context(closing(ScratchJournals(path)))
            engine = stack.enter_context(closing(journals.engine(name)))
            # One label for all, so that metrics neither grow nor count them as a real namespace's.
            inspector = Inspector(replace(caller, namespace="(scratch)"), name, engine)
            self._open[caller.number, name] = inspector
            stack.callback(self._open.pop, (caller.number, name))
            for message in messages:
                self._door.caller(context)
                reply: tuple[object] | wire.Failure
                try:
                    order = _unpack_order(Envelope.FromString(message).payload)
                    reply = (_obey(order, name, journals),)
                except GateError as error:
                    reply = wire.failure(error)
                except (DecodeError, msgspec.DecodeError, ValueError, IndexError, RecursionError):
                    context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Not a scratch gate's order.")
                yield _wrapped(reply)


def _obey(order: _Order, name: str, journals: ScratchJournals) -> object:
    match order:
        case _Describe():
            return journals.describe()
        case _Advance(microseconds):
            journals.advance(microseconds)
        case _Answer(commands, traces):
            return journals.answer([[(time, commands[at]) for time, at in each] for each in traces])
    return name


class RemoteJournals:
    """The client's end, with the methods of `ScratchJournals`. It does not reconnect."""

    def __init__(self, url: str, token: str | None, tls: Tls | None, deadline: float) -> None:
        # Scratch gates live in one sidecar's process.
        self._address, self._deadline = Address(sidecar_urls(url)[0], token, None, tls), deadline
        self._orders: SimpleQueue[bytes | None] = SimpleQueue()
        self._channel = self._address.channel(grpc)
        self._call = self._channel.stream_stream(wire.METHOD)(
            iter(self._orders.get, None), metadata=(*self._address.metadata, (HEADER, NEW))
        )
        try:
            self._name = self._ask(_Name())
        except BaseException:
            self._call.cancel()
            self.close()
            raise
        self._address.metadata += ((HEADER, self._name),)

    def _next(self) -> bytes | None:
        timer = threading.Timer(self._deadline, self._call.cancel)
        timer.start()
        try:
            return next(self._call, None)
        except grpc.RpcError as error:
            is_late = timer.finished.is_set() or error.code() is grpc.StatusCode.CANCELLED
            cause = f"no answer in {self._deadline:g} seconds" if is_late else error.details()
            raise FINAL.get(error.code(), Unreachable)(f"{self._address.url}: {cause}") from None
        finally:
            timer.cancel()

    def _ask(self, order: _Order) -> Any:
        self._orders.put(_wrapped(order))
        if (message := self._next()) is None:
            raise Misuse("This scratch gate is closed.")
        reply = _unpack_reply(Envelope.FromString(message).payload)
        if isinstance(reply, wire.Failure):
            raise wire.error_of(reply)
        return reply[0]

    def answer(self, traces: Sequence[Trace]) -> list[list[dict[str, Any]]]:
        # Traces share their commands, and the sidecar checks each distinct one once.
        known: dict[int, tuple[int, Any]] = {}
        numbered = [
            [(time, known.setdefault(id(each), (len(known), each))[0]) for time, each in trace]
            for trace in traces
        ]
        commands = [dict(command) for _, command in known.values()]
        verdicts: list[list[dict[str, Any]]] = self._ask(_Answer(commands, numbered))
        return verdicts

    def engine(self) -> Remote:
        remote = Remote(self._address, self._deadline)
        if remote.namespace != self._name:
            remote.close()
            raise Misuse(f"A proxy before {self._address.url} drops the header {HEADER}.")
        return remote

    def advance(self, microseconds: int) -> None:
        self._ask(_Advance(microseconds))

    def describe(self) -> dict[str, dict[str, str]]:
        about: dict[str, dict[str, str]] = self._ask(_Describe())
        return about

    def close(self) -> None:
        """Returns once the sidecar has deleted the namespace."""
        self._orders.put(None)
        with self._channel, suppress(GateError):
            self._next()
