"""What keeps pages quick in a large ledger, held by their queries and plans."""

import itertools
import re

import pytest
from django.db import connection, transaction
from django.db.models import Q

from console.pages.queue import selections
from console.queries import searching
from ledger.intake import search_index
from ledger.models import Intent
from reconciliation.incidents import buckets, outages
from reconciliation.models import Evidence, Incident
from reconciliation.standing.known import Standing
from tests.support.database import statements, without_triggers


def visit(team, address):
    with statements() as made:
        page = team.support.browser.get(address)
    assert page.status_code == 200
    return page, made


def tabs(page):
    return {view["name"]: view["count"] for view in page.context["views"]}


@pytest.fixture
def outage(team, provider):
    channel = team.channel(pause_after=0)
    for number in range(4):
        amount = {"value": f"{number}.50", "currency": "GBP"}
        team.unknown(channel, reference=f"ORD-{number}", amount=amount)
    provider.will(422, 422)
    for number in (4, 5):
        team.send(channel, reference=f"ORD-{number}")
    outages.group()
    search_index.catch_up()
    return Incident.objects.get()


@pytest.mark.parametrize("filters", ["", "owner=support1", "channel=crm", "incident={}", "q=ord-"])
def test_each_count_is_the_length_of_its_list(team, outage, filters):
    page, _ = visit(team, f"/?{filters.format(outage.id)}")
    assert int(tabs(page)["all"]) > 1
    for view in page.context["views"]:
        assert len(visit(team, view["address"])[0].context["rows"]) == int(view["count"])


@pytest.mark.parametrize("filters", ["", "owner=support1"])
def test_cases_are_counted_once_and_without_their_rows(team, outage, filters):
    _, queries = visit(team, f"/?{filters}")
    [counting] = [q for q in queries if q.startswith('SELECT "reconciliation_case"."kind"')]
    assert "ledger_intent" not in counting.partition('FROM "reconciliation_case"')[2]


def test_an_index_gives_the_order_by_amount(team, outage):
    _, queries = visit(team, "/?view=all&sort=amount")
    [listing] = [q for q in queries if '"amount" DESC' in q]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_sort = off")
        cursor.execute(f"EXPLAIN {listing}")
        assert "Backward using intent_by_amount" in str(cursor.fetchall())


@pytest.mark.parametrize(("among", "reads_the_index"), [(100, False), (2, True)])
def test_a_broad_search_is_counted_only_in_the_open_view(
    team, outage, monkeypatch, among, reads_the_index
):
    monkeypatch.setattr(searching, "FEW", 2)
    monkeypatch.setattr(searching, "MANY", among)
    monkeypatch.setattr(searching, "GLANCE", among)
    monkeypatch.setattr(selections, "BROAD_COUNT_AT_MOST", 5)
    page, queries = visit(team, "/?q=rd-")
    assert len(page.context["rows"]) == 6
    assert {name: count for name, count in tabs(page).items() if count} == {"all": "5+"}
    assert any("ledger_trigrams" in query for query in queries) == reads_the_index
    assert sum("rd-" in query and "COUNT" in query for query in queries) == 1
    assert tabs(visit(team, "/?q=rd-&view=failed")[0])["failed"] == "2"


def test_a_long_text_is_looked_up_by_a_few_of_its_rarest_trigrams(team, outage):
    _, queries = visit(team, "/?q=customer44170@example.com")
    [indexed] = [query for query in queries if "ledger_trigrams" in query]
    trigrams = re.findall(r"''(...)''", indexed.partition("ledger_trigrams")[2])
    assert len(trigrams) == searching.MOST_TRIGRAMS
    assert {"441", "417", "170"} <= set(trigrams)


def test_an_incidents_rows_are_read_within_their_span_and_their_evidence_in_one_query(team, outage):
    page, queries = visit(team, outage.get_absolute_url())
    assert (page.context["report"].total, str(page.context["money"].sums[0])) == (4, "£8.00")
    readings = [q for q in queries if 'FROM "ledger_intent" INNER JOIN "reconciliation_case"' in q]
    assert 0 < len(readings) <= 3
    assert all('"ledger_intent"."id" BETWEEN' in query for query in readings)
    assert sum('FROM "reconciliation_evidence"' in query for query in readings) == 1


def test_the_buckets_agree_with_the_gate_whatever_the_evidence(outage):
    steps = [
        {"finding": finding, "origin": origin}
        for finding in ("accepted", "not_accepted", "nothing_found")
        for origin in ("person", "look_up")
    ]
    steps += [
        {"finding": "inconclusive", "origin": "import", "resemblance": resemblance}
        for resemblance in ("probable", "contested", "out_of_sight")
    ]
    row = Q(id=outage.cases.first().intent_id)
    bucket = Intent.objects.filter(row).values_list(buckets.bucket_of(outage), flat=True)
    runs = [run for length in range(3) for run in itertools.product(steps, repeat=length)]
    for run, reopened in itertools.product(runs, (0, 1)):
        with without_triggers():
            Intent.objects.filter(row).update(withdrawn_through=reopened)
            intent = Intent.objects.get(row)
            Evidence.objects.bulk_create(Evidence(intent=intent, after_attempt=1, **s) for s in run)
            assert bucket.get() == by_the_gate(intent), (run, reopened)
            transaction.set_rollback(True)


def by_the_gate(intent):
    standing = Standing(intent).evidence
    if Standing(intent).is_contradicted:
        return "contradicted"
    if standing is None:
        return "unchecked"
    if standing.is_conclusive:
        return "found_accepted" if standing.finding == "accepted" else "proven_unsent"
    return "probable" if Standing(intent).probable_match else "undecidable"
