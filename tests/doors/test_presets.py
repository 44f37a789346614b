"""Each preset, through the door, with its provider's SDKs for Python and for Node."""

import json
import tomllib
from contextlib import ExitStack

import github
import gitlab
import pytest
import slack_sdk
from twilio.rest import Client as Twilio

from tests.support import node
from tests.support.apis import FakeGitHub, FakeGitLab, FakeSlack, FakeTwilio
from tests.support.endpoint import LOSE_REPLY
from tests.support.manual import blocks, page
from tests.support.processes import Installation

pytestmark = pytest.mark.slow

FAKES = {"slack": FakeSlack, "twilio": FakeTwilio, "github": FakeGitHub, "gitlab": FakeGitLab}
RECIPIENTS = {"slack": "C1", "twilio": "+15558675310", "github": "/repos/example/shop/issues"}
RECIPIENTS["gitlab"] = "/projects/example%2Fshop/issues"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    recipes = [tomllib.loads(text)["channels"][0] for text in blocks(page("any-api.md"), "toml")]
    secrets = {name: value for fake in FAKES.values() for name, value in fake.secrets.items()}
    with ExitStack() as stack:
        site = stack.enter_context(Installation(tmp_path_factory.mktemp("presets"), **secrets))
        site.fakes = {name: stack.enter_context(fake()) for name, fake in FAKES.items()}
        channels = [recipe for recipe in recipes if recipe.get("preset") in FAKES]
        for channel in channels:
            fake = site.fakes[channel["preset"]]
            channel |= {"name": channel["preset"], "provider": "api"}
            channel["settings"]["base_url"] = fake.url + fake.base_path
        site.apply(*channels)
        site.serve()
        site.app = site.client()
        yield site


def with_python(sdk, base, token, text):
    try:
        if sdk == "slack":
            return slack_sdk.WebClient(token, f"{base}/").chat_postMessage(channel="C1", text=text)[
                "ts"
            ]
        if sdk == "twilio":
            client = Twilio("ACXXXXXXXX", token)
            client.api.base_url = base
            return client.messages.create(to="+15558675310", from_="+15017122661", body=text).sid
        if sdk == "github":
            quick = {"seconds_between_requests": 0, "seconds_between_writes": 0}
            repo = github.Github(auth=github.Auth.Token(token), base_url=base, **quick).get_repo(
                "example/shop"
            )
            repo.create_issue(text)
            return len(list(repo.get_issues()))
        project = gitlab.Gitlab(base, private_token=token).projects.get("example/shop")
        assert project.web_url == "https://gitlab.example/example/shop"
        issues = (
            gitlab.Gitlab(base, private_token=token).projects.get("example/shop", lazy=True).issues
        )
        issues.create({"title": text})
        return len(issues.list(get_all=True))
    except Exception as error:
        return str(error)


def with_node(*arguments):
    return json.loads(node.run("presets.mjs", *arguments))


@pytest.mark.parametrize("act", [with_python, with_node])
@pytest.mark.parametrize("sdk", FAKES)
def test_an_sdk_acts_once_follows_links_and_stops_at_an_unknown(site, sdk, act):
    fake, door = site.fakes[sdk], (sdk, f"{site.url}/through/{sdk}", site.app.token)
    fake.effects.clear()
    answers = [act(*door, f"{act.__name__} {n}") for n in range(2)]
    expected = {"slack": ["1503435956.000001", "1503435956.000002"], "twilio": ["SM1", "SM2"]}
    assert answers == expected.get(sdk, [1, 2])
    fake.script.append(LOSE_REPLY)
    assert (
        "may have been carried out" in (said := act(*door, act.__name__))
        or "onceward_outcome_unknown" in said
    )
    row = site.app.row(
        site.app.get(f"/intents?channel={sdk}&state=unknown").json()["items"][0]["id"]
    )
    assert (row["recipient"], len(fake.effects)) == (RECIPIENTS[sdk], 3)
    assert site.app.get(f"/intents/{row['id']}/suppressions").json()["items"] == []
    assert site.app.token not in str([(r.target, str(r.headers), r.body) for r in fake.requests])


@pytest.mark.parametrize("act", [with_python, with_node])
@pytest.mark.parametrize("sdk", FAKES)
def test_a_job_that_runs_again_after_its_call_succeeded_acts_once(site, sdk, act):
    fake, door = site.fakes[sdk], (sdk, f"{site.url}/through/{sdk}", site.app.token)
    fake.effects.clear()
    first, again = (act(*door, f"a job {act.__name__}") for _ in range(2))
    assert (again, len(fake.effects)) == (first, 1)


def test_a_slack_line_meant_twice_is_named_or_asked_about(site):
    fake, base = site.fakes["slack"], f"{site.url}/through/slack"
    fake.effects.clear()
    for key in ("monday", "tuesday", "tuesday"):
        named = slack_sdk.WebClient(site.app.token, f"{base}/", headers={"Onceward-Key": key})
        named.chat_postMessage(channel="C1", text="Backed up.")
    assert len(fake.effects) == 2
    *_, asked = (with_python("slack", base, site.app.token, t) for t in ("Up.", "Down.", "Up."))
    assert ("awaiting_approval" in asked, len(fake.effects)) == (True, 4)
