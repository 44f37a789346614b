import threading
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

import pytest
from django.db import DatabaseError, transaction

from ledger.models import Attempt, Flow, History, Intent
from ledger.providers.kit.verdict import Stage, Verdict
from ledger.sending import answers, calls, claims, dispatch, sweep, throttle
from tests.support.database import pass_time
from tests.support.endpoint import ACCEPT, LOSE_REPLY
from tests.support.team import problem
from tests.support.waiting import together


def step(channel):
    """Claim what may start now, and see it through. Returns how many calls that was."""
    claimed = claims.claim(channel.id, worker="w").claims
    answers.write(channel.id, [answers.Answer.to(c, calls.make(c)) for c in claimed])
    return len(claimed)


def test_only_unknowns_in_a_row_pause_a_channel(team, provider):
    channel = team.channel(pause_after=3, concurrency=1, retry_delay="1m")
    provider.will(LOSE_REPLY, LOSE_REPLY, ACCEPT, 500, 500, 422, 500, LOSE_REPLY, 504)
    for _ in range(12):
        team.queue(channel)
    dispatch.drain(channel.id)
    assert (len(provider.requests), Intent.objects.filter(state="queued").count()) == (9, 3)
    assert History.objects.get(event="paused").actor == "policy:pause_after"
    assert "crm</a> is paused" in team.support.browser.get("/").text


def test_one_probe_at_a_time_on_a_backoff_then_a_gradual_drain(team, provider):
    channel = team.channel(pause_after=1, retry_delay="1m")
    team.unknown(channel)
    for _ in range(60):
        team.queue(channel)
    provider.will(LOSE_REPLY, 429)
    for minutes in (1, 2, 4):
        pass_time(seconds=minutes * 60 - 20)
        assert step(channel) == 0
        pass_time(seconds=20)
        assert step(channel) == 1
    assert Flow.objects.get().paused_at is None
    assert step(channel) == 1
    pass_time(seconds=4)
    assert 1 < step(channel) < 16
    pass_time(minutes=1)
    assert step(channel) == 16


def test_a_probe_whose_worker_dies_is_followed_by_another(team):
    channel = team.channel(pause_after=1, retry_delay="1m")
    team.unknown(channel)
    for _ in range(3):
        team.queue(channel)
    pass_time(minutes=1)
    probes = together(4, lambda n: claims.claim(channel.id, worker=str(n)).claims)
    assert sum(map(len, probes)) == 1
    pass_time(seconds=31)
    sweep.sweep()
    assert step(channel) == 0
    pass_time(minutes=2)
    assert step(channel) == 1


def test_a_persons_pause_takes_rows_in_sends_none_and_answers_at_once(team, provider):
    channel = team.channel(timeout="15m")
    assert problem(team.app.post("/channels/crm/pause", reason="x")) == (403, "forbidden")
    assert team.support.post("/channels/crm/pause", reason="Their outage.").json()["paused"]
    assert team.app.submit(channel, wait=True).json()["state"] == "queued"
    pass_time(hours=1)
    assert step(channel) == 0
    team.owner.browser.post("/channels/crm/resume/", {"reason": "They are back."})
    assert (step(channel), len(provider.effects)) == (1, 1)
    recorded = History.objects.filter(intent=None).order_by("id").values_list("actor", "reason")
    assert list(recorded) == [("support1", "Their outage."), ("owner1", "They are back.")]


def test_the_concurrency_limit_holds_across_workers(team):
    channel = team.channel(concurrency=5)
    for _ in range(20):
        team.queue(channel)
    claimed = together(8, lambda n: claims.claim(channel.id, worker=str(n)).claims)
    assert sum(map(len, claimed)) == 5


def test_the_rate_limit_holds_across_workers(team, provider):
    channel = team.channel(rate_limit=10)
    for _ in range(12):
        team.queue(channel)
    together(4, lambda _: dispatch.Drain(channel.id).run())
    starts = sorted(Attempt.objects.values_list("claimed_at", flat=True))
    assert len(provider.effects) == 12
    assert min(later - earlier for earlier, later in pairwise(starts)) >= timedelta(milliseconds=50)
    assert starts[-1] - starts[0] >= timedelta(seconds=1.05)


def test_a_frozen_worker_does_not_hold_its_channel_for_ever(team, monkeypatch):
    intent, holding, thawed = team.queue(team.channel()), threading.Event(), threading.Event()

    def act(index):
        if index:
            holding.wait()
            monkeypatch.setattr(throttle, "IDLE_LOCK_TIMEOUT", "15s")
            dispatch.drain(intent.channel_id)
            return thawed.set()
        with suppress(DatabaseError), transaction.atomic():
            throttle.lock(intent.channel_id)
            holding.set()
            thawed.wait()

    monkeypatch.setattr(throttle, "IDLE_LOCK_TIMEOUT", "500ms")
    together(2, act)
    assert team.app.state(intent) == "accepted"


def states():
    return Counter(Intent.objects.values_list("state", flat=True))


def test_bad_credentials_pause_a_channel_and_the_rest_wait(team, provider):
    channel = team.channel(pause_after=5, concurrency=16, retry_delay="1m", max_attempts=2)
    provider.otherwise = 401
    for _ in range(40):
        team.queue(channel)
    dispatch.drain(channel.id)
    flow = Flow.objects.get()
    assert (flow.paused_by, states()) == ("policy:pause_after", {"failed": 5, "queued": 35})
    assert flow.pause_reason == (
        "5 calls in a row failed on the channel's credentials. The provider refused it with 401."
    )
    provider.otherwise = ACCEPT
    pass_time(minutes=1)
    assert step(channel) == 1
    pass_time(minutes=1)
    dispatch.drain(channel.id)
    assert (states(), set(provider.copies.values())) == ({"failed": 5, "accepted": 35}, {1})
    assert Flow.objects.get().refusals_in_a_row == 0


def test_probes_and_a_hasty_resume_cost_a_waiting_row_none_of_its_attempts(team, provider):
    channel = team.channel(pause_after=1, retry_delay="1m", max_attempts=2)
    provider.otherwise = 401
    team.send(channel)
    waiting = team.queue(channel)
    for _ in range(3):
        pass_time(minutes=5)
        assert step(channel) == 1
    team.support.post("/channels/crm/resume", reason="Fixed, I think.")
    assert step(channel) == 1
    assert (Flow.objects.get().paused_by, team.app.state(waiting)) == (
        "policy:pause_after",
        "queued",
    )
    provider.will(429, ACCEPT)
    for _ in range(2):
        pass_time(minutes=5)
        assert step(channel) == 1
    assert provider.copies == {str(waiting.id): 1}


@pytest.mark.parametrize(
    ("pause_after", "replies"), [(2, [401, ACCEPT, 401, 422, 401, 403, 403]), (0, [401] * 3)]
)
def test_other_refusals_do_not_pause(team, provider, pause_after, replies):
    channel = team.channel(pause_after=pause_after)
    provider.will(*replies)
    for _ in replies:
        team.send(channel)
    assert (Flow.objects.get().paused_at, states()["queued"]) == (None, 0)


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (Verdict.refused(Stage.SIGNING_IN, status=535), True),
        (Verdict.refused(Stage.ENVELOPE, status=530), True),
        (Verdict.refused(Stage.SIGNING_IN, temporary=True), True),
        (Verdict.refused(Stage.NOT_STARTED, temporary=True), True),
        (Verdict.refused(Stage.ANSWERED, status=403, bad_credentials=True), True),
        (Verdict.refused(Stage.ENVELOPE, status=550), False),
        (Verdict.refused(Stage.CONNECTING, temporary=True), False),
        (Verdict.refused(Stage.NOT_STARTED), False),
        (Verdict.unknown(Stage.ANSWERED, status=401), False),
    ],
)
def test_which_refusals_blame_the_credentials(verdict, expected):
    assert verdict.blames_credentials is expected
