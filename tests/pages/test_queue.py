import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console import searching
from ledger.sending import dispatch
from reconciliation.models import Case
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY
from tests.support.mail import email


def shown(person, query=""):
    return [row.intent.reference for row in person.browser.get(f"/?{query}").context["rows"]]


def test_views_are_counted_and_sorted_by_deadline(team):
    channel = team.channel()
    team.unknown(channel, reference="overdue")
    pass_time(hours=5)
    asked = team.unknown(channel, reference="asked")
    team.support2.find(asked, "nothing_found")
    team.support2.decide(asked, "resend_at_risk")
    Case.objects.filter(intent=team.unknown(channel, reference="unowned")).update(owner=None)
    team.send(channel, reference="fine")
    resending = team.unknown(channel, reference="resending")
    team.owner.find(resending, "nothing_found")
    team.owner.decide(resending, "resend_at_risk")
    expected = {
        "needs_action": ["overdue", "asked", "unowned"],
        "mine": ["overdue"],
        "unowned": ["unowned"],
        "overdue": ["overdue"],
        "awaiting_approval": ["asked"],
        "all": ["resending", "fine", "unowned", "asked", "overdue"],
    }
    assert {view: shown(team.support, f"view={view}") for view in expected} == expected
    counts = {
        view["name"]: view["count"] for view in team.support.browser.get("/").context["views"]
    }
    assert counts == {view: str(len(rows)) for view, rows in expected.items()}
    assert shown(team.admin, "view=all") == expected["all"]
    assert shown(team.outsider, "view=all") == shown(team.outsider, "q=overdue") == []


@pytest.mark.parametrize(
    "text",
    [
        "Zoë@Example.com",
        "zoë@",
        "Zoë <zoë@example.com>",
        "ORD-77",
        "77",
        "key'1\\",
        "run-9",
        "Q1",
        "ID",
    ],
)
def test_one_box_finds_a_row_by_anything_that_names_it(team, mail_server, text):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    payload = email(to=["zoë@example.com"])
    intent = team.send(channel, payload, reference="ORD-77", key="key'1\\", run_id="run-9")
    team.send(channel, email(), reference="other", key="k2")
    found = team.support.browser.get("/", {"q": text.replace("ID", str(intent.id))})
    assert [row.intent for row in found.context["rows"]] == [intent]


def test_all_rows_of_one_customer_or_reference(team):
    channel = team.channel()
    for reference, recipient in (("A-1", "cus_1"), ("A-10", "cus_10"), ("B", ["cus_1", "cus_2"])):
        team.send(channel, reference=reference, recipient=recipient)
    assert shown(team.support, "reference=A-1") == ["A-1"]
    assert shown(team.support, "recipient=cus_1") == ["B", "A-1"]


def test_pages_make_the_same_queries_however_long_the_ledger_is(team, provider):
    channel, browser = team.channel(), team.support.browser
    first = team.unknown(channel, reference="Q-0")
    team.support.find(first, "nothing_found")

    def queries(path):
        with CaptureQueriesContext(connection) as made:
            assert browser.get(path).status_code == 200
        return len(made)

    paths = ("/", "/?q=Q-", first.get_absolute_url(), "/dashboard/", "/audit/")
    with_one_row = list(map(queries, paths))
    provider.otherwise = LOSE_REPLY
    more = [team.queue(channel, reference=f"Q-{number}") for number in range(1, 56)]
    dispatch.drain(channel.id)
    for intent in more[::10]:
        team.support.find(intent, "nothing_found")
    assert list(map(queries, paths)) == with_one_row
    page = browser.get("/").context
    assert len(page["rows"]) == 50
    assert len(browser.get("/", {"cursor": page["next_cursor"]}).context["rows"]) == 6


def test_a_search_with_many_matches_finds_the_same_rows(team, monkeypatch):
    channel = team.channel()
    wanted = {team.queue(channel, reference=f"Q-{number}").id for number in range(3)}
    team.queue(channel, reference="R-1")
    for few in (1, 100):
        monkeypatch.setattr(searching, "FEW", few)
        found = team.support.browser.get("/?q=q-").context["rows"]
        assert {row.intent.id for row in found} == wanted


def test_users_text_stays_text_and_times_carry_their_zone(team):
    markup = "<script>alert(1)</script>"
    intent = team.unknown(payload={markup: markup}, reference=markup, recipient=markup, key=markup)
    team.support.find(intent, "inconclusive", note=markup)
    for path in ("/", f"/intents/{intent}/", f"/intents/{intent}/message/", "/audit/"):
        page = team.support.browser.get(path).text
        assert ("<script>alert" in page, "&lt;script&gt;alert" in page) == (False, True), path
    assert re.search(r"\d\d/\d\d/\d{4} \d\d:\d\d UTC", team.support.browser.get("/").text)


@pytest.mark.parametrize(
    ("query", "words"),
    [("", "Nothing here needs a person"), ("q=absent", "No rows match"), ("state=x", "not valid")],
)
def test_empty_queues_say_why(team, query, words):
    assert "Nothing has been submitted yet" in team.support.browser.get("/").text
    team.send(team.channel())
    page = team.support.browser.get(f"/?{query}").text
    assert words in page
    assert "The worker and the sweep are silent" in page
