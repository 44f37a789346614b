import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reconciliation.models import Case
from tests.support.database import pass_time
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


def test_the_queue_makes_the_same_queries_however_long_it_is(team, django_assert_num_queries):
    channel = team.channel()
    team.support.find(team.unknown(channel), "nothing_found")
    browser = team.support.browser
    with CaptureQueriesContext(connection) as one_row:
        browser.get("/")
    queries = len(one_row)
    for _ in range(55):
        team.support.find(team.unknown(channel), "nothing_found")
    with django_assert_num_queries(queries):
        first = browser.get("/").context
    assert len(first["rows"]) == 50
    assert len(browser.get("/", {"cursor": first["next_cursor"]}).context["rows"]) == 6


def test_users_text_stays_text_and_times_carry_their_zone(team):
    markup = "<script>alert(1)</script>"
    intent = team.unknown(payload={markup: markup}, reference=markup, recipient=markup, key=markup)
    team.support.find(intent, "inconclusive", note=markup)
    for path in ("/", f"/intents/{intent}/", f"/intents/{intent}/message/", "/audit/"):
        assert "<script>alert" not in team.admin.browser.get(path).text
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
