"""The bound on calls in progress. Each takes a thread, so each needs a seat first."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc

from effectgate.sidecar.door import Door
from effectgate.sidecar.observer import Observer
from effectgate.sidecar.schema import SERVICE
from effectgate.sidecar.tokens import Caller, TokenStore

# For health checks and reflection, which need no token.
PUBLIC_SEATS = 16
# For calls on their way to a refusal, which never wait for the client.
_SPARE_THREADS = 16


@dataclass(frozen=True)
class Limits:
    calls: int = 512
    calls_per_token: int = 128

    @property
    def threads(self) -> int:
        return self.calls + PUBLIC_SEATS + _SPARE_THREADS


class Seats(grpc.ServerInterceptor):
    """Runs once for each call, and leaves a stream's messages alone."""

    def __init__(self, limits: Limits, door: Door, tokens: TokenStore, observer: Observer) -> None:
        self._limits, self._door, self._tokens, self._observer = limits, door, tokens, observer
        self._changed = threading.Condition()
        self._by_token: dict[int, set[grpc.ServicerContext]] = {}
        self._public: dict[grpc.ServicerContext, None] = {}  # oldest first
        self._in_hand: set[grpc.ServicerContext] = set()

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: Any
    ) -> Any:
        handler = continuation(handler_call_details)
        if handler is None:
            return None
        # grpcio would have a thread wait for a unary call's message before anyone saw its token.
        # On the wire that call is a stream of one message.
        kind: Any = grpc.stream_unary_rpc_method_handler
        if handler.response_streaming:
            kind = grpc.stream_stream_rpc_method_handler
        return kind(
            partial(self._serve, handler_call_details.method, handler),
            handler.request_deserializer,
            handler.response_serializer,
        )

    def _serve(
        self, path: str, handler: Any, requests: Iterator[Any], context: grpc.ServicerContext
    ) -> Any:
        service, _, method = path.removeprefix("/").partition("/")
        caller = None
        if service == SERVICE:
            caller = self._seat(method, context)
        else:
            self._seat_public(context)
        try:
            if handler.request_streaming:
                return (handler.stream_stream or handler.stream_unary)(requests, context)
            request = next(requests, None)
            if request is None:
                context.abort(grpc.StatusCode.UNIMPLEMENTED, f"{method} takes one message.")
            if handler.response_streaming:
                return handler.unary_stream(request, context)
            if caller is not None:
                with self._changed:
                    self._in_hand.add(context)
            return handler.unary_unary(request, context)
        finally:
            # Not sooner: a cancelled unary call keeps its thread until here.
            leave = partial(self._leave, caller, context)
            if not context.add_callback(leave):
                leave()

    def _seat(self, method: str, context: grpc.ServicerContext) -> Caller:
        caller = None
        try:
            caller = self._door.caller(context)
            with self._changed:
                if refusal := self._why_no_seat(caller):
                    context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, refusal)
                self._by_token.setdefault(caller.number, set()).add(context)
        except Exception:
            status = context.code() or grpc.StatusCode.UNKNOWN  # type: ignore[attr-defined]
            self._observer.served(method, caller, 0, 0.0, status.name, {})
            raise
        return caller

    def _why_no_seat(self, caller: Caller) -> str | None:
        if len(self._by_token.get(caller.number, ())) >= self._limits.calls_per_token:
            return (
                f"This token has {self._limits.calls_per_token} calls and streams open, which is"
                " its limit. Close some, or raise the sidecar's --max-calls-per-token."
            )
        if self._is_full():
            # An idle stream does not notice that its token was revoked.
            for number in self._by_token.keys() & self._tokens.revoked_numbers():
                for context in self._by_token.pop(number):
                    context.cancel()
        if self._is_full():
            return (
                f"The sidecar has {self._limits.calls} calls and streams open, which is its limit."
                " Try again later, or raise its --max-calls."
            )
        return None

    def _is_full(self) -> bool:
        return sum(map(len, self._by_token.values())) >= self._limits.calls

    def _seat_public(self, context: grpc.ServicerContext) -> None:
        """The oldest makes way, so that callers who linger cannot make a health probe fail."""
        with self._changed:
            self._public[context] = None
            if len(self._public) > PUBLIC_SEATS:
                oldest = next(iter(self._public))
                del self._public[oldest]
                oldest.cancel()

    def _leave(self, caller: Caller | None, context: grpc.ServicerContext) -> None:
        with self._changed:
            self._public.pop(context, None)
            self._in_hand.discard(context)
            if caller is not None and (held := self._by_token.get(caller.number)):
                held.discard(context)
                if not held:
                    del self._by_token[caller.number]
            self._changed.notify_all()

    def drain(self, seconds: float) -> None:
        """Wait for the answers to the unary calls in hand to be sent."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_hand, seconds)
