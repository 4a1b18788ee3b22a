"""Metrics, spans and the access log. They name a request by its route, never by its address, body or error text."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from opentelemetry import propagate, trace
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import Scope

from ..access.quotas import Quotas

access_logger = logging.getLogger("memory_interop.server.access")

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_QUOTAS = ("max-space-bytes", "max-model-calls", "rate-limit")
_SHARES = (0.5, 0.8, 0.95)


class Telemetry:
    def __init__(self, quotas: Quotas) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Usage(quotas))
        ProcessCollector(registry=self.registry)
        self.open_feeds = Gauge("memory_interop_open_feeds", "Change feeds that are open.", registry=self.registry)
        self._requests = Counter(
            "memory_interop_requests", "Requests answered.", ["method", "route", "status"], registry=self.registry
        )
        self._seconds = Histogram(
            "memory_interop_request_seconds",
            "Time to the start of the answer.",
            ["method", "route"],
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self.tracer_provider: trace.TracerProvider = trace.get_tracer_provider()

    @property
    def is_tracing(self) -> bool:
        return not isinstance(self.tracer_provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)

    def record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "_OTHER"
        route, token = getattr(scope.get("route"), "path", "unrouted"), getattr(scope.get("auth"), "id", "-")
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        access_logger.info("%s %s %d %.1f ms token=%s", method, route, status, 1000 * seconds, token)
        if self.is_tracing:
            span = trace.get_current_span()
            span.update_name(f"{method} {route}")
            span.set_attributes(
                {"http.request.method": method, "http.route": route, "http.response.status_code": status}
            )
            if status >= 500:
                span.set_status(trace.StatusCode.ERROR)

    def span(self, scope: Scope) -> AbstractContextManager[object]:
        if not self.is_tracing:
            return nullcontext()
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"] if name[:5] == b"trace"}
        tracer, parent = self.tracer_provider.get_tracer("memory_interop.server"), propagate.extract(headers)
        return tracer.start_as_current_span(
            "request", parent, trace.SpanKind.SERVER, record_exception=False, set_status_on_exception=False
        )


class _Usage(Collector):
    """Sums and counts over the spaces as this server last measured them. A scrape reads nothing from the log."""

    def __init__(self, quotas: Quotas) -> None:
        self._quotas = quotas

    def collect(self) -> Iterator[Metric]:
        sizes, most, counts = self._quotas.sizes.last_seen(), self._quotas.max_space_bytes, self._quotas.counts
        yield GaugeMetricFamily("memory_interop_stored_bytes", "The bytes of all spaces.", sum(sizes))
        yield GaugeMetricFamily("memory_interop_largest_space_bytes", "Of the largest space.", max(sizes, default=0))
        if most is not None:
            yield GaugeMetricFamily("memory_interop_space_quota_bytes", "The quota of each space.", most)
            full = GaugeMetricFamily("memory_interop_full_spaces", "Spaces past a share of it.", labels=["share"])
            for share in _SHARES:
                full.add_metric([str(share)], sum(size >= share * most for size in sizes))
            yield full
        yield CounterMetricFamily("memory_interop_model_calls", "Calls to the chat model.", counts["model_calls"])
        refusals = CounterMetricFamily("memory_interop_quota_refusals", "Requests past a quota.", labels=["quota"])
        for name in _QUOTAS:
            refusals.add_metric([name], counts[name])
        yield refusals


def export_spans_if_asked() -> None:
    """OpenTelemetry's own variables say where to. Without them, nothing leaves the process."""
    if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")):
        return
    try:
        exporter = import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter").OTLPSpanExporter()
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        # Not an error: platforms set these variables for every process.
        warnings.warn(
            "No spans are exported. For that: pip install opentelemetry-exporter-otlp-proto-http", stacklevel=1
        )
        return
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        os.environ.setdefault("OTEL_SERVICE_NAME", "memory-interop")
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
