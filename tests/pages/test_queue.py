import re
from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from console.pages.queue import listing
from console.queries import paging, searching
from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation.models import Case
from tests.support.database import pass_time, statements, without_triggers
from tests.support.endpoint import LOSE_REPLY
from tests.support.mail import email
from tests.support.tabs import Tab, words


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
        "failed": [],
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


def test_pages_make_no_more_queries_however_long_the_ledger_is(team, provider):
    channel, browser = team.channel(), team.support.browser
    first = team.unknown(channel, reference="Q-0")
    team.support.find(first, "nothing_found")

    def queries(path):
        with statements() as made:
            assert browser.get(path).status_code == 200
        return len(made)

    paths = ("/", "/?q=Q-", first.get_absolute_url(), "/dashboard/", "/audit/")
    with_one_row = list(map(queries, paths))
    provider.otherwise = LOSE_REPLY
    more = [team.queue(channel, reference=f"Q-{number}") for number in range(1, 56)]
    dispatch.drain(channel.id)
    for intent in more[::10]:
        team.support.find(intent, "nothing_found")
    assert [p for p, most in zip(paths, with_one_row, strict=True) if queries(p) > most] == []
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
    ("query", "heading"),
    [("", "Nothing here needs a person"), ("q=absent", "No rows match"), ("state=x", "not valid")],
)
def test_empty_queues_say_why(team, query, heading):
    assert "Nothing has been submitted yet" in team.support.browser.get("/").text
    team.send(team.channel())
    page = team.support.browser.get(f"/?{query}").text
    assert heading in page
    assert "The worker and the sweep are silent" in page


def walked(person, query):
    """Every page's references."""
    found, cursor = [], ""
    while cursor is not None:
        page = person.browser.get(f"/?{query}&cursor={cursor}").context
        found += [row.intent.reference for row in page["rows"]]
        cursor = page["next_cursor"]
    return found


def update(person, page):
    return person.browser.get(page.context["update_url"], headers={"HX-Request": "true"})


@pytest.mark.parametrize("size", [1, 2, 50])
def test_sorting_by_amount_or_deadline_across_pages(team, provider, monkeypatch, size):
    monkeypatch.setattr(listing, "PAGE_SIZE", size)
    channel = team.channel()
    team.unknown(channel, reference="none")
    team.unknown(channel, reference="nine", amount={"value": "9.5", "currency": "GBP"})
    provider.will(422)
    for name in ("failed", "fine"):
        team.send(channel, reference=name, amount={"value": "47500.00", "currency": "GBP"})
    assert walked(team.support, "view=all&sort=amount") == ["fine", "failed", "nine", "none"]
    assert walked(team.support, "view=all&sort=deadline") == ["none", "nine", "failed", "fine"]
    assert walked(team.support, "view=mine") == ["none", "failed"]
    assert walked(team.support, "view=mine&sort=amount") == ["failed", "none"]


def test_a_cursor_that_was_not_given_out_is_refused(team):
    team.send(team.channel())
    huge = paging.encode(["1e999999", str(uuid4())])
    for cursor in ("7.", "x.y", "0.x", f"0.{huge}", paging.encode([[], {}])):
        answer = team.support.browser.get("/", {"view": "all", "sort": "amount", "cursor": cursor})
        assert answer.status_code == 400, cursor


def test_a_summary_or_amount_from_the_payload_is_for_those_who_may_read_it(team):
    channel, money = team.channel(), {"value": "47500.00", "currency": "GBP"}
    intent = team.unknown(channel, reference="large", summary="<b>Refund</b>", amount=money)
    team.unknown(channel, reference="small", amount=money | {"value": "1"})
    with without_triggers():
        Intent.objects.filter(id=intent.id).update(gist_is_content=True)
    for person, may_read in ((team.support, True), (team.auditor, False)):
        page, export = person.browser.get("/").text, person.browser.get("/?format=csv").getvalue()
        assert ("£47,500.00" in page, "&lt;b&gt;Refund" in page) == (may_read, may_read)
        assert (b'"47500"' in export, b"Refund" in export) == (may_read, may_read)
        assert (shown(person, "sort=amount") == ["large", "small"]) is may_read


def test_filters_by_state_owner_and_day(team, provider):
    channel = team.channel()
    team.unknown(channel, reference="old")
    pass_time(days=3)
    provider.will(422)
    team.send(channel, reference="failed")
    team.send(channel, reference="fine")
    day = (timezone.localdate() - timedelta(days=1)).isoformat()
    assert shown(team.owner, "view=needs_action&state=failed") == ["failed"]
    assert shown(team.owner, "view=failed&state=accepted") == ["fine"]
    assert shown(team.owner, "view=all&owner=support2") == ["failed"]
    assert shown(team.owner, f"view=all&from_day={day}") == ["fine", "failed"]
    page = team.owner.browser.get(f"/?view=all&to_day={day}&state=unknown").context
    assert shown(team.owner, page["selection"].query()) == ["old"]
    assert "not valid" in team.owner.browser.get("/?from_day=soon").text


def test_an_open_empty_view_says_when_it_is_given_rows(team):
    channel = team.channel()
    rows = [team.unknown(channel) for _ in range(2)]
    page = team.owner.browser.get("/?view=mine")
    assert "Nothing here needs a person" in words(update(team.owner, page))
    for intent in rows:
        team.support.request("PATCH", f"/intents/{intent}/case", {"owner": "owner1", "reason": "x"})
    now = words(update(team.owner, page))
    assert ("2 rows have arrived" in now, "Nothing here" in now) == (True, False)


@pytest.mark.parametrize("reply", [LOSE_REPLY, 422])
def test_take_goes_once_it_is_taken_or_settled_and_says_why_it_failed(team, provider, reply):
    provider.will(reply)
    intent, query = team.send(team.channel()), "/?view=all"
    first, second = (Tab(person, query, "Reassign") for person in (team.owner, team.owner2))

    def take(tab):
        path = f"/intents/{intent}/take/"
        return tab.person.browser.post(path, tab.fields, headers={"HX-Request": "true"})

    assert "data-take" in first.page.text
    for answer in (take(first), take(first), update(team.owner, first.page)):
        assert ("data-take" in answer.text, "not taken" in answer.text) == (False, False)
    assert "Its owner was support1, and is now owner1" in words(take(second))
    if reply == 422:
        team.owner.post(f"/intents/{intent}/dismiss", reason="A test.")
    else:
        team.owner.find(intent, "accepted")
        team.owner.decide(intent, "mark_accepted")
    assert "data-take" not in update(team.owner2, second.page).text
    assert "You have not taken it." in words(take(second))


def test_signing_in_after_a_button_leads_to_a_page(team):
    intent = team.unknown()
    for path in (f"/intents/{intent}/take/", "/cases/reassign/", "/plans/new/", "/views/"):
        assert "Nothing was changed" in team.owner.browser.get(path, follow=True).text
    assert Case.objects.get().owner.username == "support1"


def test_nobody_is_offered_what_they_may_not_do(team, provider):
    provider.will(422)
    team.send(team.channel())
    controls = ['name="row"', "Reassign", "data-take", "Dismiss", "Preview a plan"]
    for person, count in ((team.auditor, 0), (team.admin, 2), (team.owner, 5)):
        page = person.browser.get("/?view=failed").text
        assert [control for control in controls if control in page] == controls[:count]


def test_saving_a_view_over_another_asks_first(team):
    saved = team.support.holder.saved_views
    Tab(team.support, "/?q=a", "Save the view").submit(name="Big")
    tab = Tab(team.support, "/?q=b", "Save the view")
    asked = tab.submit(name="Big")
    assert ("Replace the view Big?" in asked.text, saved.get().query) == (True, "view=all&q=a")
    tab.after(asked, "Replace it").submit()
    assert saved.get().query == "view=all&q=b"


def test_an_address_that_is_not_valid_changes_nobody_elses_counts(team):
    team.unknown(team.channel())
    team.support2.browser.get("/?from_day=x")
    views = team.support.browser.get("/").context["views"]
    assert (views[0]["name"], views[0]["count"]) == ("needs_action", "1")
