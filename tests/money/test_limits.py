"""`approve_above` and budgets: what waits, who releases it, and what cannot get round them."""

import html
import re
from contextlib import ExitStack
from decimal import Decimal

import pytest
from django.db import IntegrityError, transaction

from console import tokens
from console.models import Token
from ledger import limits, transitions
from ledger.models import Channel, Intent
from ledger.sending import dispatch
from reconciliation.cases import owning
from reconciliation.models import InboxEntry
from tests.support import alerts
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY
from tests.support.hosting import on
from tests.support.tabs import Tab, words
from tests.support.team import Caller, problem
from tests.support.ways import WAYS

CENTS = {"amount_at": "/cents", "currency": "USD"}


def why(team, row):
    return team.app.row(row).get("awaits_approval", {}).get("why")


def spend(team, channel, *amounts, **fields):
    return [team.send(channel, {"cents": cents}, **fields) for cents in amounts]


@pytest.mark.parametrize(
    ("payload", "waits"),
    [
        *(({"cents": cents}, False) for cents in (0, 500, 499.5, "500", "12.50")),
        *(({"cents": c}, True) for c in (501, "500.01", -1, "-1", "ten", True, None, [1], 1e300)),
        ({"amount": 5}, True),
        ({"cents": 5, "currency": "usd"}, False),
        ({"cents": 5, "currency": "JPY"}, True),
        ({"cents": 5, "price": {"currency_code": "EUR"}}, True),
    ],
)
def test_what_waits_for_its_amount(team, payload, waits):
    channel = team.channel(approve_above=500, **CENTS)
    row = team.send(channel, payload, amount={"value": "1", "currency": "USD"})
    assert (why(team, row), len(team.provider.effects)) == (("amount", 0) if waits else (None, 1))


@pytest.mark.parametrize("way", WAYS)
def test_limits_hold_on_every_way_in(team, mail_server, settings, way):
    settings.SEND_FROM_WEB = True
    with ExitStack() as stack:
        door = way(team, mail_server, stack)
        door.configure(budget={"actions": 1})
        assert [door.send(text, own=text)[0] for text in "AB"] == ["new", "asked"]
        door.configure(approve_above=0)
        outcome, row = door.send("C", own="C")
        assert (outcome, why(team, row), door.effects) == ("asked", "amount", 1)
        assert team.owner.decide(row, "release").status_code == 201
        for _ in range(2):
            door.request("C", None, "C")
            door.drain()
        assert door.effects == 2


def test_only_an_owner_releases_and_never_the_one_who_asked(team):
    channel = team.channel(approve_above=0)
    row = Intent.objects.get(id=team.owner.submit("crm").json()["id"])
    assert team.app.row(row)["case"]["owner"] == "owner2"
    for person in (team.support, team.owner):
        assert problem(person.decide(row, "release")) == (403, "forbidden")
    lent = Caller(team.owner2.holder)
    lent.token = tokens.create(team.owner2.holder, made_by=team.owner.holder)
    release = {"action": "release", "reason": "Go.", "version": 1}
    assert lent.post(f"/intents/{row}/decisions", **release).status_code == 403
    assert team.owner2.decide(row, "release").status_code == 201
    dispatch.drain(channel.id)
    assert len(team.provider.effects) == 1


def test_a_budget_counts_what_was_or_may_be_sent(team):
    channel = team.channel(budget={"amount": 1000, "per": "1h"}, **CENTS)
    team.provider.will(400, LOSE_REPLY)
    failed, unknown, past, fits, over = spend(team, channel, 900, 600, 401, 400, 1)
    assert [row.state for row in (failed, unknown, fits)] == ["failed", "unknown", "accepted"]
    assert [why(team, row) for row in (past, over)] == ["budget", "budget"]
    assert why(team, spend(team, channel, 1, run_id="another")[0]) == "budget"
    team.app.token = tokens.rotate(Token.objects.get(service=team.service))
    assert why(team, spend(team, channel, 1)[0]) == "budget"
    assert "awaits_approval" not in Caller(team.service).submit("crm", {"cents": 1000}).json()
    assert "100% of the budget" in words(team.support.browser.get(channel.get_absolute_url()))
    pass_time(minutes=61)
    assert spend(team, channel, 1000)[0].state == "accepted"
    assert why(team, past) == "budget"


def test_rows_that_sat_in_the_queue_count_from_when_they_went(team):
    channel = team.channel(budget={"actions": 1, "per": "1h"})
    team.queue(channel)
    pass_time(hours=2)
    assert why(team, team.send(channel)) == "budget"
    assert why(team, team.send(channel)) == "budget"


def test_a_batch_spends_in_order_and_its_repeats_spend_nothing(team):
    team.channel(budget={"amount": 1000}, **CENTS)
    items = [
        {"channel": "crm", "key": key, "payload": {"cents": cents}}
        for key, cents in (("a", 600), ("a", 600), ("b", 600), ("c", 400))
    ]
    answers = team.app.post("/batches/one/items", items=items).json()["items"]
    assert ["awaits_approval" in answer for answer in answers] == [False, False, True, False]


def test_a_new_budget_counts_what_went_before_it(team):
    spend(team, team.channel(), 700)
    channel = team.channel(budget={"amount": 1000}, **CENTS)
    assert [why(team, row) for row in spend(team, channel, 301, 300)] == ["budget", None]


def test_releasing_a_look_alike_does_not_get_round_a_limit(team):
    channel = team.channel(budget={"amount": 1000}, **CENTS)
    _, second = spend(team, channel, 600, 600, reference="R-1")
    assert why(team, second) == "look_alike"
    assert team.support.decide(second, "release").status_code == 201
    dispatch.drain(channel.id)
    assert (why(team, second), len(team.provider.effects)) == ("budget", 1)
    assert team.app.row(second)["case"]["owner"].startswith("owner")
    team.owner.decide(second, "release")
    dispatch.drain(channel.id)
    assert len(team.provider.effects) == 2


def test_a_retry_past_the_budget_takes_an_owner(team):
    channel = team.channel(budget={"amount": 1000}, **CENTS)
    team.provider.will(400)
    failed, _ = spend(team, channel, 600, 600)
    assert problem(team.support.retry(failed)) == (409, "owner_required")
    with pytest.raises(IntegrityError, match="past a budget"), transaction.atomic():
        transitions.requeue([failed], actor=team.support.actor, reason="Go.")
    assert team.owner.retry(failed).status_code == 200


def test_the_gate_holds_when_the_code_forgets(team, monkeypatch):
    channel = team.channel(approve_above=500, budget={"amount": 600}, **CENTS)
    _, second = spend(team, channel, 400, 400, reference="R-1")
    monkeypatch.setattr(limits, "exceeded", lambda *_: "")
    for forgets in (
        lambda: team.app.submit("crm", {"cents": 501}),
        lambda: team.app.submit("crm", {"cents": 201}),
        lambda: team.owner.decide(second, "release"),
        lambda: Intent.objects.update(counted_at=None),
    ):
        with pytest.raises(IntegrityError):
            forgets()
    monkeypatch.setattr(Channel, "has_limits", False)
    with pytest.raises(IntegrityError):
        team.app.submit("crm", {"cents": 1})


def test_a_caller_performs_only_what_was_approved(team):
    team.channel(provider="caller", settings={}, approve_above=0)

    def claim(note, claim):
        body = {"channel": "crm", "payload": {"note": note}, "may_differ": ["/note"]}
        headers = {"Idempotency-Key": "k"}
        return team.app.request("POST", "/claims", {**body, "claim": claim * 32}, **headers)

    row = claim("9 dollars", "a").json()["id"]
    team.owner.decide(row, "release")
    assert problem(claim("9,000 dollars", "b")) == (422, "key_reused")
    assert claim("9 dollars", "c").json()["state"] == "in_flight"


def test_the_owner_is_told_sees_what_is_asked_and_the_caller_hears(team, pager, receiver):
    channel = team.channel(approve_above=500, **CENTS)
    _, row = spend(team, channel, 499, 9000)
    assert alerts.check(pager) == ["alert.approvals"]
    assert InboxEntry.objects.get(intent=row).person.username == "owner1"
    page = words(team.owner.browser.get(row.get_absolute_url()))
    for said in ("It is for 9,000 (cents, USD)", "1 action sent or on the way, for 499", '"cents"'):
        assert said in page
    assert "We have not sent the request yet. It needs approval first." in page
    pass_time(hours=5)
    owning.escalate_overdue()
    assert team.app.row(row)["case"]["escalated"]
    Tab(team.owner, row.get_absolute_url(), "Decline it").submit(action="decline", reason="No.")
    assert (team.app.row(row)["closed_reason"], len(team.provider.effects)) == ("declined", 1)


def test_the_approvals_page_has_the_rows_that_wait(team):
    channel, browser = team.channel(approve_above=500, **CENTS), team.owner.browser
    empty = browser.get("/approvals/")
    assert "Nothing is waiting" in words(empty)
    [poll] = re.findall(r'hx-get="(/approvals/[^"]*)"', empty.text)
    [large] = spend(team, channel, 9000)
    spend(team, channel, 5, 5, reference="Q-1")
    update = browser.get(html.unescape(poll), headers={"HX-Request": "true"})
    assert "2 requests are waiting" in words(update)
    page = browser.get("/approvals/")
    assert "Approvals 1 " in words(page)
    assert "2 rows will not be sent" in words(page)
    assert "Nothing is waiting" not in words(page)
    assert large.get_absolute_url() in page.text
    team.owner.decide(large, "decline")
    assert large.get_absolute_url() not in browser.get("/approvals/").text


@pytest.mark.parametrize(("stated", "is_true"), [("5.00", False), ("9000", True)])
def test_a_stated_amount_that_is_not_the_payloads_is_not_shown_as_the_amount(team, stated, is_true):
    channel = team.channel(approve_above=500, **CENTS)
    [row] = spend(team, channel, 900_000, amount={"value": stated, "currency": "USD"})
    for path in ("/", row.get_absolute_url()):
        page = words(team.owner.browser.get(path))
        assert str(row.money) in page
        assert (f"Misstated as {row.money}" in page) != is_true
    assert (str(row.money) in words(team.owner.browser.get("/approvals/"))) == is_true


def test_answering_many_says_what_money_it_approves(team):
    channel = team.channel(approve_above=500, **CENTS)
    spend(team, channel, 5, 5, reference="Q-1")
    spend(team, channel, 9000, 1000, None)
    page = words(team.owner.browser.post("/cases/answer/?view=approval", {"scope": "all"}))
    assert "Answer 4 rows" in page
    assert "3 rows past the limits of crm, for 10,000 (cents, USD) and 1 amount that cannot" in page


def test_onceward_s_own_alerts_never_wait(team, pager):
    team.channel("pager", settings={"url": pager.url}, approve_above=0)
    team.send(team.channel(approve_above=0))
    assert alerts.check(pager) == ["alert.approvals"]


@on("stripe")
def test_stripes_amount_is_known_and_its_reply_gives_the_currency(team, hosted):
    hosted.configure(approve_above=2000)
    refund = hosted.send()
    whole = hosted.send(payload={"path": "/v1/refunds", "params": {"charge": "ch_2"}})
    assert (str(refund.money), why(team, whole)) == ("£18.50", "amount")
    lost = hosted.unknown()
    hosted.look_up()
    assert team.app.row(lost)["amount"] == {"value": "18.5", "currency": "GBP"}
    listed = b"".join(team.owner.browser.get("/?view=all&format=csv").streaming_content).decode()
    assert f'"18.5","GBP","","{refund.result["id"]}"' in listed


def test_limits_are_set_in_the_browser(team):
    channel = team.channel()
    tab = Tab(team.admin, f"/manage/channels/{channel.id}/", "Budget")
    refused = tab.submit(approve_above="500")
    assert "Is needed for a limit on amounts" in words(refused)
    tab.after(refused, "Budget").submit(amount_at="/cents", budget_amount="2000.5", currency="usd")
    channel.refresh_from_db()
    assert (channel.approve_above, channel.budget_amount) == (500, Decimal("2000.5"))
    assert (channel.currency, channel.budget_per.days) == ("USD", 1)
