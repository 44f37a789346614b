import pytest

from ledger import db
from ledger.actors import WORKER
from ledger.models import Flow
from ledger.sending import dispatch
from reconciliation.alerts import conditions, watchdog
from reconciliation.incidents import duplicates, journal
from reconciliation.models import Alert, Incident
from tests.support.alerts import check, route
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY
from tests.support.waiting import together


def test_cases_that_arrive_during_a_check_raise_their_incident_first(team, pager, monkeypatch):
    channel, look = team.channel(), conditions.other_than_incidents
    route(team, {"channel": "pager"}, alert_backlog=3)

    def interrupted(now):
        together(1, lambda _: [team.unknown(channel) for _ in range(3)])
        return look(now)

    monkeypatch.setattr(conditions, "other_than_incidents", interrupted)
    assert check(pager) == ["alert.incident"]


def test_one_message_for_an_incident_and_all_its_symptoms_on_another_channel(team, pager):
    channel = team.channel(pause_after=31, review_within="1m")
    for _ in range(3):
        for _ in range(10):
            team.unknown(channel)
        pass_time(minutes=2)
        assert check(pager, checkers=2) == ["alert.incident"]
    assert set(Alert.objects.values_list("kind", flat=True)) == {
        "incident",
        "backlog",
        "overdue",
    }
    team.unknown(channel)
    assert check(pager) == ["alert.incident", "alert.paused"]
    pass_time(minutes=30)
    assert (
        check(pager) == check(pager) == ["alert.incident", "alert.paused", "alert.unacknowledged"]
    )


def test_each_condition_has_its_alert(team, provider, pager):
    route(team, {"channel": "pager"}, alert_backlog=2, alert_slow_after="1h")
    late = team.unknown(team.channel("a", review_within="1m"))
    assert check(pager) == []
    pass_time(hours=2)
    for _ in range(2):
        team.unknown(team.channel("b"))
    provider.will(429)
    team.send(team.channel("c", max_attempts=1))
    team.support.post(f"/channels/{team.channel('d')}/pause", reason="Their outage.")
    assert set(check(pager)) == {
        "alert.overdue",
        "alert.backlog",
        "alert.exhausted",
        "alert.paused",
    }
    team.support.find(late, "nothing_found")
    team.support.decide(late, "resend_at_risk")
    pass_time(hours=1)
    assert check(pager)[4:] == ["alert.approvals"]
    team.support.decide(late, "close")
    assert check(pager)[5:] == ["alert.slow"]
    assert set(Alert.objects.filter(resolved_at=None).values_list("kind", flat=True)) == {
        "backlog",
        "paused",
        "slow",
    }


def test_no_alert_is_about_an_alert(team, provider, pager):
    route(team, {"channel": "pager"}, {"channel": "crm"}, alert_backlog=1)
    pager.otherwise = LOSE_REPLY
    team.support.post(f"/channels/{team.channel('d')}/pause", reason="Their outage.")
    for _ in range(3):
        check(pager)
        pass_time(hours=5)
    assert (Alert.objects.count(), len(pager.effects), provider.requests) == (1, 1, [])


def test_the_schedule_reports_a_silent_worker_and_sends_the_message_itself(team, pager):
    route(team, {"channel": "pager", "format": "slack"})
    check(pager)
    watchdog.check()
    assert pager.effects == []
    pass_time(seconds=31)
    for _ in range(2):
        watchdog.check()
    [message] = pager.effects
    assert list(message.json) == ["text"]
    assert message.json["text"].startswith("*Onceward: Silent worker*")


def test_email_goes_to_the_services_people_and_a_failed_route_gives_way(team, pager, mail_server):
    mail = team.channel("mail", provider="smtp", settings=mail_server.settings)
    form = {
        "owners": ["owner1"],
        "support": ["support1"],
        "route_0_channel": "pager",
        "route_1_channel": "mail",
        "route_1_format": "email",
        "route_1_from": "ops@example.com",
    }
    assert team.admin.browser.post(f"/manage/services/{team.service.id}/", form).status_code == 302
    pager.will(400)
    team.support.post("/channels/crm/pause", reason="Their outage.")
    check(pager)
    check(pager)
    dispatch.drain(mail.id)
    [envelope], [message] = mail_server.envelopes, mail_server.messages
    assert set(envelope.rcpt_tos) == {"support1@example.com", "owner1@example.com"}
    assert message["Subject"] == "[Onceward] Channel paused: crm"


def test_a_second_outage_is_told_while_the_first_is_still_open(team, pager):
    channel = team.channel()
    for outage in (1, 2):
        for _ in range(3):
            team.unknown(channel)
        assert check(pager) == ["alert.incident"] * outage
        pass_time(minutes=16)


def test_each_duplicate_is_told_and_a_flood_of_them_is_gathered(team, pager):
    channel = team.channel()
    for count in range(1, 6):
        duplicates.open_incident(team.send(channel), actor=WORKER)
        assert check(pager) == ["alert.duplicate"] * min(count, 3)
    pass_time(minutes=16)
    assert len(check(pager)) == 4
    assert "5 actions may have happened twice" in pager.effects[-1].json["summary"]
    journal.acknowledge(Incident.objects.latest("id"), actor=team.support.actor)
    assert len(check(pager)) == 4


@pytest.mark.parametrize("first_route", ["unknown", "stuck"])
def test_a_route_that_hangs_gives_way_to_the_next(team, provider, pager, first_route):
    elsewhere = team.channel("d", provider="caller", settings={})
    team.support.post(f"/channels/{elsewhere}/pause", reason="Their outage.")
    assert check(pager) == []
    if first_route == "unknown":
        provider.will(LOSE_REPLY)
        dispatch.drain(team.channel().id)
    else:
        pass_time(seconds=20)
    assert check(pager) == check(pager) == ["alert.paused"]


def test_an_incident_that_paused_its_channel_says_that_sending_has_stopped(team, pager):
    channel = team.channel(pause_after=3)
    for _ in range(3):
        team.unknown(channel)
    assert check(pager) == ["alert.incident"]
    assert "sending has stopped. It paused itself: 3 outcomes" in pager.effects[0].json["summary"]


def test_a_self_pause_without_cases_quotes_its_reason_and_is_news_after_a_resume(team, pager):
    channel = team.channel()
    team.queue(channel)
    pause = {"paused_by": "policy:pause_after", "pause_reason": "The credentials were refused."}
    for times in (1, 2):
        Flow.objects.filter(channel=channel).update(paused_at=db.now(), **pause)
        assert check(pager) == check(pager) == ["alert.paused"] * times
        team.support.post("/channels/crm/resume", reason="Fixed, I think.")
    assert pager.effects[0].json["summary"] == (
        "crm: sending has stopped. It paused itself: The credentials were refused. "
        "New rows wait in queued until a person resumes it."
    )
