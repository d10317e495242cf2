"""What a sidecar tells its operator: logs, metrics and spans. Argument values never get here."""

import json
import logging
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from effectgate.sidecar.tokens import Caller

logger = logging.getLogger("effectgate.sidecar")

_BUCKET_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)
_QUIET_SECONDS = 1.0
_NO_SPAN = nullcontext()


def log(level: int, event: str, **fields: object) -> None:
    logger.log(level, event, extra={"fields": fields})


class JsonFormatter(logging.Formatter):
    """One line of ASCII for each record."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Another library's message may quote an exception, and so an argument's value.
            "event": record.getMessage() if record.name == logger.name else record.name,
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            line["exception"] = record.exc_info[0].__name__
        return json.dumps(line, default=str)


def _identity(caller: Caller | None) -> dict[str, str]:
    if caller is None:
        return {}
    return {"caller": caller.name, "role": caller.role.value, "namespace": caller.namespace}


def _tracer() -> Any:
    if not (find_spec("opentelemetry") and find_spec("opentelemetry.trace")):
        return None
    from opentelemetry import trace

    # The API alone records nothing, yet its spans take time.
    provider = trace.get_tracer_provider()
    is_idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_idle else provider.get_tracer("effectgate")


class _Tally:
    """Plain numbers under one lock: prometheus_client's own would take a lock for each."""

    __slots__ = ("buckets", "quiet_until", "requests", "seconds", "verdicts")

    def __init__(self) -> None:
        self.buckets = [0] * (len(_BUCKET_SECONDS) + 1)
        self.requests = 0
        self.seconds = self.quiet_until = 0.0
        self.verdicts: defaultdict[str, int] = defaultdict(int)


class Observer(Collector):
    """Spans go to `tracer`, or else to the OpenTelemetry provider that is set by now."""

    def __init__(self, tracer: Any = None) -> None:
        self._tracer = tracer or _tracer()
        self._lock = threading.Lock()
        self._tallies: defaultdict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        self._reloads = Counter(ok=0, failed=0)
        self._open_streams = 0
        self.failing: set[str | None] = set()  # namespaces, and None for the tokens

    def served(
        self,
        method: str,
        caller: Caller | None,
        requests: int,
        seconds: float,
        status: str,
        verdicts: Mapping[str, int],
    ) -> None:
        """Count one batch or call. `status` is the name of a gRPC status code."""
        with self._lock:
            tally = self._tallies[caller.namespace if caller else "", method, status]
            tally.buckets[bisect_left(_BUCKET_SECONDS, seconds)] += 1
            tally.requests += requests
            tally.seconds += seconds
            for kind, count in verdicts.items():
                tally.verdicts[kind] += count
            # Anyone can be refused as often as they like, and must not fill the log by it.
            level = logging.DEBUG
            if status != "OK" and time.monotonic() >= tally.quiet_until:
                level, tally.quiet_until = logging.WARNING, time.monotonic() + _QUIET_SECONDS
        if logger.isEnabledFor(level):
            work = {"requests": requests, "seconds": round(seconds, 6), "verdicts": dict(verdicts)}
            log(level, "call", method=method, status=status, **_identity(caller), **work)

    def span(
        self, method: str, caller: Caller | None, metadata: Iterable[Any] | None
    ) -> AbstractContextManager[object]:
        """A span under the `traceparent` in the call's metadata, if there is one."""
        if self._tracer is None:
            return _NO_SPAN
        from opentelemetry import propagate, trace

        attributes = {f"effectgate.{name}": value for name, value in _identity(caller).items()}
        span: AbstractContextManager[object] = self._tracer.start_as_current_span(
            f"effectgate.v1.Gate/{method}",
            context=propagate.extract(dict(metadata or ())),
            kind=trace.SpanKind.SERVER,
            attributes={"rpc.system": "grpc", "rpc.method": method, **attributes},
            # An error's message may quote an argument.
            record_exception=False,
            set_status_on_exception=False,
        )
        return span

    def stream_opened(self) -> None:
        with self._lock:
            self._open_streams += 1

    def stream_closed(self) -> None:
        with self._lock:
            self._open_streams -= 1

    def policy_reloaded(self, namespace: str, error: Exception | None) -> None:
        with self._lock:
            self._reloads["failed" if error else "ok"] += 1
        if error:
            log(logging.ERROR, "policy_kept", namespace=namespace, error=str(error))
        else:
            log(logging.INFO, "policy_loaded", namespace=namespace)

    def journal_failed(self, namespace: str | None, cause: str) -> None:
        with self._lock:
            if namespace not in self.failing:
                self.failing.add(namespace)
                log(logging.ERROR, "journal_failed", namespace=namespace, error=cause)

    def journal_worked(self, namespace: str | None) -> None:
        with self._lock:
            if namespace in self.failing:
                self.failing.remove(namespace)
                log(logging.INFO, "journal_recovered", namespace=namespace)

    def collect(self) -> Iterator[Metric]:
        labels = ["namespace", "method", "status"]
        durations = HistogramMetricFamily(
            "effectgate_call_seconds", "Time to answer a call or batch.", labels=labels
        )
        requests = CounterMetricFamily(
            "effectgate_requests", "Requests in those calls and batches.", labels=labels
        )
        verdicts = CounterMetricFamily(
            "effectgate_verdicts", "Verdicts given.", labels=["namespace", "verdict"]
        )
        reloads = CounterMetricFamily(
            "effectgate_policy_reloads", "Policy files read again.", labels=["outcome"]
        )
        bounds = [*map(str, _BUCKET_SECONDS), "+Inf"]
        given: Counter[tuple[str, str]] = Counter()
        with self._lock:
            for key, tally in self._tallies.items():
                buckets = list(zip(bounds, accumulate(tally.buckets), strict=True))
                durations.add_metric(key, buckets, tally.seconds)
                requests.add_metric(key, tally.requests)
                given.update({(key[0], kind): count for kind, count in tally.verdicts.items()})
            for outcome, count in self._reloads.items():
                reloads.add_metric([outcome], count)
        for pair, count in given.items():
            verdicts.add_metric(pair, count)
        streams = GaugeMetricFamily("effectgate_open_streams", "Open streams.", self._open_streams)
        yield from (durations, requests, verdicts, reloads, streams)
