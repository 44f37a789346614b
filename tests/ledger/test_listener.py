"""Workers are notified of work, and find it by polling when the notification is lost."""

import queue
import threading
from contextlib import contextmanager

from django.db import OperationalError, transaction

from ledger import db
from ledger.sending import dispatch, listener
from ledger.workers import pg_notify, shutdown, wakeups
from tests.support.waiting import eventually

LISTENING = "SELECT FROM pg_stat_activity WHERE query = 'LISTEN onceward_work' AND state = 'idle'"


@contextmanager
def listening():
    try:
        with listener.running():
            yield
    finally:
        pg_notify.send(pg_notify.WORK, "")
        eventually(lambda: all(thread.name != "listener" for thread in threading.enumerate()))
        shutdown.stopping.clear()


def test_a_notification_alone_gets_a_row_sent(team, provider, monkeypatch):
    monkeypatch.setattr(listener, "_keep_polling", lambda: None)
    monkeypatch.delattr(wakeups._channels, "add")
    channel = team.channel()
    with listening():
        eventually(lambda: db.query(LISTENING))
        intent = team.queue(channel)
        eventually(lambda: provider.effects)
    assert provider.copies == {str(intent.id): 1}


def test_a_poll_alone_gets_a_row_sent_even_after_one_has_failed(team, provider, monkeypatch):
    run, failures = db.run, [OperationalError]

    def fail_once(statement, **params):
        if statement == "poll_channels" and failures:
            raise failures.pop()
        return run(statement, **params)

    monkeypatch.setattr(db, "run", fail_once)
    monkeypatch.setattr(listener, "_listen", lambda: None)
    intent = team.queue(team.channel())
    with listening():
        eventually(lambda: provider.effects)
    assert provider.copies == {str(intent.id): 1}


def test_a_worker_that_found_nothing_last_time_still_sends(team, provider):
    channel = team.channel()
    dispatch.start(channel.id)
    dispatch.join()
    intent = team.queue(channel)
    dispatch.start(channel.id)
    dispatch.join()
    assert provider.copies == {str(intent.id): 1}


def test_notifications_follow_the_commit_share_a_batch_and_outlive_a_failure(ledger):
    batches, may_fail = queue.SimpleQueue(), threading.Event()

    def send(items):
        batches.put(items)
        may_fail.wait()
        raise OperationalError

    batcher = wakeups.Batcher(send)
    with transaction.atomic():
        batcher.after_commit("rolled back")
        transaction.set_rollback(True)
    batcher.after_commit("first")
    assert batches.get(timeout=20) == {"first"}
    for item in "abab":
        batcher.after_commit(item)
    may_fail.set()
    assert batches.get(timeout=20) == {"a", "b"}
