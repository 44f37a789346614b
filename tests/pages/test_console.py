"""The console's conveniences, and that what it says is true."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from django.utils import timezone

from console import tokens
from console.audit import pack
from console.audit.records import Kind
from console.config import lifecycle
from console.models import Token
from ledger import secret_store
from ledger.access import roles
from ledger.models import Batch, Intent
from ledger.sending import dispatch, throttle
from reconciliation.alerts import conditions
from reconciliation.incidents import outages
from reconciliation.models import Incident
from reconciliation.plans import control, drafting, running
from tests.support.database import pass_time
from tests.support.tabs import Tab, words

HTMX = {"HX-Request": "true"}


def outage(team, channel, rows=5):
    unknown = [team.unknown(channel) for _ in range(rows)]
    outages.group()
    return Incident.objects.get(channel=channel), unknown


def test_a_phone_number_is_found_however_it_is_spaced(team):
    channel = team.channel()
    rows = [team.queue(channel, recipient=each) for each in ("+447700900123", "+44 7700 900-123")]
    team.queue(channel, recipient="+447700900999")
    for typed in ("+44 7700 900123", "07700 900 123", "+447700900123", "+44 (0)7700 900123"):
        found = team.support.browser.get("/", {"q": typed}).context["rows"]
        assert {row.intent for row in found} == set(rows), typed


def test_the_palette_finds_only_what_its_reader_may_see(team):
    row = team.unknown(reference="ORD-4417")

    def found(person, text):
        return person.browser.get("/go/", {"q": text}, headers=HTMX).text

    assert row.get_absolute_url() in found(team.support, "4417")
    assert "/channels/crm/" in found(team.support, "crm")
    assert "href" not in found(team.outsider, "4417") + found(team.outsider, "crm")
    assert ["/manage/" in found(p, "secrets") for p in (team.admin, team.support)] == [True, False]


def test_a_zone_comes_from_the_browser_until_it_is_chosen(team):
    row, browser = team.unknown(), team.support.browser

    def label():
        return browser.get(f"/intents/{row}/decide/hold/").context["form"]["hold_until"].label

    browser.cookies["zone"] = "Not/AZone"
    assert label() == "Until (UTC)"
    browser.cookies["zone"] = "Asia/Tokyo"
    assert label() == "Until (Asia/Tokyo)"
    browser.cookies["zone"] = "Europe/Paris"
    until = (timezone.now() + timedelta(days=1)).replace(hour=9, minute=0, second=0, microsecond=0)
    tab = Tab(team.support, f"/intents/{row}/decide/hold/", "Hold this case")
    tab.submit(reason="Waiting.", hold_until=f"{until:%Y-%m-%d}T18:00")
    assert row.decisions.get().hold_until == until
    browser.post("/accounts/time-zone/", {"time_zone": "America/Lima"})
    assert "(America/Lima)" in browser.get("/").text
    assert "(UTC)" in team.owner.browser.get("/").text


def test_a_case_shows_its_message_to_readers_only(team):
    row = team.unknown(payload={"card": "4242"})
    team.configure(readers=["owner1"])
    assert [
        "4242" in p.browser.get(f"/intents/{row}/").text for p in (team.owner, team.support)
    ] == [True, False]
    assert row.history.get(event="content_read").actor == "owner1"


def test_an_incident_is_live_and_says_which_way_it_is_going(team):
    channel = team.channel(pause_after=0)
    incident, [first, *_] = outage(team, channel)

    def update():
        return team.support.browser.get(incident.get_absolute_url(), headers=HTMX).context

    def alert():
        return next(conditions.incidents(timezone.now())).summary

    assert (update()["trend"].is_worsening, update()["report"].open) == (True, 5)
    assert sum(int(values[0]) for _, values in update()["trend"].chart.rows) == 5
    assert "becoming unknown" in alert()
    team.support.find(first, "accepted")
    team.support.decide(first, "mark_accepted")
    pass_time(minutes=3)
    assert (update()["trend"].is_worsening, update()["report"].open) == (False, 4)
    pass_time(minutes=3)
    assert "becoming unknown" not in alert()
    assert not update()["report"].needs_only_judgements
    for row in Intent.objects.filter(state="unknown"):
        team.support.find(row, "nothing_found")
    assert update()["report"].needs_only_judgements


def test_the_list_keeps_outages_on_top_and_acknowledges_many(team):
    ongoing, [row, *_] = outage(team, team.channel(pause_after=0))
    about = {
        "service": team.service,
        "channel": row.channel,
        "kind": "duplicate",
        "summary": "Twice.",
    }
    twice = Incident.objects.create(
        intent=team.queue(row.channel, recipient="a@b.example"), **about
    )

    def listed(**filters):
        return [
            each for each, _ in team.support.browser.get("/incidents/", filters).context["listed"]
        ]

    assert (listed(), listed(kind="duplicate")) == ([ongoing, twice], [twice])
    assert "a@b.example" in team.support.browser.get("/incidents/").text
    ticked = {"incident": [ongoing.id, twice.id]}
    assert team.auditor.browser.post("/incidents/acknowledge/", ticked).status_code == 403
    for person in (team.outsider, team.support, team.owner):
        person.browser.post("/incidents/acknowledge/", ticked)
    assert set(Incident.objects.values_list("acknowledged_by", flat=True)) == {"support1"}
    assert (listed(status="unacknowledged"), listed(status="open")) == ([], [ongoing])


def test_a_small_plan_offers_its_own_size_and_says_what_holds_it_up(team):
    channel = team.channel()
    team.provider.will(400, 400)
    for _ in range(2):
        team.send(channel)
    plan = drafting.draft(Intent.objects.all(), step=None, actor=team.owner.actor)
    page = team.owner.browser.get(plan.get_absolute_url())
    assert (page.context["first_stage"], "10 rows" in words(page)) == (2, False)
    throttle.pause(channel, actor=team.owner.actor, reason="Later.")
    control.submit(plan, actor=team.owner.actor, reason="Go.", sends_per_second=1)
    assert running.advance(plan.id) == 1
    assert team.owner.browser.get(plan.get_absolute_url()).context["paused"] == [channel]
    control.cancel(plan, actor=team.owner.actor, reason="Enough.")
    page = team.owner.browser.get(plan.get_absolute_url())
    assert page.context["is_watched"]
    throttle.resume(channel, actor=team.owner.actor, reason="Now.")
    dispatch.drain(channel.id)
    update = team.owner.browser.get(
        plan.get_absolute_url(), {"seen": page.context["stage"]}, headers=HTMX
    )
    assert [item.intent.state for item in update.context["items"].items] == ["accepted", "failed"]


def test_the_dashboard_counts_what_was_prevented_and_what_waits(team):
    row = team.unknown(key="k")
    team.app.submit("crm", key="k")
    team.support.retry(row)
    shown = team.support.browser.get("/dashboard/").context
    assert (list(shown["prevented"].values()), shown["open_cases"]) == ([1, 0, 1], 1)


def test_a_test_is_sent_once_however_often_its_form_is(team):
    channel = team.channel()
    tab = Tab(team.support, "/channels/crm/test/", "Send it")
    assert tab.submit(payload="{").status_code == 400
    assert tab.submit().url == tab.submit().url == Intent.objects.get().get_absolute_url()
    Tab(team.support, "/channels/crm/test/", "Send it").submit()
    dispatch.drain(channel.id)
    assert len(team.provider.effects) == 2


def test_an_invitation_carries_its_role(team):
    Tab(team.admin, "/manage/people/new/", "Save").submit(username="owner3", role="owner quotes")
    person = User.objects.get(username="owner3")
    assert roles.services_of(person, roles.OWNER) == [team.service.id]
    link = team.admin.browser.post(f"/manage/people/{person.id}/link/").context["link"]
    assert Client().get(link).context["roles"] == "owner of quotes"


def test_a_rotated_token_says_when_it_really_ends(team):
    ends = timezone.now() + timedelta(minutes=10)
    tokens.create(team.service, expires_at=ends)
    page = team.admin.browser.post("/manage/tokens/", {"rotate": Token.objects.get().id})
    assert page.context["rotated"].expires_at == ends


def test_a_secret_is_replaced_by_name_and_says_who_uses_it(team):
    secret_store.put("SPARE", "first")
    Tab(team.admin, "/manage/secrets/?replace=SPARE", "Store").submit(value="second")
    assert secret_store.read("SPARE") == "second"
    assert "No channel names it" in words(team.admin.browser.get("/manage/secrets/"))


def test_a_retired_service_is_offered_no_token(team):
    lifecycle.set_retired(team.service, True)
    offered = team.admin.browser.get("/manage/tokens/").context["form"].fields["holder"].choices
    assert not any("quotes" in label for label, _ in offered)


def test_a_deleted_channel_stays_in_the_audit_and_the_pack(team):
    with transaction.atomic():
        lifecycle.delete(team.channel("gone"))
    for query in ("channel=gone", "service=quotes"):
        events = {e["event"] for e in team.auditor.get(f"/audit?{query}").json()["items"]}
        assert {"channel_created", "channel_removed"} <= events
    assert pack.Scope(team.service).entries()[Kind.CHANGE].filter(object_repr="gone").count() == 2


def test_the_approvals_badge_counts_only_what_its_reader_can_answer(team):
    team.support.find(row := team.unknown(), "nothing_found")
    team.support.decide(row, "resend_at_risk")
    team.queue(team.channel("money", approve_above=0))
    people = (team.support, team.support2, team.admin, team.owner)
    assert [p.browser.get("/channels/").context["frame"]["awaiting"] for p in people] == [
        0,
        0,
        0,
        2,
    ]


def test_a_batchs_page_offers_a_refresh_once_its_list_has_grown(team):
    channel = team.channel()

    def add(key):
        item = {"key": key, "channel": channel.name, "payload": {}}
        team.app.post("/batches/b/items", items=[item])

    add("first")
    browser, path = team.support.browser, Batch.objects.get().get_absolute_url()
    seen = {"seen": browser.get(path).context["size"]}
    assert not browser.get(path, seen, headers=HTMX).context["has_changed"]
    add("second")
    assert browser.get(path, seen, headers=HTMX).context["has_changed"]
