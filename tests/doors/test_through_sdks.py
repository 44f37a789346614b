"""Clients that we did not write, against a real server, with the manual's own examples."""

import json
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe

from tests.support import node
from tests.support.apis import FakeTwilio
from tests.support.endpoint import LOSE_REPLY, STALL
from tests.support.hosted import API_KEY, REJECT, FakeStripe
from tests.support.manual import blocks, page
from tests.support.processes import Installation
from tests.support.waiting import eventually, program

pytestmark = pytest.mark.slow

MANUAL = page("through.md").partition("## Stripe")[2]
IN_THE_MANUAL = "http://127.0.0.1:8000"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    [refunds] = tomllib.loads(blocks(MANUAL, "toml")[0])["channels"]
    recipes = [tomllib.loads(text)["channels"][0] for text in blocks(page("any-api.md"), "toml")]
    sms = next(recipe for recipe in recipes if recipe["name"] == "sms")
    secrets = {"STRIPE_KEY": API_KEY, **FakeTwilio.secrets}
    with (
        FakeStripe() as fake,
        FakeTwilio() as twilio,
        Installation(tmp_path_factory.mktemp("through"), **secrets) as site,
    ):
        refunds["settings"]["base_url"] = fake.url
        sms["settings"]["base_url"] = f"{twilio.url}/2010-04-01"
        sms["provider"] = "api"
        brief = {"name": "brief", "timeout": "10s", "lease": "11s"}
        refunds["retry_delay"] = "1s"
        site.apply(refunds | {"timeout": "60s"}, refunds | brief, sms)
        site.serve()
        site.stripe, site.twilio, site.base = fake, twilio, f"{site.url}/through/refunds"
        site.app, site.support = site.client(), site.client("--person", "support1")
        yield site


@pytest.fixture
def fake(site, monkeypatch):
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    monkeypatch.setattr(stripe.HTTPClient, "INITIAL_DELAY", 0.01)
    site.stripe.effects.clear()
    site.stripe.requests.clear()
    # So that no look-up finds a refund before the test lets it.
    site.stripe.lagging = True
    return site.stripe


def refunds(site, token=None, retries=2, channel="refunds"):
    base = f"{site.url}/through/{channel}"
    options = {"base_addresses": {"api": base}, "max_network_retries": retries}
    return stripe.StripeClient(token or site.app.token, **options).v1.refunds


def look_up(site, intent):
    site.stripe.effects[0].indexed = True
    site.support.post(f"/intents/{intent}/look-up")
    site.app.reaches(intent, "accepted")


def test_the_manuals_python_example_and_a_read(site, fake):
    fake.lagging = False
    names = {"token": site.app.token}
    exec(blocks(MANUAL, "python")[0].replace(IN_THE_MANUAL, site.url), names)
    [effect] = fake.effects
    assert (names["refund"].id, effect.sent["amount"]) == (effect.id, "1850")
    assert refunds(site).retrieve(effect.id).status == "succeeded"
    assert site.app.token not in "".join(str(request.headers) for request in fake.requests)


def test_python_makes_one_refund_of_a_lost_reply(site, fake):
    fake.will(LOSE_REPLY)
    params, intents = {"charge": "ch_python", "amount": 1850}, set()
    for _ in range(3):
        with pytest.raises(stripe.APIError) as raised:
            refunds(site).create(params)
        assert (raised.value.http_status, raised.value.error.code) == (504, "outcome_unknown")
        intents.add(raised.value.headers["Onceward-Intent-Id"])
    [intent] = intents
    assert len(site.app.get(f"/intents/{intent}/suppressions").json()["items"]) == 8
    look_up(site, intent)
    refund = refunds(site).create(params)
    assert isinstance(refund, stripe.Refund)
    assert [refund.id] == [effect.id for effect in fake.effects]
    assert len(fake.sends) == 1
    assert "/v1/refunds" not in site.log.read_text()


def test_an_sdk_that_times_out_three_times_makes_one_refund(site, fake):
    options = {"base_addresses": {"api": site.base}, "max_network_retries": 0}
    hasty = stripe.StripeClient(
        site.app.token,
        http_client=stripe.HTTPXClient(timeout=0.5, allow_sync_methods=True),
        **options,
    )
    params = {"charge": "ch_slow", "amount": 1850}
    fake.release.clear()
    fake.will(STALL)
    for _ in range(3):
        with pytest.raises(stripe.APIConnectionError):
            hasty.v1.refunds.create(params)
    [effect] = eventually(lambda: fake.effects)
    fake.release.set()
    eventually(
        lambda: len(site.app.get(f"/intents/{effect.tag}/suppressions").json()["items"]) == 2
    )
    site.app.reaches(effect.tag, "accepted")
    assert refunds(site).create(params).id == effect.id
    with pytest.raises(stripe.APIError) as raised:
        refunds(site).create(params)
    assert (raised.value.error.code, len(fake.sends)) == ("awaiting_approval", 1)
    fake.release.clear()


def test_node_makes_one_refund_of_a_lost_reply(site, fake):
    def run(rounds):
        arguments = site.base, site.app.token, "ch_node", rounds
        return json.loads(node.run("stripe_refund.mjs", *arguments))

    assert blocks(MANUAL, "js")[0] in (node.FOLDER / "stripe_refund.mjs").read_text()
    fake.will(LOSE_REPLY)
    errors = run(3)
    said = [(error["type"], error["statusCode"], error["code"]) for error in errors]
    assert said == [("StripeAPIError", 504, "outcome_unknown")] * 3
    [intent] = {error["intent"] for error in errors}
    assert intent in errors[0]["message"]
    look_up(site, intent)
    [refund] = run(1)
    assert [(refund["object"], refund["id"])] == [("refund", e.id) for e in fake.effects]
    assert len(fake.sends) == 1


def test_errors_are_the_sdks_own(site, fake):
    fake.will(REJECT)
    with pytest.raises(stripe.CardError, match=r"No\."):
        refunds(site).create({"charge": "ch_declined"})
    with pytest.raises(stripe.AuthenticationError, match="Onceward token"):
        refunds(site, "sk_test_1").create({"charge": "ch_1"})
    with pytest.raises(stripe.InvalidRequestError, match="no channel named 'refunds'"):
        refunds(site, site.token("--service", "quotes", "--channel", "sms")).create({})
    assert (len(fake.sends), fake.effects) == (1, [])


def test_the_manuals_twilio_request(site):
    command = blocks(MANUAL, "sh")[0].replace(IN_THE_MANUAL, site.url)
    command = command.replace("curl", program("curl"), 1)
    for _ in range(2):
        done = subprocess.run(
            command, shell=True, env={"TOKEN": site.app.token}, capture_output=True, check=True
        )
        assert json.loads(done.stdout) == {"sid": "SM1", "status": "queued"}
    assert site.twilio.effects == [
        {"To": "+15558675310", "From": "+15017122661", "Body": "Shipped"}
    ]


def test_a_web_process_that_dies_in_the_middle_of_its_call(site, fake):
    fake.will(STALL)
    params = {"charge": "ch_killed", "amount": 1850}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(refunds(site, retries=0, channel="brief").create, params)
        [effect] = eventually(lambda: fake.effects)
        for process in site.child("web").children(recursive=True):
            process.kill()
        assert isinstance(first.exception(), stripe.APIConnectionError)
    fake.release.set()
    eventually(site.answers)
    site.app.reaches(effect.tag, "unknown")
    with pytest.raises(stripe.APIError) as raised:
        refunds(site, retries=0, channel="brief").create(params)
    assert (raised.value.http_status, raised.value.error.code) == (504, "outcome_unknown")
    look_up(site, effect.tag)
    assert refunds(site, channel="brief").create(params).id == effect.id
    assert len(fake.sends) == 1
