import html
import json
import re
import shlex

import pytest
from django.test import Client

from console.models import Token
from ledger import providers, secret_store
from ledger.models import Channel, Intent
from ledger.sending import dispatch
from reconciliation.models import Case
from tests.support.factories import PersonFactory
from tests.support.gateway import Gateway
from tests.support.tabs import Tab, words
from tests.support.team import Person

START = "/manage/start/"


def run_the_curl_line(page):
    line = html.unescape(re.search(r"(?s)<pre>(.*?)</pre>", page.text)[1])
    _, url, *options = shlex.split(line.replace("\\\n", ""))
    *headers, body = options[1::2]
    headers = {"Prefer": "respond-async", **dict(header.split(": ") for header in headers)}
    return Client().post(url, json.loads(body), headers.pop("Content-Type"), headers=headers)


def test_from_an_empty_ledger_to_a_first_send(ledger, mail_server):
    admin = Person(PersonFactory(username="admin1", is_superuser=True))

    def done():
        return admin.browser.get(START).text.count(">Done<")

    assert START in admin.browser.get("/").text
    assert done() == 0
    adding = Tab(admin, "/manage/services/new/?start=1", "Save")
    assert adding.submit(name="quotes", owners="admin1")["Location"] == START
    adding = Tab(admin, "/manage/channels/new/?provider=smtp&start=1", "Save")
    fields = {"name": "mail", "service": "quotes", "criticality": "standard"}
    assert adding.submit(**fields, **mail_server.settings)["Location"] == START
    assert done() == 2
    making = Tab(admin, START, "Make a token")
    page = making.submit()
    assert making.submit().status_code == 302
    assert Token.objects.get().name == "application"
    assert run_the_curl_line(page).json()["id"] == run_the_curl_line(page).json()["id"]
    dispatch.drain(Channel.objects.get().id)
    assert (len(mail_server.messages), done()) == (1, 4)
    routing = Tab(admin, f"/manage/services/{Token.objects.get().service_id}/?start=1", "Save")
    assert routing.submit(route_1_channel="mail").context["form"].errors.keys() == {"route_1_from"}
    route = {"route_0_channel": "mail", "route_0_from": "Alerts <alerts@example.com>"}
    assert routing.submit(**route)["Location"] == START
    assert done() == 5


@pytest.mark.parametrize("kind", ["http", "api", "stripe"])
def test_the_curl_line_is_taken_by_each_kind_of_channel(team, provider, kind):
    secret_store.put("STRIPE_KEY", "sk_test_1")
    settings = {
        "http": {"url": provider.url},
        "api": {"base_url": provider.url, "allowed": ["PUT /orders/*"]},
        "stripe": {"base_url": provider.url, "api_key_env": "STRIPE_KEY"},
    }
    team.channel(provider=kind, settings=settings[kind])
    answer = run_the_curl_line(Tab(team.admin, START, "Make a token").submit())
    assert answer.status_code in (201, 202), answer.text


@pytest.mark.parametrize("kind", ["caller", "http"])
def test_the_python_snippet_acts_once_and_leaves_no_case(
    team, worker, settings, monkeypatch, capsys, kind
):
    team.channel(provider=kind, **{"settings": {}} if kind == "caller" else {})
    monkeypatch.setenv("ONCEWARD_TOKEN", team.app.token)
    with Gateway() as gateway:
        settings.PUBLIC_URL = gateway.url
        snippets = team.support.browser.get("/channels/crm/").context["snippets"]
        [code] = [text for way, text in snippets.items() if way.startswith("Python")]
        for _ in range(2):
            exec(code, names := {})
            names["onceward"].close()
    assert capsys.readouterr().out.count("acting") + len(team.provider.effects) == 1
    assert (Intent.objects.get().state, Case.objects.count()) == ("accepted", 0)


def test_forms_have_plain_labels_and_open_a_folded_part_only_for_an_error(team, provider):
    for name in providers.names():
        page = team.admin.browser.get(f"/manage/channels/new/?provider={name}")
        form = page.context["form"]
        assert [field.label for field in form if "_" in field.label] == []
        shown = [field.name for section in form.sections() for field in section.fields]
        assert sorted(shown) == sorted(form.fields)
        assert '"card" open' not in page.text
    path = f"/manage/channels/{team.channel(settle_time='5m', pause_after=5).id}/"
    assert "The defaults" in words(team.admin.browser.get(path))
    refused = Tab(team.admin, path, "Save").submit(lease="1s")
    assert refused.text.count('"card" open') == 1
    assert "Differs from the defaults" in words(refused)
