import psycopg
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from ledger import db
from reconciliation.incidents import figures
from reconciliation.models import Case
from tests.support.database import pass_time


def scrape(team):
    text = Client().get("/metrics", headers={"Authorization": f"Bearer {team.app.token}"}).text
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


def test_attempts_are_counted_and_timed_by_outcome(team, provider):
    channel = team.channel()
    provider.will(400)
    team.send(channel)
    pass_time(minutes=6)
    for _ in range(2):
        team.send(channel)
    team.unknown(channel)
    found = {(s.name, s.labels["outcome"]): s.value for s in scrape(team) if "outcome" in s.labels}
    counts = [found["onceward_attempts", outcome] for outcome in ("accepted", "refused", "unknown")]
    assert counts == [2, 0, 1]
    median, p95 = (found[f"onceward_attempt_{n}_seconds", "accepted"] for n in ("median", "p95"))
    assert 0 < median <= p95
    assert ("onceward_attempt_median_seconds", "refused") not in found


def test_more_channels_take_no_more_queries(team, monkeypatch):
    def queries():
        made, execute = [], psycopg.Cursor.execute
        with monkeypatch.context() as patch:
            patch.setattr(
                psycopg.Cursor, "execute", lambda *a, **k: made.append(a[1]) or execute(*a, **k)
            )
            assert scrape(team)
        return sum("channel" in str(sql) and "token" not in str(sql) for sql in made)

    team.unknown()
    scrape(team)
    few = queries()
    for number in range(20):
        team.channel(f"more-{number}")
    assert 0 < queries() <= few


def test_the_backlog_by_channel_is_each_channels_backlog(team):
    channels = [team.channel(name, review_within="1h") for name in ("a", "b", "idle")]
    for minutes in (2000, 100, 20, 1):
        team.unknown(channels[minutes == 20])
        pass_time(minutes=minutes)
    now = db.now()
    together = figures.backlog_by_channel(Case.objects.all(), now)
    for channel in channels:
        assert together[channel.id] == figures.backlog(Case.objects.filter(channel=channel), now)
