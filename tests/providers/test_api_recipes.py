"""Each recipe, as the manual prints it, against a fake of its API."""

import json
import re
import time
import tomllib
from urllib.parse import urlsplit

import pytest

from console.config import save
from console.config.specs import Configuration
from ledger.providers.kit.auth import oauth
from ledger.providers.kit.generic_http.declared_proof import ACCEPTED_STATUSES
from ledger.sending import dispatch
from tests.support.apis import FakeGitHub, FakeGitLab, FakeShop, FakeSlack, FakeTwilio
from tests.support.endpoint import LOSE_REPLY
from tests.support.manual import blocks, page
from tests.support.server import Reply

PAGE = page("any-api.md")
FAKES = {"An example": FakeShop, "Slack": FakeSlack, "Twilio": FakeTwilio}
FAKES |= {"GitHub issues": FakeGitHub, "GitLab issues": FakeGitLab}


@pytest.fixture
def recipe(request, team, monkeypatch):
    section = PAGE.partition(f"## {request.param}\n")[2]
    oauth._tokens.cache_clear()
    with FAKES[request.param]() as fake:
        for name, value in fake.secrets.items():
            monkeypatch.setenv(name, value)
        toml = re.sub(r'https://[^/"]+', fake.url, blocks(section, "toml")[0])
        [spec] = Configuration.model_validate(tomllib.loads(toml)).channels
        spec.settings["base_url"] = fake.url + urlsplit(spec.settings["base_url"]).path
        yield fake, save.channel(spec), json.loads(blocks(section, "json")[0])


@pytest.mark.parametrize("recipe", FAKES, indirect=True)
def test_a_recipe_acts_once_and_a_lost_reply_is_not_sent_again(team, recipe):
    fake, channel, payload = recipe
    sent = team.send(channel, payload, key="first")
    assert (sent.state, sent.result["id"]) == ("accepted", fake.first_id)
    fake.script.append(LOSE_REPLY)
    lost = team.send(channel, payload, key="second")
    for key in ("first", "second"):
        team.app.submit(channel, payload, key=key)
    dispatch.drain(channel.id)
    assert (team.app.state(lost), fake.effects) == ("unknown", [payload["body"]] * 2)
    assert channel.guarantee.terms.key_retention is None


@pytest.mark.parametrize(
    ("recipe", "reply", "state"),
    [
        ("Slack", Reply(200, {"ok": False, "error": "channel_not_found"}), "failed"),
        ("Slack", Reply(200, {"ok": False, "error": "internal_error"}), "unknown"),
        ("Slack", Reply(200, {"ok": False, "error": "fatal_error"}), "unknown"),
        ("Slack", Reply(429, {"ok": False, "error": "ratelimited"}), "queued"),
        ("Twilio", Reply(400, {"code": 21611}), "failed"),
        ("Twilio", Reply(429, {"code": 20429}), "queued"),
        ("GitHub issues", Reply(403, headers={"Retry-After": "60"}), "queued"),
        ("GitHub issues", Reply(403, {"message": "Resource not accessible"}), "failed"),
        ("GitHub issues", Reply(410), "failed"),
        ("GitHub issues", Reply(503), "unknown"),
        ("An example", Reply(412), "failed"),
    ],
    indirect=["recipe"],
)
def test_a_recipe_reads_its_providers_errors(team, recipe, reply, state):
    fake, channel, payload = recipe
    fake.script.append(reply)
    assert (team.send(channel, payload).state, fake.effects) == (state, [])


@pytest.mark.parametrize("recipe", ["GitHub issues"], indirect=True)
def test_a_rate_limit_is_waited_out(team, recipe):
    fake, channel, payload = recipe
    reset, secondary = int(time.time()) + 3000, {"message": "You hit a secondary rate limit."}
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}
    for reply, seconds in (
        (Reply(403, headers=spent), 3000),
        (Reply(429, headers=spent | {"X-RateLimit-Reset": reset * 1000}), 3000),
        (Reply(403, secondary, spent | {"X-RateLimit-Remaining": "4000"}), 60),
        (Reply(429, secondary), 60),
        (Reply(429, headers={"RateLimit-Reset": "600"}), 600),
        (Reply(429, headers={"RateLimit": '"hour";r=0;t=900'}), 900),
        (Reply(429, headers={"Retry-After": "9" * 400}), 86_400),
    ):
        fake.script.append(reply)
        intent = team.send(channel, payload)
        waits = (intent.due_at - intent.attempts.get().ended_at).total_seconds()
        assert (intent.state, waits) == ("queued", pytest.approx(seconds, rel=0.05))


def test_the_page_has_no_untested_recipe_and_lists_every_word_for_yes():
    assert len(blocks(PAGE, "toml")) == len(FAKES) + 1
    listed = PAGE.partition("`accepted_statuses`")[2].partition(";")[0]
    assert set(re.findall(r"`(\w+)`", listed)) == ACCEPTED_STATUSES
