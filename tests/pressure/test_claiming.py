"""What a claim costs while many rows cannot go, and what shows when claims fail."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.test import Client

from ledger import db, transitions
from ledger.models import Intent
from ledger.sending import claims, dispatch, stalls, sweep
from reconciliation.alerts import raising
from reconciliation.models import Alert
from tests.support.database import pass_time, without_triggers
from tests.support.endpoint import LOSE_REQUEST
from tests.support.waiting import together

MANY = 600
COST = """
    SELECT (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'),
           pg_stat_get_xact_tuples_returned('ledger_intent'::regclass)
           + (SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
              WHERE indrelid = 'ledger_intent'::regclass)
"""


def queue_many(team, channel, copy):
    items = [
        {"channel": channel.name, "key": f"{copy}{n}", "reference": f"R{n}"} | {"payload": {"n": n}}
        for n in range(MANY)
    ]
    assert team.app.post(f"/batches/{copy}/items", items=items).status_code == 200
    return Intent.objects.filter(key__startswith=copy)


def cost():
    with connection.cursor() as cursor:
        cursor.execute(COST)
        return cursor.fetchone()


@pytest.mark.parametrize("why", ["unknown", "in_flight", "expired"])
def test_a_claim_costs_no_more_for_the_rows_that_cannot_go(team, provider, monkeypatch, why):
    channel, other = team.channel(concurrency=4), team.channel("other")
    first, second = queue_many(team, other, "first"), queue_many(team, channel, "second")
    with without_triggers() as cursor:
        # As in an outage, the statistics are from before anything was in doubt.
        cursor.execute("ANALYZE ledger_intent")
        if why == "expired":
            second.update(expires_at=db.now())
        else:
            first.update(state=why, in_doubt=why == "unknown")
    unrelated, costs, clear_head = (
        team.queue(channel, reference="other"),
        [],
        claims._defer_blocked_rows,
    )
    lock, before = claims.throttle.lock, []

    def measured(*arguments):
        moved = clear_head(*arguments)
        locks, rows = cost()
        costs.append((locks - before[-1][0], rows - before[-1][1]))
        return moved

    monkeypatch.setattr(claims, "POSTPONE_AT_ONCE", 8)
    monkeypatch.setattr(claims, "_defer_blocked_rows", measured)
    monkeypatch.setattr(claims.throttle, "lock", lambda i: before.append(cost()) or lock(i))
    dispatch.drain(channel.id)
    assert provider.copies == {str(unrelated.id): 1}
    assert max(locks for locks, _ in costs) <= 4
    assert max(rows for _, rows in costs) < MANY / 4
    pass_time(minutes=5)
    assert claims.claim(channel.id, worker="a").again_in_seconds > 60


def test_twins_that_were_put_off_go_in_order_one_at_a_time(team, provider):
    channel = team.channel()
    rows = [team.queue(channel, {"n": n}, reference="R") for n in range(5)]
    provider.will(LOSE_REQUEST)
    dispatch.drain(channel.id)
    team.support.find(rows[0], "not_accepted")
    team.support.decide(rows[0], "mark_failed")
    assert Intent.objects.filter(state="queued", due_at__lte=db.now()).get() == rows[1]
    assert team.app.post(f"/intents/{rows[1]}/cancel", reason="No.").status_code == 200
    provider.will(400, 400)
    dispatch.drain(channel.id)
    tried = [request.headers["Onceward-Intent-Id"] for request in provider.requests]
    assert (tried[1:], len(provider.effects)) == ([str(row.id) for row in rows[2:]], 1)


def test_a_twin_on_a_paused_channel_holds_up_none_elsewhere(team, provider):
    channels = [team.channel(name) for name in "abc"]
    rows = [team.queue(channel, reference="R") for channel in channels]
    provider.will(LOSE_REQUEST)
    for channel in channels:
        dispatch.drain(channel.id)
    claims.throttle.pause(channels[1], actor=team.owner.actor, reason="Later.")
    team.support.find(rows[0], "not_accepted")
    team.support.decide(rows[0], "mark_failed")
    dispatch.drain(channels[2].id)
    assert provider.copies == {str(rows[2].id): 1}


def test_a_row_is_not_put_off_for_long_while_its_twin_is_being_changed(team):
    channel, other = team.channel(), team.channel("other")
    first, second = team.queue(other, reference="R"), team.queue(channel, reference="R")
    claims.claim(other.id, worker="a")
    with transaction.atomic():
        transitions.lock(first.id)
        together(1, lambda _: claims.claim(channel.id, worker="b"))
    second.refresh_from_db()
    assert second.put_off_from < second.due_at < db.now() + timedelta(seconds=2)


@contextmanager
def failing_claims():
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE ledger_attempt ADD CONSTRAINT broken CHECK (false) NOT VALID")
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE ledger_attempt DROP CONSTRAINT broken")


def where_it_shows(team):
    sweep.sweep()
    raising.check()
    metrics = Client().get("/metrics", headers={"Authorization": f"Bearer {team.app.token}"})
    try:
        call_command("ready")
        refusal = ""
    except CommandError as error:
        refusal = str(error)
    shown = {
        "ready": "crm" in refusal,
        "banner": "cannot send" in team.support.browser.get("/channels/crm/").text,
        "metrics": 'channel_stalled{channel="crm",service="quotes"} 1' in metrics.text,
        "alert": Alert.objects.filter(kind="stalled", resolved_at=None).exists(),
    }
    return {place for place, is_shown in shown.items() if is_shown}


def test_a_channel_that_cannot_claim_shows_until_it_can(team, provider, settings):
    settings.SEND_FROM_WEB = True
    channel = team.channel(timeout="0.1s")
    with failing_claims():
        row = team.queue(channel)
        dispatch.drain(channel.id)
        assert where_it_shows(team) == set()
        dispatch.drain(channel.id)
        dispatch.drain(channel.id)
        assert where_it_shows(team) == {"ready", "banner", "metrics", "alert"}
        assert "cannot send" not in team.outsider.browser.get("/channels/").text
        assert stalls.current().get().cause == "PostgreSQL's error 23514, CheckViolation"
    dispatch.drain(channel.id)
    assert (where_it_shows(team), provider.copies) == (set(), {str(row.id): 1})


def test_a_waiting_callers_row_is_recorded_though_its_claim_fails(team, provider, settings):
    settings.SEND_FROM_WEB = True
    channel = team.channel(timeout="0.1s")
    with failing_claims():
        receipt = team.app.submit(channel, wait=True).json()
    assert receipt["state"] == "queued"
    dispatch.drain(channel.id)
    assert provider.copies == {receipt["id"]: 1}


def test_failures_of_any_kind_count_and_old_ones_are_forgotten(team, monkeypatch):
    channel = team.channel()
    team.queue(channel)
    monkeypatch.setattr(claims.payloads, "bodies", lambda ids: {}["a payload's words"])
    for _ in range(3):
        dispatch.drain(channel.id)
    assert stalls.current().get().cause == "KeyError"
    pass_time(minutes=2)
    dispatch.drain(channel.id)
    assert not stalls.current()
