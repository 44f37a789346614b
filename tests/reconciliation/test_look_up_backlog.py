"""Look-ups when many rows wait, and when the provider is slow, strict or away."""

import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction

from ledger import db
from ledger.models import Intent
from reconciliation.evidence import look_up_schedule as schedule
from reconciliation.evidence import look_ups
from reconciliation.models import LookUp
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST
from tests.support.server import Reply


@pytest.fixture
def channel(team, provider):
    settings = {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}
    return team.channel(settings=settings, pause_after=0)


def look_up(channel, **duration):
    pass_time(**duration)
    return look_ups.run_due(channel.id)


def unknown():
    return Intent.objects.filter(state="unknown").count()


def test_a_slow_answer_does_not_hold_up_the_next_question(team, provider, channel, monkeypatch):
    first, *_ = [team.unknown(channel) for _ in range(4)]
    together, status_of = threading.Barrier(3, timeout=8), provider.status_of

    def only_in_company(request):
        if str(first.id) not in request.path:
            together.wait()
        return status_of(request)

    monkeypatch.setattr(provider, "status_of", only_in_company)
    look_up(channel, minutes=1)
    assert (unknown(), set(provider.copies.values())) == (0, {1})


def test_a_429_keeps_the_answers_that_came_and_stops_the_rest(team, provider, channel, monkeypatch):
    for _ in range(12):
        team.unknown(channel)
    allowed, status_of = iter(range(2)), provider.status_of
    wait = Reply(429, headers={"Retry-After": "600"})
    with monkeypatch.context() as strict:
        strict.setattr(
            provider, "status_of", lambda r: status_of(r) if next(allowed, 2) < 2 else wait
        )
        assert look_up(channel, minutes=1) == 600
    asked = len(provider.requests)
    assert asked < 24
    look_up(channel, minutes=9)
    assert (unknown(), len(provider.requests)) == (10, asked)
    look_up(channel, minutes=1)
    assert (unknown(), len(provider.requests)) == (0, asked + 10)


def test_a_worker_goes_from_round_to_round_without_the_sweep(team, channel, monkeypatch):
    monkeypatch.setattr(look_ups, "ROWS_PER_ROUND", 2)
    for _ in range(5):
        team.unknown(channel)
    pass_time(minutes=1)
    look_ups.run_rounds(channel.id)
    assert unknown() == 0


def test_a_new_row_goes_before_those_that_were_not_found(team, channel, monkeypatch):
    for _ in range(3):
        team.unknown(channel, LOSE_REQUEST)
    look_up(channel, minutes=1)
    pass_time(hours=1)
    new = team.unknown(channel)
    monkeypatch.setattr(look_ups, "ROWS_PER_ROUND", 1)
    look_up(channel, minutes=1)
    assert team.app.state(new) == "accepted"


def test_a_round_is_chosen_along_an_index(channel):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_sort = off")
        plan = schedule.due_in_order(channel)[: look_ups.ROWS_PER_ROUND].explain()
    assert "look_up_in_line" in plan
    assert "Sort" not in plan


def test_rows_settle_within_minutes_of_the_records_coming_back(
    team, provider, channel, monkeypatch
):
    for _ in range(3):
        team.unknown(channel)
    with monkeypatch.context() as away:
        away.setattr(provider, "status_of", lambda request: Reply(503))
        LookUp.objects.update(done=schedule.MAX_LOOK_UPS - 1)
        look_up(channel, hours=6)
        before = len(provider.requests)
        look_up(channel, minutes=5)
        assert len(provider.requests) == before + 1
    look_up(channel, minutes=5)
    assert unknown() == 2
    look_up(channel, seconds=1)
    assert unknown() == 0


def test_records_that_never_come_back_are_given_up(team, provider, channel, monkeypatch):
    team.unknown(channel)
    monkeypatch.setattr(provider, "status_of", lambda request: Reply(503))
    LookUp.objects.update(done=schedule.MAX_LOOK_UPS - 2)
    look_up(channel, days=2)
    assert LookUp.objects.get().due_at - db.now() > timedelta(hours=1)
    look_up(channel, hours=2)
    assert not LookUp.objects.exists()
