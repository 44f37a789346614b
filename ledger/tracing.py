"""Carrying a caller's `traceparent` to its attempts, which are spans if OpenTelemetry is on."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from ledger.providers.kit.verdict import Outcome, Verdict

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

logger = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_callers: ContextVar[str] = ContextVar("traceparent", default="")
_starting = threading.Lock()


@contextmanager
def called_with(header: str) -> Iterator[None]:
    """One that is not well formed is ignored, as W3C Trace Context asks."""
    token = _callers.set(header if _TRACEPARENT.fullmatch(header) else "")
    try:
        yield
    finally:
        _callers.reset(token)


def callers_traceparent() -> str:
    return _callers.get()


def attempt(parent: str, facts: dict[str, str | int], call: Callable[[str], Verdict]) -> Verdict:
    """`call` is given the `traceparent` to pass on. A span holds no content and no error text."""
    with _starting:
        provider = exporting()
    if provider is None:
        return call(parent)
    from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    w3c, own = TraceContextTextMapPropagator(), dict[str, str]()
    context = w3c.extract({"traceparent": parent})
    span = provider.get_tracer("onceward").start_span(
        "onceward.attempt", context, SpanKind.CLIENT, facts
    )
    try:
        w3c.inject(own, set_span_in_context(span))
        verdict = call(own.get("traceparent", parent))
        span.set_attributes(
            {"onceward.outcome": str(verdict.outcome), "onceward.stage": str(verdict.stage)}
        )
        if verdict.status is not None:
            span.set_attribute("onceward.status", verdict.status)
        if verdict.outcome != Outcome.ACCEPTED:
            span.set_status(StatusCode.ERROR)
        return verdict
    finally:
        span.end()


@cache
def exporting() -> "TracerProvider | None":
    if not any(map(os.environ.get, _ENDPOINTS)):
        return None
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        name = os.environ.get("OTEL_SERVICE_NAME") or "onceward"
        provider = TracerProvider(resource=Resource.create({"service.name": name}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except Exception as error:
        # Sending goes on without it.
        kind = type(error).__name__
        logger.warning(
            "Tracing is off (%s). It needs onceward[otel] and valid OTEL_ settings", kind
        )
        return None
    return provider
