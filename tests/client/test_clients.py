"""The Python clients, against a running server whose provider loses acknowledgements."""

import asyncio
from datetime import date
from decimal import Decimal
from uuid import uuid4

import onceward_client as onceward
import pytest
from django.core.mail import EmailMessage
from onceward_client import operations
from onceward_client.django import EmailBackend

from tests.support.endpoint import LOSE_REPLY
from tests.support.live import Proxy, mails
from tests.support.server import Reply, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_unknown_is_a_result_and_refusals_have_names(live, client):
    live.endpoint.will(LOSE_REPLY)
    receipt = client.submit("crm", {"amount": Decimal("10.10")}, key='a "key"', reference="INV-1")
    assert (receipt.state, receipt.next_action, receipt.key) == (
        "unknown",
        "do_not_resend",
        'a "key"',
    )
    assert live.endpoint.effects[-1].body == b'{"amount":10.10}'
    assert client.wait(receipt.id) == client.get(receipt.id) == receipt
    for refusal, call in (
        (onceward.KeyReused, lambda: client.submit("crm", 2, key=receipt.key)),
        (onceward.TwinUnresolved, lambda: client.submit("crm", 2, reference="INV-1")),
        (onceward.KeyRequired, lambda: client.submit("crm", 2)),
        (onceward.InvalidRequest, lambda: client.submit("quote-mail", 2, key="k")),
        (onceward.NotFound, lambda: client.submit("nope", 2, key="k")),
        (onceward.Conflict, lambda: client.cancel(receipt.id, reason="No.")),
        (onceward.Unauthenticated, lambda: onceward.Client(live.installed.url, "x").get("1")),
        (
            onceward.Unreachable,
            lambda: onceward.Client(f"http://127.0.0.1:{free_port()}", "x", retry_for=0).get("1"),
        ),
    ):
        with pytest.raises(refusal):
            call()
    live.endpoint.will(Reply(429, headers={"Retry-After": "3600"}))
    waiting = client.submit("crm", 3, key="later")
    assert client.wait(waiting.id, timeout=0.2).is_pending
    assert client.cancel(waiting.id, reason="Withdrawn.").state == "closed"


def test_a_proxy_that_drops_oncewards_replies_causes_no_duplicate(live):
    async def asynchronously(url):
        async with onceward.AsyncClient(url, live.app.token) as client:
            return await client.submit("crm", 1, key="async")

    for send in (
        lambda url: onceward.Client(url, live.app.token).submit("crm", 1, key="sync"),
        lambda url: asyncio.run(asynchronously(url)),
    ):
        with Proxy(
            live.installed.url, [None, Reply(502), b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"]
        ) as proxy:
            receipt = send(proxy.url)
        assert (receipt.state, len(proxy.requests), live.endpoint.copies[receipt.id]) == (
            "accepted",
            4,
            1,
        )


def test_a_try_that_went_unanswered_is_never_reported_as_not_sent(live):
    revoked = {"code": "unauthenticated", "status": 401}
    refusal = Reply(401, revoked, {"Content-Type": "application/problem+json"})
    with Proxy(live.installed.url, [None, refusal]) as proxy, pytest.raises(onceward.Unreachable):
        onceward.Client(proxy.url, live.app.token).submit("crm", 1, key="revoked")
    with Proxy(live.installed.url, [None]) as proxy:
        backend = EmailBackend(url=proxy.url, token=live.app.token, channel="quote-mail")
        live.mail.faults.clear()
        message = EmailMessage("Lost reply", "Hi", "a@example.com", ["b@example.com"])
        assert [backend.send_messages([message]) for _ in range(2)] == [1, 0]
    assert len(mails(live, "Lost reply")) == 1


def test_a_batch_resumes_from_its_checkpoint(live, client):
    rest = {"by": "Zoë\n", "at": date(2027, 1, 1), "sums": [Decimal("1.50"), 0.1]}
    items = [
        onceward.Item(f"i{n}", "crm" if n != 60 else "nope", {"n": n, **rest}) for n in range(100)
    ]
    client.submit_batch("run/1", items[:57])
    with Proxy(live.installed.url, [None]) as proxy:
        outcomes = onceward.Client(proxy.url, live.app.token).submit_batch("run/1", items)
    assert (len(proxy.requests[-1].json["items"]), proxy.requests[-1].json["resume"]) == (43, True)
    assert isinstance(outcomes.pop(60), onceward.NotFound)
    assert [outcome.key for outcome in outcomes] == [f"i{n}" for n in range(100) if n != 60]
    eventually(lambda: all(live.endpoint.copies[outcome.id] for outcome in outcomes))
    assert {live.endpoint.copies[outcome.id] for outcome in outcomes} == {1}
    edited, same = client.submit_batch("run/1", [onceward.Item("i0", "crm", "new"), items[1]])
    assert (type(edited), same.id) == (onceward.KeyReused, outcomes[1].id)


def test_a_batch_that_is_refused_halfway_keeps_its_receipts(live, monkeypatch):
    monkeypatch.setattr(operations, "_chunks", lambda items: ([item] for item in items))
    items = [onceward.Item("small", "crm", 1), onceward.Item("large", "crm", "x" * (26 << 20))]
    with onceward.Client(live.installed.url, live.app.token) as client:
        small, large = client.submit_batch("halfway", items)
    assert (live.app.reaches(small.id, "accepted")["key"], large.code) == ("small", "too_large")


def test_a_key_can_be_a_uuid_or_an_integer(live, client):
    for key in (uuid4(), 0):
        first = client.submit("crm", 1, key=key, reference=f"K-{key}")
        assert first.key == str(key)
        assert client.find(key=key) == client.find(reference=f"K-{key}", channel="crm") == [first]
        assert client.find(key=key, channel="orders") == []
    for wrong in (True, 1.5, object()):
        with pytest.raises(TypeError, match="a string, an integer or a UUID"):
            client.submit("crm", 1, key=wrong)
    with pytest.raises(ValueError, match="not blank"):
        client.find(key="")
    batch, items = uuid4(), [onceward.Item(key, "crm", 1) for key in (uuid4(), 41, 42)]
    client.submit_batch(batch, items[:2])
    with Proxy(live.installed.url, []) as proxy:
        outcomes = onceward.Client(proxy.url, live.app.token).submit_batch(batch, items)
    assert [item["key"] for item in proxy.requests[-1].json["items"]] == ["42"]
    assert [outcome.key for outcome in outcomes] == [str(item.key) for item in items]
    eventually(lambda: all(live.endpoint.copies[outcome.id] for outcome in outcomes))
