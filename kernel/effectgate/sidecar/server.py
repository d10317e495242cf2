"""The sidecar's life: start, reload the policy, stop."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from effectgate.client.deciding import PolicySource, load_policy
from effectgate.engine import service
from effectgate.engine.requests import Query
from effectgate.errors import Conflict, GateError, Misuse
from effectgate.policy import Policy
from effectgate.sidecar import unary
from effectgate.sidecar.batch import BatchStream
from effectgate.sidecar.door import Door
from effectgate.sidecar.limits import Limits, Seats
from effectgate.sidecar.listening import Listener, ServerTls, host_and_port
from effectgate.sidecar.observer import Observer, log
from effectgate.sidecar.schema import SERVICE
from effectgate.sidecar.tokens import TokenStore

MAX_MESSAGE_BYTES = 64 << 20
GRACE_SECONDS = 10.0
_ANNOUNCE_SECONDS = 2.0
# Calls that have arrived and not yet been seated or refused.
_MAX_QUEUED_CALLS = 4096
_OPTIONS = {
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # Half of a client's 10 s, so that a ping that comes early is no offence.
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
    "grpc.keepalive_permit_without_calls": 1,
    # A peer that vanished gives its seats back.
    "grpc.keepalive_time_ms": 60_000,
    # A connection needs no token, so one with no call is not kept for ever.
    "grpc.max_connection_idle_ms": 300_000,
}


class _Health(health.HealthServicer):
    def __init__(self) -> None:
        super().__init__()
        self._told_serving: set[object] = set()

    def Watch(self, request: Any, context: Any, send_response_callback: Any = None) -> Any:
        # The library remembers every name that it is asked about, and anyone may ask.
        if request.service not in ("", SERVICE):
            request.service = "unknown"
        return self._noting(super().Watch(request, context), context)

    def _noting(self, responses: Iterator[Any], watcher: object) -> Iterator[Any]:
        try:
            for response in responses:
                is_serving = response.status == health_pb2.HealthCheckResponse.SERVING
                if is_serving:
                    self._told_serving.add(watcher)
                yield response  # gRPC comes back here once it has sent it
                if not is_serving:
                    self._told_serving.discard(watcher)
        finally:
            self._told_serving.discard(watcher)

    def announce_shutdown(self) -> None:
        """Watchers hear of it before their streams are cut."""
        self.enter_graceful_shutdown()
        deadline = time.monotonic() + _ANNOUNCE_SECONDS
        while self._told_serving and time.monotonic() < deadline:
            time.sleep(0.005)


class Server:
    """A sidecar that serves from the moment it is made until `stop`, or the end of `with`.

    `listen` is `unix:PATH` or `HOST:PORT`, where port 0 picks a free one; `url` is what a client
    gives to `Gate`. `policies` is by namespace, and one that has none keeps its stored policy.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        listen: str,
        policies: Mapping[str, PolicySource] | None = None,
        *,
        tls: ServerTls | None = None,
        socket_mode: int = 0o600,
        limits: Limits | None = None,
        metrics: str | None = None,
        observer: Observer | None = None,
    ) -> None:
        listener = Listener(listen, tls, socket_mode)
        metrics_address = None if metrics is None else host_and_port(metrics)
        self._policies = dict(policies or {})
        loaded = {namespace: load_policy(source) for namespace, source in self._policies.items()}
        limits = limits or Limits()
        self.observer = observer or Observer()
        with ExitStack() as stack:
            self.tokens = TokenStore(path)
            stack.callback(self.tokens.close)
            self.door = Door(path, self.tokens, self.observer)
            stack.callback(self.door.close)
            self._seats = Seats(limits, self.door, self.tokens, self.observer)
            self._grpc = grpc.server(
                stack.enter_context(ThreadPoolExecutor(limits.threads, "effectgate-call")),
                interceptors=[self._seats],
                options=list(_OPTIONS.items()),
                maximum_concurrent_rpcs=limits.threads + _MAX_QUEUED_CALLS,
            )
            self._add_services()
            self.metrics_port = metrics_address and self._serve_metrics(stack, *metrics_address)
            # Bound first: a server that finds its address taken must not change the policy.
            self.url = listener.bind(self._grpc)
            try:
                self._open_namespaces(loaded)
            except BaseException:
                self.tokens.close()  # so that no call gets in
                raise
            finally:
                # gRPC gives an address back only if it was started.
                self._grpc.start()
                stack.callback(self._grpc.stop, None)
            self._resources = stack.pop_all()
        log(logging.INFO, "serving", url=self.url, metrics_port=self.metrics_port, pid=os.getpid())

    def _add_services(self) -> None:
        self._batches = BatchStream(self.door, self.observer)
        batch: Any = grpc.stream_stream_rpc_method_handler(self._batches)
        self._stopping = threading.Event()
        methods = {**unary.handlers(self.door, self.observer, self._stopping), "Batch": batch}
        self._grpc.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE, methods)]
        )
        self._health = _Health()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._grpc)

    def _serve_metrics(self, stack: ExitStack, host: str, port: int) -> int:
        registry = prometheus_client.CollectorRegistry()
        registry.register(self.observer)
        prometheus_client.ProcessCollector(registry=registry)
        try:
            http, _ = prometheus_client.start_http_server(port, host, registry)
        except OSError as error:
            raise Conflict(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
        stack.callback(http.server_close)
        stack.callback(http.shutdown)
        return http.server_port

    def _open_namespaces(self, policies: Mapping[str, Policy]) -> None:
        # A replay now shows damage at the start, and spares the first caller the wait.
        for namespace in {token.namespace for token in self.tokens.list() if not token.revoked}:
            self._ask(namespace, service.query(service.lookup_run, "-"))
        for namespace, policy in policies.items():
            self._store(namespace, policy)

    def _store(self, namespace: str, policy: Policy) -> None:
        self._ask(namespace, service.query(service.configure, policy.text, policy.hold_time))

    def _ask(self, namespace: str, query: Query) -> None:
        [reply] = self.door.engine(namespace).execute([query])
        if isinstance(reply, Misuse):
            raise reply

    def reload(self) -> None:
        """Read each policy file again. A namespace whose file is bad keeps the policy it has."""
        for namespace, source in self._policies.items():
            try:
                self._store(namespace, load_policy(source))
            except GateError as error:
                self.observer.policy_reloaded(namespace, error)
            else:
                self.observer.policy_reloaded(namespace, None)

    def stop(self) -> None:
        """Take no more calls, answer those in hand, then cut the streams that are left."""
        if self._stopping.is_set():
            return
        log(logging.INFO, "stopping")
        deadline = time.monotonic() + GRACE_SECONDS
        self._health.announce_shutdown()
        self._grpc.stop(GRACE_SECONDS)
        self._stopping.set()
        self.door.wake_all()
        self._batches.drain()
        self._seats.drain(deadline - time.monotonic())
        self._resources.close()
        log(logging.INFO, "stopped", cut_short=time.monotonic() >= deadline)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
