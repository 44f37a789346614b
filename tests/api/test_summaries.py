"""A row's summary and amount: for people, and no part of what makes a repeat."""

import base64

import pytest

from console.erasure import requests as erasure_requests
from ledger.formats.money import Amount
from ledger.models import Intent
from ledger.providers.kit.stripe import amounts
from tests.support.mail import email
from tests.support.team import problem

POUNDS = {"value": "47500.00", "currency": "GBP"}


def test_they_are_kept_and_play_no_part_in_telling_a_repeat(team):
    channel = team.channel()
    first = team.queue(channel, key="a", summary="Refund for\nINV-1", amount=POUNDS)
    again = team.queue(channel, key="a", summary="Other", amount={"value": 1, "currency": "usd"})
    assert again.id == first.id
    row = team.auditor.row(first)
    assert row["summary"] == "Refund for INV-1"
    assert row["amount"] == {"value": "47500", "currency": "GBP"}


@pytest.mark.parametrize(
    "bad",
    [
        {"summary": "x" * 201},
        {"amount": "47500"},
        {"amount": {"value": "47,500.00", "currency": "GBP"}},
        {"amount": {"value": "1" * 19, "currency": "GBP"}},
        {"amount": {"value": "1", "currency": "£"}},
        {"amount": {"value": True, "currency": "GBP"}},
    ],
)
def test_a_bad_one_is_named(team, bad):
    answer = team.app.submit(team.channel(), **bad)
    assert problem(answer)[0] == 400
    assert answer.json()["field"].split(".")[0] == next(iter(bad))


@pytest.mark.parametrize(
    ("units", "currency", "shown"),
    [(4750000, "gbp", "£47,500.00"), (4750, "jpy", "JP¥4,750"), (5120, "kwd", "KWD5.120")],
)
def test_stripes_units_are_right_for_each_currency(units, currency, shown):
    assert str(amounts.stated({"amount": units, "currency": currency})) == shown


def test_no_digit_is_rounded_away():
    assert str(Amount(value="0.125", currency="GBP")) == "£0.125"


def test_a_subject_is_the_summary_and_is_still_content(team, mail_server):
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    raw = base64.b64encode(b"Subject: =?utf-8?q?Caf=C3=A9?=\r\n\r\nHello").decode()
    envelope = {"from": "a@example.com", "to": ["b@example.com"]}
    written = team.send(channel, {"raw": raw, **envelope})
    fields = team.send(channel, email(subject="Your quote"))
    assert [team.support.row(row)["summary"] for row in (written, fields)] == ["Café", "Your quote"]
    assert team.auditor.row(written)["summary"] == ""
    erasure_requests.erase_person("b@example.com", actor=team.admin.actor, reason="Ticket 7.")
    assert Intent.objects.get(id=written.id).summary == ""

    team.channel("mail", provider="smtp", settings=mail_server.settings, sensitive=True)
    assert team.send(channel, email(subject="Your code is 123456")).summary == ""
    assert team.support.row(fields)["summary"] == ""
