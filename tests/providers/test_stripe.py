"""What Stripe's objects prove, and the requests of its own SDK."""

import importlib
import re
from pathlib import Path
from urllib.parse import parse_qsl

import jsonschema
import pytest
import stripe

from ledger.providers.kit.events import Inbound
from ledger.providers.kit.stripe.form_encoding import params_from_form
from ledger.providers.kit.stripe.operation import Operation
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.stripe import Stripe
from tests.support.hosted import API_KEY, TAG
from tests.support.hosting import on

ALLOWED = ["/v1/refunds", "/v1/payment_intents/*/capture"]


@on("stripe")
@pytest.mark.parametrize(
    ("status", "state"),
    [
        ("failed", "failed"),
        ("canceled", "failed"),
        ("pending", "accepted"),
        ("requires_action", "accepted"),
        ("unheard_of", "unknown"),
    ],
)
def test_a_refund_is_judged_by_its_status_which_the_page_shows(hosted, team, status, state):
    hosted.fake.status = status
    intent = hosted.send()
    assert (intent.state, intent.attempts.get().provider_id) == (state, hosted.fake.effects[0].id)
    assert f"status is {status}" in team.support.browser.get(intent.get_absolute_url()).text
    assert state == "unknown" or status in intent.result["error"]


@on("stripe")
@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"status": "incomplete"}, "first payment has not succeeded"),
        ({"status": "past_due"}, "has not been paid"),
        ({"status": "active", "pending_update": {"expires_at": 1}}, "does not apply until"),
        ({"status": "active", "pending_update": None}, ""),
    ],
)
def test_an_unpaid_subscription_exists_and_its_row_says_what_is_owed(hosted, team, fields, note):
    hosted.configure(settings={"allowed_paths": ["/v1/subscriptions"]})
    hosted.fake.thing = lambda effect: {"id": "sub_1", "object": "subscription", **fields}
    intent = hosted.send(payload={"path": "/v1/subscriptions", "params": {"customer": "cus_1"}})
    assert (intent.state, "error" in intent.result) == ("accepted", bool(note))
    assert note in team.support.browser.get(intent.get_absolute_url()).text


@on("stripe")
def test_a_subscription_that_is_never_paid_is_a_later_failure(hosted):
    hosted.fake.kind, hosted.fake.status = "subscription", "incomplete_expired"
    body, headers = hosted.event(hosted.fake.act("tag", {}))
    [event] = hosted.channel.adapter.parse_event(Inbound(headers, body.encode()))
    assert hosted.channel.adapter.is_undoing(event, b'{"path": "/v1/subscriptions"}')


@on("stripe")
def test_a_failed_refund_is_no_proof_even_beside_its_earlier_event(hosted, team):
    intent, fake = hosted.unknown(), hosted.fake
    fake.status = "failed"
    hosted.post(hosted.event(fake.effects[0]))
    fake.act(str(intent.id), {}).id = fake.effects[0].id
    statuses, thing = iter(["failed", "pending"]), fake.thing
    fake.thing = lambda effect: {**thing(effect), "status": next(statuses)}
    hosted.look_up()
    row = team.app.row(intent)
    assert (row["state"], "not show success" in row["evidence"][0]["note"]) == ("unknown", True)


@on("stripe")
def test_cancelling_a_refund_succeeds_as_canceled(hosted):
    hosted.configure(settings={"allowed_paths": ["/v1/refunds/*/cancel"]})
    hosted.fake.status = "canceled"
    assert hosted.send(payload={"path": "/v1/refunds/re_1/cancel"}).state == "accepted"


@on("stripe")
def test_a_path_that_takes_no_metadata_is_known_by_its_key(hosted):
    hosted.configure(settings={"allowed_paths": ["/v1/billing/meter_events"]})
    intent = hosted.send(payload={"path": "/v1/billing/meter_events", "params": {"a": "b"}})
    assert (intent.state, hosted.fake.effects[0].key) == ("accepted", str(intent.id))


def test_the_tag_goes_exactly_where_the_sdk_takes_metadata():
    takes = {}
    for file in Path(stripe.__file__).parent.rglob("*_service.py"):
        source = file.read_text()
        for method in source.split("    def ")[1:]:
            if path := re.search(r'self\._request\(\s*"post",\s*"(/v1/[^"]+)"', method):
                name = re.search(r'params: (?:Optional\[\s*)?"(\w+)"', method)[1]
                module = re.search(rf"from ([\w.]+) import \(?\s*{name}\b", source)[1]
                fields = getattr(importlib.import_module(module), name).__annotations__
                takes[re.sub(r"\{\w+\}", "id_1", path[1])] = "metadata" in fields
    making = [o for o in (Operation(path=path) for path in takes) if o.creates]
    assert len(making) > 100
    assert [o.path for o in making if o.takes_tag != takes[o.path]] == []


@on("stripe")
def test_the_sdks_form_becomes_params_that_are_sent_alike(hosted):
    params = {"amount": 1850, "confirm": True, "description": "Grüße & 1+1", "receipt_email": ""}
    params |= {"metadata": {"0": "7", "ok": "true"}, "expand": list("abcdefghijkl")}
    params |= {"items": [{"price": "p", "quantity": 2}], "shipping": {"postal_code": "01067"}}
    client = stripe.StripeClient(API_KEY, base_addresses={"api": hosted.fake.url})
    client.v1.payment_intents.create(params)
    read = params_from_form(hosted.fake.sends[0].body)
    assert read == params
    intent = hosted.send(payload={"path": "/v1/payment_intents", "params": read})
    theirs, ours = (parse_qsl(r.body.decode(), keep_blank_values=True) for r in hosted.fake.sends)
    assert ours == [*theirs, (f"metadata[{TAG}]", str(intent.id))]
    assert params_from_form(b"expand[]=a&expand[]=b&a[1]=x") == {
        "expand": ["a", "b"],
        "a": {"1": "x"},
    }


@pytest.mark.parametrize(
    "form", [b"a=1&a=2", b"a=1&a[b]=2", b"a[b]=1&a=2", b"a=1&a[]=2", b"a[][b]=1", b"a[=1", b"a=%ff"]
)
def test_an_ambiguous_form_is_refused(form):
    with pytest.raises(ValueError, match=r"two values|not named|UTF-8"):
        params_from_form(form)


@pytest.mark.parametrize(
    ("path", "methods"),
    [
        ("/v1/refunds", ["GET", "POST"]),
        ("/v1/payment_intents/pi_1/capture", ["GET", "POST"]),
        ("/v1/refunds/re_1", ["GET"]),
        ("/v1/refunds/re_1/cancel", []),
        ("/v1/refunds/..", []),
        ("/v1/refunds/%2e%2e%2fpayouts", []),
        ("/v1/payment_intents/*/capture", []),
        ("/v1/payouts", []),
    ],
)
def test_what_a_channel_allows_and_its_schema_says(path, methods):
    provider = Stripe(api_key_env="KEY", allowed_paths=ALLOWED)
    assert [m for m in ("GET", "POST", "DELETE") if provider.allows(m, path)] == methods
    schema = jsonschema.Draft202012Validator(provider.payload_schema())
    assert schema.is_valid({"path": path, "params": {"amount": 1}}) == ("POST" in methods)


@on("stripe")
def test_a_get_goes_with_the_channels_key_and_account_alone(hosted):
    path, provider = f"/v1/refunds/{hosted.send().result['id']}", hosted.channel.adapter
    headers = {"authorization": "Bearer caller", "stripe-version": "2026-01-01", "Cookie": "a"}
    response = provider.fetch(path, "expand[0]=charge", headers, Deadline.after(30))
    assert response.json()["id"] == hosted.fake.effects[0].id
    for asked in (("/v1/payouts", "", {}), (path, "a b", {}), (path, "", {"Stripe-Account": "a"})):
        with pytest.raises(ValueError, match=r"^The "):
            provider.fetch(*asked, Deadline.after(30))
    _, request = hosted.fake.requests
    assert request.target == f"{path}?expand[0]=charge"
    assert (request.headers["Stripe-Version"], request.headers["Cookie"]) == ("2026-01-01", None)
