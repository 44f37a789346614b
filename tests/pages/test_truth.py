"""Figures on pages, held to what the provider counted."""

import html
import re

from ledger.models import Intent
from ledger.sending import dispatch, throttle
from reconciliation.incidents import outages
from reconciliation.models import Incident, Plan, PlanStep
from reconciliation.plans import control, drafting, running
from tests.support.plans import finish, go_on, run_stage, start, unknowns
from tests.support.tabs import Tab, words
from tests.support.team import KEYED


def read(person, path):
    return words(person.browser.get(path))


def is_resolved():
    outages.group()
    return Incident.objects.get().resolved_at is not None


def test_a_cancelled_plan_and_the_review_count_what_the_provider_got(team, provider):
    channel = unknowns(team, 35, "nothing_found", guarantee=KEYED)[0].channel
    outages.group()
    plan = start(team)
    run_stage(plan)
    throttle.pause(channel, actor=team.owner.actor, reason="Wait.")
    go_on(team, plan)
    while control.waiting(plan).exists():
        running.advance(plan.id)
    assert "25 queued, 10 sent" in read(team.support, plan.get_absolute_url())
    control.cancel(plan, actor=team.support2.actor, reason="Not better yet.")
    page = read(team.support, plan.get_absolute_url())
    assert (len(provider.effects), "10 sent, 25 stopped" in page) == (10, True)
    assert re.search(r"Cancelled by support2 at [^.]*\. Not better yet\.", page)
    review = read(team.auditor, f"{Incident.objects.get().get_absolute_url()}review/")
    assert (review.count("10 sent, 25 stopped"), "Sent again 10 of 35" in review) == (2, True)

    throttle.resume(channel, actor=team.owner.actor, reason="Better.")
    team.support.decide(Intent.objects.filter(state="unknown").first(), "replay")
    dispatch.drain(channel.id)
    assert len(provider.effects) == 11
    assert "10 sent, 25 stopped" in read(team.support, plan.get_absolute_url())


def test_a_rejected_plan_says_who_and_why_and_nothing_waits(team):
    unknowns(team, 2, "not_accepted")
    path = drafting.draft(
        Intent.objects.all(), step=None, actor=team.support.actor
    ).get_absolute_url()
    stale = Tab(team.support, path, "Discard")
    Tab(team.support, path, "Ask for approval").submit(answer="submit", reason="Outage.")
    assert "You asked for this" in read(team.support, path)
    stale.submit(answer="discard")
    first, second = Tab(team.owner, path, "Reject"), Tab(team.owner2, path, "Reject")
    first.submit(answer="reject", reason="Too soon.")
    page = words(second.submit(answer="approve", reason="Yes."))
    for expected in ("already rejected", "Rejected by owner1", "Too soon.", "2 skipped"):
        assert expected in page
    assert "waiting" not in page.lower()


def test_only_its_author_discards_a_preview_and_twice_is_once(team):
    unknowns(team, 3, "not_accepted")
    outages.group()
    path = team.support.browser.post("/plans/new/", {"scope": "all"})["Location"]
    incident = Incident.objects.get().get_absolute_url()
    assert path in team.support.browser.get(incident).text
    assert team.owner.browser.post(path, {"answer": "discard"}).status_code == 403
    for tab in [Tab(team.support, path, "Discard") for _ in range(2)]:
        assert tab.submit(answer="discard").status_code == 302
    assert "Discarded by support1" in read(team.owner, path)
    assert path not in team.support.browser.get(incident).text


def test_a_plan_from_the_queue_closes_as_chosen_and_is_in_an_incident_made_later(team):
    unknowns(team, 3, "inconclusive")
    path = team.owner.browser.post("/plans/new/", {"scope": "all", "step": "close"})["Location"]
    tab = Tab(team.owner, path, "Run it on 3 rows")
    tab.submit(answer="submit", reason="We rang them.", closed_reason="handled_another_way")
    finish(team, plan := Plan.objects.get())
    assert set(Intent.objects.values_list("closed_reason", flat=True)) == {"handled_another_way"}
    outages.group()
    assert f"{plan} finished" in read(team.owner, Incident.objects.get().get_absolute_url())


def test_an_incident_stays_open_until_its_retries_have_ended_well(team, provider):
    rows = unknowns(team, 3, "not_accepted")
    for intent in rows:
        team.support.decide(intent, "mark_failed")
    assert not is_resolved()
    assert "3 failed rows" in read(team.support, Incident.objects.get().get_absolute_url())
    provider.will(400)
    finish(team, start(team, PlanStep.RETRY))
    assert not is_resolved()
    failed = Intent.objects.get(state="failed")
    team.support.post(f"/intents/{failed}/dismiss", reason="Not needed.")
    assert is_resolved()
    plan = drafting.draft(Intent.objects.filter(state="failed"), step=None, actor=team.owner.actor)
    assert "dismissed" in plan.items.get().why_skipped
    provider.will(400)
    team.support.retry(failed)
    dispatch.drain(failed.channel_id)
    assert not is_resolved()
    team.support.retry(failed)
    assert not is_resolved()
    dispatch.drain(failed.channel_id)
    assert (is_resolved(), len(provider.effects)) == (True, 3)


def test_amounts_are_in_whole_units_and_derived_ones_are_content(team):
    for value, currency in (("47000", "GBP"), ("500", "GBP"), ("1200", "JPY"), ("9", "EUR")):
        intent = team.unknown(amount={"value": value, "currency": currency})
        team.support.find(intent, "not_accepted")
    Intent.objects.filter(currency="EUR").update(gist_is_content=True)
    outages.group()
    plan = drafting.draft(Intent.objects.all(), step=None, actor=team.support.actor)
    for path in (plan.get_absolute_url(), Incident.objects.get().get_absolute_url()):
        assert "€9.00, £47,500.00, JP¥1,200" in read(team.support, path)
        page = read(team.auditor, path)
        assert ("€" in page, "£47,500.00, JP¥1,200 not counting 1 row" in page) == (False, True)


def test_unknown_now_is_the_list_that_it_links_to(team):
    rows = unknowns(team, 3, "nothing_found", guarantee=KEYED)
    team.support.decide(rows[0], "replay")
    for path, label in (("/dashboard/", "Unknown now"), ("/channels/crm/", "Unknown")):
        pattern = rf'<dt>{label}</dt>\s*<dd>\s*<a href="([^"]+)">(\d+)'
        link, figure = re.search(pattern, team.support.browser.get(path).text).groups()
        assert (
            int(figure) == len(team.support.browser.get(html.unescape(link)).context["rows"]) == 2
        )


def test_an_auditor_is_offered_nothing_on_a_channel(team):
    team.unknown()
    offers = ("/pause/", "/import/", "Test the settings")
    for person, is_offered in ((team.support, True), (team.auditor, False)):
        page = person.browser.get("/channels/crm/").text
        assert [offer in page for offer in offers] == [is_offered] * 3


def test_each_refused_item_without_a_key_counts_once(team):
    items = [{"channel": str(team.channel()), "payload": {"n": n % 40}} for n in range(50)]
    for _ in range(2):
        team.app.post("/batches/b/items", items=items)
    path = team.support.browser.get("/batches/").context["batches"].items[0].get_absolute_url()
    assert "Refused, and not recorded 50" in read(team.support, path)
