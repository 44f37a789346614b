"""What support tells a customer is true, and gives away no blind copy. Raw mail too."""

import base64

import pytest

from console.erasure import requests as erasure_requests
from ledger.sending import dispatch
from tests.support.mail import DROP, email
from tests.support.tabs import Tab

HEAD = "From: quotes@example.com\r\nTo: {}\r\nSubject: Your quote\r\n"


def raw(to, bcc=(), text="Hello"):
    body = base64.b64encode(text.encode()).decode()
    mail = f"{HEAD.format(', '.join(to))}Content-Transfer-Encoding: base64\r\n\r\n{body}\r\n"
    written = base64.b64encode(mail.encode()).decode()
    return {"raw": written, "from": "quotes@example.com", "to": [*to, *bcc]}


def fields(to, bcc=(), text="Hello"):
    return email(to=to, bcc=list(bcc), text=text)


@pytest.fixture
def mail(team, mail_server):
    return team.channel("mail", provider="smtp", settings=mail_server.settings)


def wording(team, intent):
    return team.owner.browser.get(intent.get_absolute_url()).context["customer_wording"]


@pytest.mark.parametrize("write", [raw, fields])
def test_a_refused_blind_copy_is_not_named(team, mail, mail_server, write):
    mail_server.faults["gone@example.com"] = "550 No such user"
    blind = team.send(mail, write(["a@example.com"], ["gone@example.com"]))
    open_copy = team.send(mail, write(["a@example.com", "gone@example.com"]))
    assert blind.refused_recipients
    assert wording(team, blind).startswith("Our mail provider has accepted")
    assert wording(team, open_copy).endswith("refused for gone@example.com.")


@pytest.mark.parametrize("write", [raw, fields])
def test_a_replacement_is_not_promised_once_it_has_failed(team, mail, mail_server, write):
    mail_server.faults["."] = "554 No"
    wrong = team.send(mail, write(["jnae@example.com"]))
    form = Tab(team.owner, f"/intents/{wrong}/decide/replace/")
    assert form.submit(reason="A typo.", to="Jane Doe <jane@example.com>").status_code == 302
    assert wrong.replaced_by.intent.recipient == "jane@example.com"
    assert "waiting to go" in wording(team, wrong)
    dispatch.drain(mail.id)
    assert "We were not able to send it" in wording(team, wrong)


def test_it_follows_the_latest_evidence(team):
    intent = team.unknown()
    team.support.find(intent, "not_accepted")
    assert "did not go through" in wording(team, intent)
    other = team.unknown(intent.channel)
    team.support.find(other, "accepted")
    assert "cannot confirm" not in wording(team, other)
    team.support.decide(other, "mark_accepted")
    team.support.find(other, "not_accepted")
    assert "a later check suggests that it did not" in wording(team, other)


def test_a_failed_row_speaks_for_the_twin_that_went(team, provider):
    provider.will(400)
    failed = team.send(team.channel(), reference="Q-1")
    team.send(failed.channel, reference="Q-1")
    assert "has accepted" in wording(team, failed)


@pytest.mark.parametrize("write", [raw, fields])
def test_twins_search_and_erasure_see_into_either_kind_of_mail(team, mail, mail_server, write):
    about = team.send(mail, write(["desk@example.com"], text="Please ring jane@example.com."))
    link = team.send(mail, write(["desk@example.com"], text="/stop?to=jane%40example.com"))
    team.send(mail, write(["desk@example.com"], text="Please ring mary.jane@example.com."))
    assert erasure_requests.find("jane@example.com", actor=team.admin.actor).erasable == [
        about.id,
        link.id,
    ]
    assert erasure_requests.find("quotes@example.com", actor=team.admin.actor).erasable == []

    mail_server.faults["."] = DROP
    unknown = team.send(mail, write(["b@example.com"]), reference="Q-1")
    twin = team.app.submit(mail, write(["B@example.com"], text="Again"), reference="Q-1")
    assert twin.json()["code"] == "twin_unresolved"
    found = team.support.get("/intents?q=b@example.com").json()["items"]
    assert [row["id"] for row in found] == [str(unknown.id)]
