import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ledger import tracing
from ledger.sending import dispatch
from tests.support.endpoint import LOSE_REPLY, FakeEndpoint

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{CALLER}-01"


@pytest.fixture(autouse=True)
def _afresh():
    tracing.exporting.cache_clear()
    yield
    tracing.exporting.cache_clear()


def send(team, traceparent):
    channel = team.channel()
    body = {"channel": channel.name, "payload": {"n": "private"}, "reference": traceparent}
    team.app.request("POST", "/intents", body, Prefer="respond-async", traceparent=traceparent)
    dispatch.drain(channel.id)


def test_only_a_well_formed_traceparent_is_passed_on(team, provider):
    for header in (PARENT, "nonsense", f"00-{'0' * 32}-{CALLER}-01"):
        send(team, header)
    assert [r.headers["traceparent"] for r in provider.requests] == [PARENT, None, None]


def test_an_attempt_is_a_span_between_the_caller_and_the_provider(team, provider, monkeypatch):
    provider.will(LOSE_REPLY)
    with FakeEndpoint() as collector:
        collector.otherwise = 200
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        send(team, PARENT)
        tracing.exporting().shutdown()
    [export] = collector.requests
    [span] = (
        ExportTraceServiceRequest.FromString(export.body).resource_spans[0].scope_spans[0].spans
    )
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, CALLER)
    assert provider.requests[0].headers["traceparent"] == f"00-{TRACE}-{span.span_id.hex()}-01"
    assert {a.key: a.value.string_value for a in span.attributes}["onceward.outcome"] == "unknown"
    assert b"private" not in export.body


def test_sending_goes_on_without_the_extra(team, provider, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", provider.url)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    send(team, PARENT)
    assert [effect.headers["traceparent"] for effect in provider.effects] == [PARENT]
    assert "onceward[otel]" in caplog.text
