"""What counts as proof, and as a duplicate, whatever its source."""

import pytest
from django.utils import timezone

from ledger.sending import dispatch
from reconciliation.incidents import outages, report
from reconciliation.models import Incident
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.evidence import dry_run, imported


@pytest.mark.parametrize(
    ("column", "when"),
    [
        ("Time", "2020-03-01 10:00 PST"),
        ("Time", "some time ago"),
        ("Time", ""),
        ("Time", "2099-03-01 10:00"),
        ("Datum", "25.03.2020 10:00"),
        ("Envoyé le", "25 mars 2020"),
        ("When", "Mar 25, 2020 10:00"),
    ],
)
def test_a_line_whose_age_is_wrong_or_unknown_proves_nothing(team, column, when):
    intent = team.unknown(step=LOSE_REQUEST, reference="Q-1")
    run = dry_run(intent.channel, f'Reference,Status,{column}\nQ-1,delivered,"{when}"\n')
    assert [result.finding for result in run.results] == ["inconclusive"]
    assert (run.period is None) == any("no readable time" in c for c in run.cautions)


def test_the_dry_run_says_what_it_could_not_check(team):
    intent = team.unknown(reference="Q-1")
    now = f"{timezone.now():%d.%m.%Y %H:%M}"
    today = f"Reference,Status,Datum,To\nQ-1,delivered,{now},\nx,,31.01.2020,\n"
    run = dry_run(intent.channel, today)
    assert (run.results[0].finding, run.cautions) == ("accepted", [])
    cautions = dry_run(intent.channel, "Reference,Status,Check\nQ-1,200,rejected\n").cautions
    for said in ("age of its lines could not be checked", "recipients could not", "'Check' says"):
        assert said in " ".join(cautions)


@pytest.mark.parametrize(
    "lines", ["Intent,Sync status\n{0},ok", "Intent,Status\n{0},sent\n{0},rejected"]
)
def test_an_unlisted_column_and_a_contradicted_line_prove_nothing(team, lines):
    intent = team.unknown(step=LOSE_REQUEST)
    assert dry_run(intent.channel, lines.format(intent.id)).results[0].finding == "inconclusive"


@pytest.fixture
def resent(team, provider):
    """Both copies arrived, and the ledger knows only of the second."""
    channel = team.channel()
    intent, *_ = (team.unknown(channel) for _ in range(3))
    outages.group()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    dispatch.drain(channel.id)
    assert (provider.copies[str(intent.id)], team.app.row(intent)["result"]["id"]) == (
        2,
        "effect-4",
    )
    return intent


def known_duplicates():
    return report.of(Incident.objects.get(kind="outage")).duplicates


@pytest.mark.parametrize(
    ("lines", "is_duplicate"),
    [
        ("Intent,Status,Id\n{0},sent,effect-1\n{0},sent,effect-4", True),
        ("Intent,Status,Id\n{0},sent,effect-1", True),
        ("Intent,Status,Time\n{0},sent,2026-01-31 10:00\n{0},sent,2026-01-31 10:05", True),
        ("Intent,Status,Id\n{0},sent,<effect-4>\n{0},delivered,effect-4.filter01", False),
        ("Intent,Status,Time\n{0},opened,2026-01-31 10:00\n{0},opened,2026-01-31 10:05", False),
    ],
)
def test_an_export_that_shows_both_copies_opens_an_incident(team, resent, lines, is_duplicate):
    imported(team, resent.channel, lines.format(resent.id))
    assert [each.intent for each in known_duplicates()] == [resent] * is_duplicate


def test_so_does_the_first_copys_id_recorded_by_hand_until_it_is_withdrawn(team, resent):
    def record(provider_id):
        found = {"finding": "accepted", "source": "The log", "provider_id": provider_id}
        return team.support.post(f"/intents/{resent}/evidence", **found).json()["id"]

    record("effect-4")
    assert known_duplicates() == []
    step = record("effect-1")
    assert [each.decision.action for each in known_duplicates()] == ["resend_at_risk"]
    team.support.post(f"/intents/{resent}/evidence/{step}/withdraw", reason="Another customer's.")
    assert known_duplicates() == []
    record("effect-1")
    assert [each.resolved_at for each in known_duplicates()] == [None]


def test_a_row_that_arrived_once_is_not_listed_as_a_duplicate(team, provider):
    channel = team.channel()
    intent, *_ = (team.unknown(channel, LOSE_REPLY) for _ in range(3))
    outages.group()
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    team.support.retry(intent)
    provider.will(400)
    dispatch.drain(channel.id)
    team.support.find(intent, "accepted")
    team.support.decide(intent, "mark_accepted")
    outage = report.of(Incident.objects.get(kind="outage"))
    assert (provider.copies[str(intent.id)], outage.duplicates) == (1, [])
    assert [each.intent for each in outage.wrongly_failed] == [intent]
