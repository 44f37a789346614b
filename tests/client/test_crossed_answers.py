"""A proxy passes each request on, but hands back the answer to an earlier one."""

import asyncio
from uuid import uuid4

import onceward_client as onceward
import pytest

from tests.support.live import Proxy
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


class Crossing(Proxy):
    def __init__(self, target):
        super().__init__(target, [])
        self.replies, self.wrong = {}, {}

    def cross(self, ending, *, to=None, times=1):
        """The next requests for a path get the last answer that one like it had."""
        self.wrong[to or ending] = [self.replies[ending]] * times

    def answer(self, request):
        reply, ending = self.pass_on(request), request.path.rpartition("/")[2]
        if self.wrong.get(ending):
            return self.wrong[ending].pop()
        self.replies[ending] = reply
        return reply


@pytest.fixture(params=["with ids", "without ids, as from 0.2.0"])
def proxy(request, live):
    with Crossing(live.installed.url) as crossing:
        if request.param != "with ids":
            crossing.keeps = ("Content-Type", "Idempotent-Replayed")
        yield crossing
        assert not any(crossing.wrong.values())


@pytest.fixture
def client(live, proxy):
    with onceward.Client(proxy.url, live.app.token) as opened:
        yield opened


def names(count):
    return [str(uuid4()) for _ in range(count)]


@pytest.mark.parametrize("label", ["key", "reference"])
def test_a_submission_gets_its_own_receipt_and_no_refusal_of_another(live, proxy, client, label):
    a, b, c = names(3)
    first = client.submit("crm", 1, **{label: a})
    proxy.cross("intents")
    second = client.submit("crm", 2, **{label: b})
    with pytest.raises(onceward.KeyReused):
        client.submit("crm", "other", **{label: a})
    proxy.cross("intents")
    third = client.submit("crm", 3, **{label: c})
    rows = [live.app.row(receipt.id) for receipt in (first, second, third)]
    assert [row[label] for row in rows] == [a, b, c]
    assert [live.endpoint.copies[row["id"]] for row in rows] == [1, 1, 1]
    assert second.after_silence


def test_a_key_that_the_channel_makes_is_not_taken_for_anothers(client):
    [a] = names(1)
    receipts = [client.submit("payouts", {"invoice": a}, key=key) for key in names(2)]
    assert receipts[0].id == receipts[1].id


def test_once_runs_each_action_once_and_returns_its_own_result(live, proxy, client):
    effects, (a, b, c) = [], names(3)

    @client.once("sms", key=lambda order: order, strict=False)
    def refund(order, note=""):
        effects.append(order)
        return order

    assert refund(a) == a
    lease = proxy.replies["claims"]
    # Another action's lease, and another action's report.
    proxy.cross("claims")
    proxy.cross("outcome")
    assert refund(b) == b
    # A lease that an earlier call had on this very action.
    proxy.wrong["claims"] = [lease]
    assert refund(a) == a
    # Another action's `key_reused`, which leads to that action's result.
    assert refund(a, "reworded") == a
    proxy.cross("claims")
    assert refund(c) == c
    assert effects == [a, b, c]
    assert [client.find(key=key)[0].state for key in effects] == ["accepted"] * 3


def test_reading_and_cancelling_are_about_the_row_that_was_named(proxy, client):
    keys = names(2)
    a, b = (client.submit("sms", 1, key=key, wait=False) for key in keys)
    client.get(a.id)
    proxy.cross(a.id, to=b.id.upper())
    assert client.get(b.id.upper()).id == b.id
    client.find(key=a.key)
    proxy.cross("intents")
    assert client.find(key=b.key) == [b]
    client.cancel(a.id, reason="Withdrawn.")
    proxy.cross("cancel")
    assert client.cancel(b.id, reason="Withdrawn.").id == b.id


def test_each_item_of_a_batch_gets_its_own_receipt(live, proxy, client):
    for number, keys in enumerate((names(2), names(2), names(3))):
        if number:
            proxy.cross("items")
        items = [onceward.Item(key, "crm", 1) for key in keys]
        receipts = client.submit_batch(uuid4(), items, resume=False)
        assert [receipt.key for receipt in receipts] == keys
    eventually(lambda: all(live.endpoint.copies[receipt.id] for receipt in receipts))
    assert {live.endpoint.copies[receipt.id] for receipt in receipts} == {1}


def test_with_only_anothers_answer_nothing_runs_and_the_error_says_why(live, proxy):
    effects, (a, b) = [], names(2)
    client = onceward.AsyncClient(proxy.url, live.app.token, retry_for=0)

    @client.once("sms", key=lambda order: order)
    async def refund(order):
        effects.append(order)

    asyncio.run(refund(a))
    proxy.cross("claims")
    with pytest.raises(onceward.Unreachable, match="not the answer to this request"):
        asyncio.run(refund(b))
    assert effects == [a]


def test_every_answer_has_its_requests_id(live):
    def echo(path, given, **headers):
        answer = live.app.get(path, headers={"Onceward-Request-Id": given, **headers})
        return answer.status_code, answer.headers.get("Onceward-Request-Id")

    assert echo("/channels", "a-1") == (200, "a-1")
    assert echo("/nowhere", "a-2") == (404, "a-2")
    assert echo("/channels", "a-3", Authorization="Bearer no") == (401, "a-3")
    assert echo("/channels", "a" * 129) == (400, None)
