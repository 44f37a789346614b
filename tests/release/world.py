"""What the recorded homes and the upgrade test share: their configuration, and a browser."""

import base64
import hmac
import re
import time
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import httpx

from tests.support.endpoint import FakeEndpoint
from tests.support.mail import FakeMailServer
from tests.support.processes import toml

# One folder for each release, named for its commit.
HOMES = Path(__file__).parent / "homes"
# Not `.dump`, which git is told to ignore.
BACKUP = "ledger.backup"
KEYS = ("secret_key", "audit_key")
PASSWORD = "only for the release tests"
ENVIRONMENT = {
    "RELEASE_PASSWORD": PASSWORD,
    "CALLBACK_SECRET": "whsec_" + base64.b64encode(b"only for the release tests").decode(),
    "PROVIDER_KEY": "sk_test_only_for_the_release_tests",
}
STORED_SECRET = "stored-only-for-the-release-tests"
# Secrets that an admin typed into plain settings.
IN_AN_ADDRESS, IN_A_HEADER = "T0000/B0000/AddressOnlyForTests", "HeaderOnlyForTests"
TEAM = ("support1", "support2", "owner1", "owner2")
PEOPLE = [
    *({"username": name, "email": f"{name}@example.com"} for name in TEAM),
    {"username": "admin1", "admin": True},
    {"username": "auditor1", "auditor": True},
]


@contextmanager
def fakes():
    """Apart, so that Onceward's own messages take no step of the provider's script."""
    with (
        FakeEndpoint() as provider,
        FakeEndpoint() as receiver,
        FakeEndpoint() as chat,
        FakeMailServer() as mail,
        FakeMailServer() as staff_mail,
    ):
        yield SimpleNamespace(
            provider=provider, receiver=receiver, chat=chat, mail=mail, staff_mail=staff_mail
        )


def configure(installation, outside, *options, **of_each_person):
    """Lists every address in any home, so that none is left pointing at a port of the past."""
    by_mail = {"channel": "ops-mail", "from": "onceward@example.com"}
    services = [
        {
            "name": "quotes",
            "support": ["support1", "support2"],
            "owners": ["owner1"],
            "callback": {"url": outside.receiver.url, "secret_env": "CALLBACK_SECRET"},
            "alerts": [{"channel": "ops-chat", "format": "slack"}, by_mail],
        },
        # Its alerts and its inbox mail leave through the other service's channel.
        {"name": "billing", "owners": ["owner2"], "alerts": [by_mail]},
    ]
    url = outside.provider.url
    hosted = {"base_url": url, "api_key_env": "PROVIDER_KEY"}
    in_the_open = {
        "url": f"{outside.chat.url}/services/{IN_AN_ADDRESS}",
        "headers": {"X-Api-Key": IN_A_HEADER},
    }
    channels = {
        "crm": {"settings": {"url": url}},
        "paused": {"settings": {"url": url}},
        "refunds": {"settings": {"url": url}, "criticality": "critical"},
        "invoices": {"settings": {"url": url}, "service": "billing"},
        "partner": {"settings": {"url": url, "secret_headers": {"X-Token": "PARTNER_TOKEN"}}},
        "ops-chat": {"settings": in_the_open},
        "mail": {"provider": "smtp", "settings": outside.mail.settings},
        "ops-mail": {"provider": "smtp", "settings": outside.staff_mail.settings},
        "news": {"provider": "postmark", "settings": hosted | {"event_secret_env": "PROVIDER_KEY"}},
        "cards": {"provider": "stripe", "settings": hosted},
        "shop": {"provider": "api", "settings": {"base_url": url, "allowed": ["POST /orders"]}},
        "tools": {"provider": "caller"},
    }
    usual = {"service": "quotes", "provider": "http", "settle_time": "0s", "pause_after": 0}
    usual["duplicate_window"] = "forever"
    sections = {
        "people": [person | of_each_person for person in PEOPLE],
        "services": services,
        "channels": [{"name": name, **usual, **own} for name, own in channels.items()],
    }
    lines = (f"{name} = {toml(entries)}" for name, entries in sections.items())
    (installation.folder / "release.toml").write_text("\n".join(lines))
    installation.run("apply", "release.toml", *options)


def submit(app, request, **headers):
    headers |= {"Idempotency-Key": request["key"]} if request["key"] else {}
    headers["Content-Type"] = "application/json"
    return app.post("/intents", content=request["body"].encode(), headers=headers)


def through(app, key):
    url = app.base_url.join("/through/shop/orders")
    return app.post(url, json={"order": key}, headers={"Idempotency-Key": key})


def code_for(secret):
    """RFC 6238, as an authenticator app works it out."""
    digest = hmac.digest(base64.b32decode(secret), (int(time.time()) // 30).to_bytes(8), "sha1")
    start = digest[-1] & 15
    return f"{(int.from_bytes(digest[start : start + 4]) & 0x7FFFFFFF) % 10**6:06}"


class _HiddenFields(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "input" and given.get("type") == "hidden":
            self.found[given["name"]] = given.get("value") or ""


class Browser(httpx.Client):
    def __init__(self, installation):
        super().__init__(base_url=installation.url, follow_redirects=True, timeout=120)

    def fill(self, page, to=None, files=None, **fields):
        data = _HiddenFields(self.get(page).text).found | fields
        return self.post(to or page, data=data, files=files)

    def sign_in(self, username, code=""):
        self.fill("/accounts/login/", username=username, password=PASSWORD, code=code)
        return self.get("/accounts/").url.path == "/accounts/"

    def rows_in(self, view):
        page = self.get("/", params={"view": view}).raise_for_status()
        return sorted(set(re.findall(r'href="/intents/([0-9a-f-]{36})/', page.text)))
