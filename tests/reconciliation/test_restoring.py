import pytest

from ledger import db, replay_cover
from ledger.actors import RESTORE
from ledger.models import Flow
from ledger.sending import claims, dispatch
from reconciliation import restoring
from reconciliation.files import readings, tables
from reconciliation.imports import matching
from reconciliation.models import Case
from tests.support.database import pass_time
from tests.support.team import KEYED, problem


def resume(team):
    return team.support.post("/channels/crm/resume", reason="Checked.")


@pytest.fixture
def backed_up(team, provider):
    channel = team.channel(guarantee=KEYED)
    rows = {"accepted": team.send(channel), "permitted": team.unknown(channel)}
    rows["asked"] = team.unknown(channel)
    provider.will(400)
    rows["failed"] = team.send(channel)
    rows["in_flight"] = team.queue(channel)
    claims.claim(channel.id, worker="lost")
    for name, person in (("permitted", team.owner), ("asked", team.support)):
        team.support.find(rows[name], "nothing_found")
        person.decide(rows[name], "resend_at_risk")
    rows["queued"] = team.queue(channel)
    provider.requests.clear()
    return channel, rows


def test_after_a_restore_whatever_could_have_left_is_in_doubt(team, provider, backed_up):
    channel, rows = backed_up
    assert restoring.commits_were_lost(actor=RESTORE, reason="Restored.") == 5
    assert Flow.objects.get().paused_at
    team.support.post("/channels/crm/pause", reason="Still checking.")
    assert Flow.objects.get().may_hold_repeats
    assert resume(team).status_code == 200
    assert not Flow.objects.get().may_hold_repeats
    dispatch.drain(channel.id)
    assert team.app.state(rows.pop("accepted")) == "accepted"
    for intent in rows.values():
        assert team.app.state(intent) == "unknown"
        assert Case.objects.get(intent=intent, closed_at=None).owner
        refusal = problem(team.owner.decide(intent, "resend_at_risk"))
        assert refusal == (409, "reconciliation_required")
        assert "Restored from a backup" in team.support.browser.get(f"/intents/{intent}/").text
    assert team.owner.get("/decisions?status=awaiting_approval").json()["items"] == []
    assert provider.requests == []


def test_a_restored_row_is_never_replayed_but_can_be_proven_unsent(team, provider, backed_up):
    channel, rows = backed_up
    restoring.commits_were_lost(actor=RESTORE, reason="Restored.")
    resume(team)
    queued = rows["queued"]
    assert Case.objects.get(intent=queued).cause == "restored"
    team.support.find(queued, "nothing_found")
    assert problem(team.owner.decide(queued, "replay")) == (409, "replay_not_covered")
    team.support.find(queued, "not_accepted")
    team.support.decide(queued, "mark_failed")
    team.support.retry(queued)
    dispatch.drain(channel.id)
    assert (team.app.state(queued), len(provider.requests)) == ("accepted", 1)


def test_an_unknown_row_may_have_been_resent_after_the_backup(team):
    channel = team.channel(guarantee=KEYED, settle_time="5m")
    intent = team.unknown(channel)
    pass_time(hours=1)
    restoring.commits_were_lost(actor=RESTORE, reason="Restored.")
    assert problem(team.support.find(intent, "not_accepted")) == (409, "too_early")
    pass_time(minutes=6)
    refusal = tables.read(f"Idempotency Key,Status\n{intent.id},Rejected\n".encode())
    [result] = matching.dry_run(channel, refusal, readings.Reading(), as_of=db.now()).results
    assert result.finding == "inconclusive"
    team.support.find(intent, "nothing_found")
    assert problem(team.owner.decide(intent, "replay")) == (409, "replay_not_covered")

    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    team.support.retry(intent)
    intent.refresh_from_db()
    assert (intent.state, replay_cover.may_lack_attempts(intent)) == ("queued", False)


def test_after_a_restore_no_page_says_that_a_new_row_was_never_sent(team):
    channel = team.channel()
    restoring.commits_were_lost(actor=RESTORE, reason="Restored.")
    row, pages = team.queue(channel).get_absolute_url(), team.support.browser
    assert "Queued rows: 1. Any of them may repeat" in pages.get("/channels/crm/resume/").text
    denials = ("has not taken this", "We have not sent", "wait safely")
    assert [words for words in denials if words in pages.get(row).text] == []
    resume(team)
    assert all(words in pages.get(row).text for words in denials[:2])


def test_nothing_leaves_another_database_until_someone_vouches_for_it(team, provider):
    channel, held = team.channel(), team.channel("held")
    queued = [team.queue(channel), team.queue(held)]
    team.support.post("/channels/held/pause", reason="Maintenance.")
    Flow.objects.update(known_database="elsewhere")
    dispatch.drain(channel.id)
    assert (resume(team).status_code, provider.requests) == (409, [])
    assert "onceward recover" in team.support.browser.get("/channels/crm/").text
    restoring.nothing_was_lost(actor=team.admin.actor, reason="Synchronous failover.")
    for each in (channel, held):
        dispatch.drain(each.id)
    assert [team.app.state(intent) for intent in queued] == ["accepted", "queued"]
