import logging
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import OperationalError, transaction

from ledger import db
from ledger.models import Attempt, Flow, Intent
from ledger.providers.http import Http
from ledger.sending import answers, calls, claims, dispatch, sweep, throttle
from ledger.sending.answers import Answer
from reconciliation.cases import opening
from tests.support.database import pass_time, without_triggers
from tests.support.server import Reply, free_port
from tests.support.team import problem
from tests.support.waiting import together


def test_one_message_delivered_many_times_makes_one_call(team, provider):
    channel = team.channel()
    team.queue(channel)
    together(5, lambda _: dispatch.Drain(channel.id).run())
    dispatch.drain(channel.id)
    assert len(provider.requests) == 1


def test_eight_workers_and_200_rows_make_200_effects(team, provider):
    channel = team.channel(concurrency=64)
    for number in range(200):
        team.queue(channel, {"n": number})
    together(8, lambda _: dispatch.Drain(channel.id).run())
    assert sorted(effect.json["n"] for effect in provider.effects) == list(range(200))
    assert Intent.objects.filter(state="accepted").count() == 200


def test_temporary_refusals_back_off_then_fail_and_a_person_can_retry(team, provider):
    channel = team.channel(max_attempts=3, retry_delay="1m")
    provider.will(429, 429, 429)
    intent = team.send(channel, key="k")
    for minutes in (1, 2):
        intent.refresh_from_db()
        wait = intent.due_at - intent.attempts.last().ended_at
        assert timedelta(minutes=minutes) <= wait <= timedelta(minutes=minutes * 1.25)
        pass_time(minutes=3)
        dispatch.drain(channel.id)
    assert team.app.submit(channel, key="k").json()["next_action"] == "fix_and_resubmit"
    provider.will(429)
    assert team.support.retry(intent).json()["state"] == "queued"
    dispatch.drain(channel.id)
    assert team.support.retry(intent).status_code == 200
    dispatch.drain(channel.id)
    assert team.app.state(intent) == "accepted"
    assert len(provider.effects) == 1
    assert len({(r.headers["Idempotency-Key"], r.body) for r in provider.requests}) == 1
    assert problem(team.support.retry(intent)) == (409, "not_retryable")


@pytest.mark.parametrize(("header", "hours"), [("7200", 2), ("9" * 400, 24)])
def test_retry_after_is_heeded_up_to_a_day(team, provider, header, hours):
    provider.will(Reply(429, headers={"Retry-After": header}))
    intent = team.send(team.channel())
    assert intent.due_at - intent.attempts.get().ended_at == timedelta(hours=hours)


def test_a_refused_connection_is_safely_retried(team):
    intent = team.send(team.channel(settings={"url": f"http://127.0.0.1:{free_port()}/"}))
    assert (intent.state, intent.attempts.get().outcome) == ("queued", "refused")


def test_a_missing_secret_sends_nothing_and_waits(team, provider, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "Bearer abcdefgh")
    settings = {"url": provider.url, "secret_headers": {"Authorization": "CRM_KEY"}}
    channel = team.channel(settings=settings)
    monkeypatch.delenv("CRM_KEY")
    intent = team.send(channel)
    assert (intent.state, provider.requests) == ("queued", [])
    assert "CRM_KEY" in intent.attempts.get().error


def test_a_worker_that_dies_before_its_write_leaves_an_owned_unknown(team, provider):
    channel = team.channel()
    intent = team.queue(channel)
    calls.make(claims.claim(channel.id, worker="doomed").claims[0])
    sweep.sweep()
    assert team.app.state(intent) == "in_flight"
    pass_time(seconds=31)
    together(2, lambda _: sweep.sweep())
    dispatch.drain(channel.id)
    row = team.app.row(intent)
    assert (row["state"], row["case"]["owner"]) == ("unknown", "support1")
    assert intent.history.filter(event="lease_expired").count() == 1
    assert len(provider.requests) == 1


def test_a_claim_with_no_time_left_sends_nothing_and_still_reaches_an_owner(team, provider):
    channel = team.channel()
    intent = team.queue(channel)
    [claim] = claims.claim(channel.id, worker="frozen").claims
    assert calls.make(replace(claim, lease_ends=time.monotonic())).outcome == "refused"
    pass_time(seconds=30)
    sweep.sweep()
    assert team.app.row(intent)["case"]["owner"] == "support1"
    assert provider.requests == []


def test_a_worker_claims_only_what_it_can_start(team):
    channel = team.channel(concurrency=3)
    first = [team.queue(channel).id for _ in range(5)][:3]
    assert [claim.intent_id for claim in claims.claim(channel.id, worker="a").claims] == first
    assert claims.claim(channel.id, worker="b").claims == []


def test_a_reply_is_kept_until_the_database_returns(team, provider, monkeypatch):
    write, outages = answers.write, [OperationalError, OperationalError]

    def flaky(*arguments):
        if outages:
            raise outages.pop()
        write(*arguments)

    monkeypatch.setattr(answers, "write", flaky)
    assert team.send(team.channel()).result["id"] == "effect-1"
    assert len(provider.requests) == 1


def test_writing_an_answer_twice_changes_nothing(team):
    channel = team.channel()
    intent = team.queue(channel)
    [claim] = claims.claim(channel.id, worker="a").claims
    answer = Answer.to(claim, calls.make(claim))
    answers.write(channel.id, [answer])
    before = team.app.row(intent), intent.history.count()
    answers.write(channel.id, [answer])
    assert (team.app.row(intent), intent.history.count()) == before


def test_an_error_after_the_send_never_sends_again(team, provider, monkeypatch):
    channel = team.channel()
    provider.will(b"garbled")
    with monkeypatch.context() as broken:
        broken.setattr(opening, "sync", lambda ids, by: 1 / 0)
        intent = team.send(channel)
    for _ in range(10):
        pass_time(seconds=10)
        sweep.sweep()
        dispatch.drain(channel.id)
    assert (team.app.state(intent), len(provider.effects)) == ("unknown", 1)


def test_a_bug_of_ours_is_unknown_and_its_message_stays_out_of_the_log(team, monkeypatch, caplog):
    def buggy(self, call):
        raise ValueError(call.body)

    monkeypatch.setattr(Http, "send", buggy)
    with caplog.at_level(logging.DEBUG):
        intent = team.send(team.channel(), {"card": "4242424242"})
    assert intent.state == "unknown"
    assert "ValueError" in caplog.text
    assert "4242424242" not in caplog.text + intent.attempts.get().error


def test_a_payload_that_no_longer_matches_its_hash_is_not_sent(team, provider):
    channel = team.channel()
    intent = team.queue(channel)
    with without_triggers() as cursor:
        cursor.execute("UPDATE ledger_payload SET body = '{}'")
    dispatch.drain(channel.id)
    assert (team.app.state(intent), provider.requests) == ("failed", [])


def test_an_expired_row_is_closed_unsent(team, provider):
    channel = team.channel()
    intent = team.queue(channel, expires_at=(db.now() + timedelta(minutes=1)).isoformat())
    pass_time(minutes=2)
    assert claims.claim(channel.id, worker="a").claims == []
    sweep.sweep()
    row = team.app.row(intent)
    assert (row["state"], row["closed_reason"], provider.requests) == ("closed", "expired", [])


def test_a_caller_cancels_only_what_has_not_left(team, provider):
    channel = team.channel()
    unknown, accepted, queued = team.unknown(channel), team.send(channel), team.queue(channel)
    for _ in range(2):
        cancelled = team.app.post(f"/intents/{queued}/cancel", reason="Withdrawn.").json()
        assert (cancelled["state"], cancelled["closed_reason"]) == ("closed", "cancelled")
    for intent in (unknown, accepted):
        refused = team.app.post(f"/intents/{intent}/cancel", reason="No.")
        assert problem(refused) == (409, "not_cancellable")
    dispatch.drain(channel.id)
    assert not Attempt.objects.filter(intent=queued).exists()
    assert len(provider.requests) == 2


def test_a_routine_acceptance_does_not_wait_for_the_flows_lock(team):
    channel = team.channel()
    intent = team.queue(channel)
    [claim] = claims.claim(channel.id, worker="a").claims
    answer = Answer.to(claim, calls.make(claim))
    with transaction.atomic():
        throttle.lock(channel.id)
        together(1, lambda _: answers.write(channel.id, [answer]))
        assert Intent.objects.get(id=intent.id).state == "accepted"


def test_an_acceptance_still_ends_a_run_of_unknowns(team):
    channel = team.channel(pause_after=2)
    for _ in range(2):
        team.unknown(channel)
        assert team.send(channel).state == "accepted"
    assert Flow.objects.values_list("unknowns_in_a_row", "paused_at").get() == (0, None)
