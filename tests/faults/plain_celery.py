"""The usual alternative: a row for each key, and a Celery task that retries on any error."""

import os
import sys
import threading
from functools import cache

import httpx
import psycopg
from celery import Celery

from tests.faults.providers import TIMEOUT_SECONDS
from tests.support.server import Reply, Server

TABLE = "CREATE TABLE action (id int PRIMARY KEY, state text NOT NULL DEFAULT 'new')"

app = Celery(broker=os.environ.get("CELERY_BROKER_URL"))
app.conf.update(
    task_ignore_result=True,
    broker_connection_max_retries=None,
    # Messages that a killed worker had fetched come back within 20 seconds.
    broker_transport_options={"visibility_timeout": 10, "unacked_restore_throttle": 1},
    task_acks_late="ACKS_LATE" in os.environ,
    task_reject_on_worker_lost="ACKS_LATE" in os.environ,
)


@cache
def _http():
    return httpx.Client(timeout=TIMEOUT_SECONDS, trust_env=False)


@cache
def _database():
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def _mark(action, state):
    if _database().closed:
        _database.cache_clear()
    _database().execute("UPDATE action SET state = %s WHERE id = %s", [state, action])


@app.task(name="send", autoretry_for=(Exception,), retry_backoff=True, max_retries=5)
def send(action):
    tag = {"Onceward-Intent-Id": str(action)}
    answer = _http().post(os.environ["PROVIDER_URL"], json={"action": action}, headers=tag)
    if answer.status_code != 400:
        answer.raise_for_status()
    _mark(action, "accepted" if answer.is_success else "failed")


class Web(Server):
    def answer(self, request):
        actions = request.json
        with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as sql:
            sql.execute(
                "INSERT INTO action SELECT unnest(%s::int[]) ON CONFLICT DO NOTHING", [actions]
            )
            new = "id = ANY(%s) AND state = 'new'"
            for [action] in sql.execute(f"SELECT id FROM action WHERE {new}", [actions]):
                send.delay(action)
            sql.execute(f"UPDATE action SET state = 'queued' WHERE {new}", [actions])
        return Reply(202)


if __name__ == "__main__":
    with Web(port=int(sys.argv[1])):
        threading.Event().wait()
