"""A waiting caller's row is sent by the process that holds its request, under the same rules."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import takewhile
from operator import attrgetter

import pytest
from django.db import OperationalError, connection, transaction
from django.db.models import F

from ledger import db, history
from ledger.intake import waiting
from ledger.models import Attempt, Flow, Intent, Payload
from ledger.sending import answers, direct, dispatch, sweep, throttle
from ledger.workers import pg_notify, shutdown
from tests.support.endpoint import LOSE_REPLY
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def from_web(ledger, settings, monkeypatch):
    """There is no worker, so a caller whose row is left to one need not wait long."""
    settings.SEND_FROM_WEB = True
    monkeypatch.setattr(waiting, "GRACE_SECONDS", -10)


@pytest.fixture
def held(provider, monkeypatch):
    """Calls stay open until `go` is set."""
    go, arrived, answer = threading.Event(), threading.Event(), provider.answer
    monkeypatch.setattr(provider, "answer", lambda r: (arrived.set(), go.wait(20), answer(r))[-1])
    go.arrived = arrived
    yield go
    go.set()


def in_a_thread(threads, team, channel, **options):
    def submit():
        try:
            return team.app.submit(channel, wait=True, **options).json()
        finally:
            db.release()

    assert team.app.token
    return threads.submit(submit)


def test_it_is_sent_with_no_worker_and_a_repeat_gets_the_same_bytes(team, provider):
    channel = team.channel()
    first, again = (team.app.submit(channel, key="k", wait=True) for _ in range(2))
    assert (first.status_code, first.json()["state"]) == (200, "accepted")
    assert again.content == first.content
    assert provider.copies == {first.json()["id"]: 1}


def test_the_row_and_its_claim_are_one_commit_before_the_call(team, held):
    with ThreadPoolExecutor() as threads:
        call = in_a_thread(threads, team, team.channel())
        assert held.arrived.wait(20)
        assert Intent.objects.get().state == "in_flight"
        rows = [m.objects.extra(select={"commit": "xmin::text"}).get() for m in (Payload, Attempt)]
        assert rows[0].commit == rows[1].commit
        held.set()
        assert call.result()["state"] == "accepted"


def test_it_leaves_the_same_records_as_a_worker(team, provider):
    channel = team.channel()
    team.send(channel)
    team.app.submit(channel, wait=True)

    def records(intent):
        [attempt] = intent.attempts.values()
        attempt["lease"] = attempt.pop("lease_until") - attempt.pop("claimed_at")
        for own in ("id", "intent_id", "ended_at", "answered_at", "provider_id"):
            del attempt[own]
        for own in ("claim_entry_id", "accept_entry_id"):
            assert attempt.pop(own)
        said = ("version", "event", "from_state", "to_state", "actor", "reason", "detail")
        return attempt, [attrgetter(*said)(entry) for entry in history.of(intent)]

    by_a_worker, by_the_web = map(records, Intent.objects.order_by("id"))
    assert by_the_web == by_a_worker
    assert list(provider.copies.values()) == [1, 1]


def test_a_row_that_has_expired_is_not_sent(team, provider):
    channel = team.channel()
    receipt = team.app.submit(channel, wait=True, expires_at="2020-01-01T00:00:00Z").json()
    sweep.sweep()
    assert team.app.row(receipt["id"])["closed_reason"] == "expired"
    assert not Attempt.objects.filter(intent=receipt["id"])
    assert not provider.copies


def test_a_repeat_does_not_wait_for_whoever_is_changing_its_row(team, provider):
    channel = team.channel()
    first = team.app.submit(channel, key="k", wait=True, reference="R-1").json()
    with ThreadPoolExecutor() as threads, transaction.atomic():
        Intent.objects.update(version=F("version") + 1)
        db.run("twin_lock", service_id=channel.service_id)
        again = in_a_thread(threads, team, channel, key="k", reference="R-1")
        assert again.result(20) == first
    assert provider.copies == {first["id"]: 1}


def test_other_callers_who_wait_for_the_row_are_told(team):
    heard = pg_notify.receive(pg_notify.OUTCOMES, quiet_seconds=9)
    assert next(heard) is None
    receipt = team.app.submit(team.channel(), wait=True).json()
    assert any(receipt["id"] in told for told in takewhile(bool, heard))
    heard.close()


def test_a_lost_reply_is_unknown_with_an_owner(team, provider):
    channel = team.channel()
    provider.will(LOSE_REPLY)
    first, again = (team.app.submit(channel, key="k", wait=True).json() for _ in range(2))
    assert first["next_action"] == again["next_action"] == "do_not_resend"
    assert Intent.objects.get().cases.get().owner
    assert provider.copies == {first["id"]: 1}


def test_many_callers_with_one_key_make_one_effect(team, provider):
    channel = team.channel()
    with ThreadPoolExecutor(8) as threads:
        calls = [in_a_thread(threads, team, channel, key="k") for _ in range(8)]
    [intent_id] = {call.result()["id"] for call in calls}
    dispatch.drain(channel.id)
    assert provider.copies == {intent_id: 1}


@pytest.mark.parametrize(
    "why",
    [
        "off",
        "paused",
        "queue",
        "rate",
        "twin",
        "large",
        "stopping",
        "no secret",
        "locked",
        "restored",
        "climbing",
    ],
)
def test_it_is_left_to_a_worker(team, provider, settings, monkeypatch, why):
    monkeypatch.setenv("CRM_TOKEN", "a-long-enough-token")
    own = {"url": provider.url, "secret_headers": {"Authorization": "CRM_TOKEN"}}
    channel = team.channel(settings=own, rate_limit=0.001 if why == "rate" else None)
    payload, fields = {"n": "x" * 300_000 if why == "large" else 1}, {"reference": "R-1"}
    if why == "off":
        settings.SEND_FROM_WEB = False
    elif why == "paused":
        throttle.pause(channel, actor=team.owner.actor, reason="Now.")
    elif why == "queue":
        team.queue(channel)
    elif why == "rate":
        team.send(channel)
    elif why == "twin":
        team.queue(other := team.channel("other"), **fields)
        assert dispatch.claims.claim(other.id, worker="another").claims
    elif why == "stopping":
        monkeypatch.setattr(shutdown.stopping, "is_set", lambda: True)
    elif why == "no secret":
        monkeypatch.delenv("CRM_TOKEN")
    elif why == "restored":
        Flow.objects.update(known_database="another")
    elif why == "climbing":
        team.queue(channel)
        assert dispatch.claims.claim(channel.id, worker="another").claims
        Flow.objects.update(resumed_at=db.now() + timedelta(hours=1))
    assert team.app.token
    with ThreadPoolExecutor() as threads, transaction.atomic():
        if why == "locked":
            throttle.lock(channel.id)
        receipt = in_a_thread(threads, team, channel, payload=payload, **fields).result()
    assert receipt["state"] == "queued"
    assert not Attempt.objects.filter(intent=receipt["id"])
    assert receipt["id"] not in provider.copies


def test_a_full_channel_is_not_overfilled_and_its_queue_is_woken(team, provider, held):
    channel, heard = team.channel(concurrency=1), pg_notify.receive(pg_notify.WORK, quiet_seconds=9)
    with ThreadPoolExecutor() as threads:
        first = in_a_thread(threads, team, channel)
        assert held.arrived.wait(20)
        assert team.app.submit(channel, wait=True).json()["state"] == "queued"
        assert next(heard) is None
        held.set()
    assert (first.result()["state"], next(heard)) == ("accepted", str(channel.id))
    heard.close()
    dispatch.drain(channel.id)
    assert list(provider.copies.values()) == [1, 1]


def test_the_answer_outlives_the_databases_absence(team, provider, monkeypatch):
    store, is_back = answers.store, threading.Event()

    def store_when_back(*arguments, **options):
        if not is_back.is_set():
            raise OperationalError
        return store(*arguments, **options)

    monkeypatch.setattr(answers, "store", store_when_back)
    monkeypatch.setattr(dispatch, "DATABASE_RETRY_SECONDS", 0.01)
    receipt = team.app.submit(team.channel(), wait=True).json()
    assert receipt["next_action"] == "wait"
    is_back.set()
    direct.join()
    assert team.app.state(receipt["id"]) == "accepted"
    assert provider.copies == {receipt["id"]: 1}


def test_no_connection_is_held_during_the_call(team, held):
    with ThreadPoolExecutor() as threads:
        in_a_thread(threads, team, team.channel())
        assert held.arrived.wait(20)
        db.release()
        eventually(lambda: (n := connection.pool.get_stats())["pool_available"] == n["pool_size"])
        held.set()
    assert Intent.objects.get().state == "accepted"


@pytest.mark.slow
def test_sigterm_lets_the_web_process_finish_a_long_call(installation, provider, held):
    installation.apply({"name": "crm", "timeout": "30s", "settings": {"url": provider.url}})
    installation.env["ONCEWARD_SEND_FROM_WEB"] = "1"
    app, web = installation.client(), installation.serve("web")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(app.submit, "crm")
        assert held.arrived.wait(20)
        web.terminate()
        # Longer than any other request is given.
        threading.Timer(9, held.set).start()
        receipt = call.result().json()
    assert (receipt["state"], web.wait(30)) == ("accepted", 0)
    assert provider.copies == {receipt["id"]: 1}
