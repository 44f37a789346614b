"""A waiting caller's row is sent by the process that holds its request, under the same rules."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection, transaction

from ledger import db
from ledger.intake import waiting
from ledger.models import Attempt, History, Intent
from ledger.sending import answers, direct, dispatch, throttle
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
        commits = History.objects.exclude(intent=None).extra(select={"commit": "xmin::text"})
        assert len({entry.commit for entry in commits}) == 1 < len(commits)
        held.set()
        assert call.result()["state"] == "accepted"


def test_a_lost_reply_is_unknown_with_an_owner(team, provider):
    channel = team.channel()
    provider.will(LOSE_REPLY)
    first, again = (team.app.submit(channel, key="k", wait=True).json() for _ in range(2))
    assert first["next_action"] == again["next_action"] == "do_not_resend"
    assert Intent.objects.get().case.owner
    assert provider.copies == {first["id"]: 1}


def test_many_callers_with_one_key_make_one_effect(team, provider):
    channel = team.channel()
    with ThreadPoolExecutor(8) as threads:
        calls = [in_a_thread(threads, team, channel, key="k") for _ in range(8)]
    [intent_id] = {call.result()["id"] for call in calls}
    dispatch.drain(channel.id)
    assert provider.copies == {intent_id: 1}


@pytest.mark.parametrize(
    "why", ["off", "paused", "queue", "rate", "twin", "large", "stopping", "no secret", "locked"]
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
        store(*arguments, **options)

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
