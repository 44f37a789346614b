import csv
import io

import pytest
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from console.pages.common import charts, exports
from reconciliation.evidence import look_ups
from reconciliation.incidents import outages
from tests.support.database import pass_time
from tests.support.mail import DROP, email
from tests.support.team import Caller


def metrics(caller):
    text = Client().get("/metrics", headers={"Authorization": f"Bearer {caller.token}"}).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    return {
        s.name.removeprefix("onceward_"): s.value
        for s in samples
        if s.labels.get("channel") == "crm"
    }


def test_the_dashboard_and_metrics_give_the_same_figures(team, provider):
    channel = team.channel(settings={"url": provider.url, "status_url": provider.url + "/{key}"})
    by_hand, _ = team.unknown(channel, key="k"), team.unknown(channel)
    team.unknown(channel, 500)
    pass_time(minutes=10)
    team.support.find(by_hand, "accepted")
    team.support.decide(by_hand, "mark_accepted")
    pass_time(minutes=20)
    look_ups.run_due(channel.id)
    for _ in range(3):
        team.app.submit(channel, key="k")
    found = metrics(team.admin)
    assert (found["unknown_intents"], found["settled_without_person_ratio"]) == (1, 0.5)
    assert found["suppressions"] == 3
    assert 1200 <= found["reconcile_median_seconds"] < found["reconcile_p95_seconds"]
    for period in ("24h", "7d", "30d"):
        page = team.support.browser.get(f"/dashboard/?period={period}").context
        assert page["reconciled"].median.total_seconds() == found["reconcile_median_seconds"]
        assert (page["backlog"].by_age["Under 1 h"], page["by_channel"]) == (1, [("crm", 3)])
        totals = {
            c.title: sum(int(row[0]) for _, row in c.rows)
            for c in page["charts"]
            if "Time" not in c.title
        }
        assert list(totals.values()) == [1, 3, 1, 3]
    assert Client().get("/metrics").status_code == 401
    assert metrics(team.outsider) == metrics(Caller(team.other_service)) == {}


def exported(person, path):
    response = person.browser.get(path)
    assert response.streaming
    return list(
        csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig")))
    )


def test_every_list_exports_in_full_with_cells_that_stay_text(team, monkeypatch):
    monkeypatch.setattr(exports, "PAGE_SIZE", 2)
    references = ["=1+1", "+44 20", "@SUM(A1)", "-2", "007", 'a,"b"\nZoë']
    for reference in references:
        team.support.decide(team.unknown(reference=reference), "hold", reason="=HYPERLINK(1)")
    outages.group()
    rows = exported(team.support, "/?format=csv")
    assert [row["reference"] for row in rows] == [
        f"'{text}" for text in references[:5]
    ] + references[5:]
    assert [row["reason"] for row in exported(team.support, "/approvals/?format=csv")] == [
        "'=HYPERLINK(1)"
    ] * 6
    assert len(exported(team.admin, "/audit/?kind=decisions&format=csv")) == 6
    assert len(exported(team.support, "/incidents/?format=csv")) == 1
    plan = team.support.browser.post("/plans/new/", {"scope": "all"})["Location"]
    assert len(exported(team.support, f"{plan}?format=csv")) == 6
    assert exported(team.outsider, "/?format=csv") == []


@pytest.mark.parametrize(
    ("fault", "finding", "words"),
    [
        (None, None, "has accepted our message about Q-1. We have no confirmation of delivery"),
        ("554 No", None, "We were not able to send"),
        ("451 Later", None, "We have not sent"),
        (DROP, "nothing_found", "went through. We are checking"),
        (DROP, "accepted", "Our check shows that"),
    ],
)
def test_customer_wording_claims_no_more_than_is_known(team, mail_server, fault, finding, words):
    mail_server.faults.update({".": fault} if fault else {})
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    intent = team.send(channel, email(), reference="Q-1")
    if finding:
        team.support.find(intent, finding)
    assert words in team.support.browser.get(intent.get_absolute_url()).context["customer_wording"]


@pytest.mark.parametrize(("longest", "top"), [(0, 2), (45, 60), (1900, 2400), (9000, 14_400)])
def test_a_scale_of_times_is_round_in_minutes_or_hours(longest, top):
    chart = charts.bars("Times", ["Today"], {"Median": [longest]}, float, units=(60, 3600))
    assert [mark for _, mark in chart.grid] == [0, top / 2, top]
