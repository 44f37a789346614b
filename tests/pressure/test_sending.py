import threading
from datetime import timedelta

import pytest

from console import schedule
from ledger import db, tasks
from ledger.models import Attempt, Flow, Heartbeat, Intent
from ledger.sending import calls, claims, dispatch
from ledger.workers import heartbeats, semaphores, shutdown
from tests.support.database import pass_time
from tests.support.waiting import eventually

HEAVY = semaphores.SMALL_PAYLOAD_BYTES + 1000


def heavy(team, channel):
    return team.queue(channel, {"text": "x" * HEAVY})


@pytest.fixture
def loops(ledger):
    yield
    shutdown.stopping.set()
    dispatch.join()
    shutdown.stopping.clear()


def test_a_claim_takes_rows_in_order_while_the_large_ones_fit(team):
    channel = team.channel()
    rows = [team.queue(channel), heavy(team, channel), heavy(team, channel), team.queue(channel)]

    def claim(most_bytes):
        claimed = claims.claim(channel.id, worker="a", most_bytes=most_bytes)
        return [each.intent_id for each in claimed.claims], claimed.needs_bytes

    size = HEAVY + len('{"text":""}')
    assert claim(0) == ([rows[0].id], 0)
    assert claim(size - 1) == ([], size)
    assert Attempt.objects.count() == 1
    assert claim(2 * size - 1) == ([rows[1].id], 0)
    assert claim(size) == ([rows[2].id, rows[3].id], 0)


def test_a_worker_holds_no_more_than_its_bytes_and_a_hanging_channel_only_its_share(
    team, provider, monkeypatch, loops
):
    room, answer, make = semaphores.MemorySemaphore(2 * HEAVY + 100), threading.Event(), calls.make
    monkeypatch.setattr(dispatch, "payload_memory", room)
    monkeypatch.setattr(dispatch, "CHANNEL_BYTES", room.total // 2)
    monkeypatch.setattr(calls, "make", lambda claim: answer.wait(60) and make(claim))
    channels, light = [team.channel(name) for name in "abc"], team.channel("light")
    for channel in channels * 3:
        heavy(team, channel)
    team.queue(light)
    try:
        for channel in channels:
            dispatch.start(channel.id)
        eventually(lambda: room.waiting == 1 and Attempt.objects.count() == 2)
        dispatch.start(light.id)
        eventually(Attempt.objects.filter(channel=light).exists)
        assert Attempt.objects.count() == Attempt.objects.values("channel").distinct().count() == 3
    finally:
        answer.set()
    dispatch.join()
    assert (Intent.objects.filter(state="accepted").count(), len(provider.effects)) == (10, 10)
    assert room.held == 0


def test_a_thousand_lingering_channels_all_get_turns_and_leave_room_for_the_sweep(
    monkeypatch, loops
):
    seen = set()

    def rate_limited(channel_id, **_):
        seen.add(channel_id)
        return claims.Claimed([], 1.0)

    monkeypatch.setattr(claims, "claim", rate_limited)
    for channel_id in range(1000):
        dispatch.start(channel_id)
    eventually(lambda: len(seen) == 1000)
    tasks.sweep_ledger()
    assert Heartbeat.objects.filter(name=heartbeats.SWEEP).exists()


def test_turns_are_given_in_the_order_asked():
    turns, order, threads = semaphores.FairSemaphore(1), [], []

    def take(number):
        with turns.slot():
            order.append(number)

    with turns.slot():
        for number in range(5):
            threads.append(threading.Thread(target=take, args=[number]))
            threads[-1].start()
            eventually(lambda: turns.waiting == len(threads))
    for thread in threads:
        thread.join()
    assert order == list(range(5))


def test_a_channel_whose_next_slot_is_far_off_is_not_woken(team):
    team.queue(team.channel(rate_limit=0.01))
    Flow.objects.update(next_slot_at=db.now() + timedelta(seconds=100))
    assert db.run("poll_channels") == []
    pass_time(seconds=99)
    assert [row["has_work"] for row in db.run("poll_channels")] == [True]


def test_the_schedule_asks_seldom_while_no_worker_is_there(ledger):
    assert schedule.to_ask(dict.fromkeys(schedule.JOBS, 10)) == []
    assert "ledger" in schedule.to_ask(dict.fromkeys(schedule.JOBS, 60))
    heartbeats.beat(heartbeats.WORKER)
    assert schedule.to_ask(dict.fromkeys(schedule.JOBS, 10)) == ["ledger"]
