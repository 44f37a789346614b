"""Celery on Redis, with a Django row for each action's result."""

import os
import sys
from typing import Any

from celery import Celery
from django.db import connection, models

from benchmark.peers import web

_redis = os.environ["CELERY_BROKER_URL"]
# Without Django's fix-up, which would reopen the database's connection for every task.
app = Celery(broker=_redis, backend=_redis, fixups=[])
app.conf.update(task_ignore_result=True, worker_prefetch_multiplier=64)


class Row(models.Model):
    key = models.TextField(primary_key=True)
    payload = models.JSONField()
    reply = models.TextField(default="")

    class Meta:
        app_label, db_table = "peer", "action"


@app.task(name="send")
def send(key: str, payload: dict[str, Any]) -> None:
    Row.objects.filter(key=key).update(reply=web.call_provider(payload))
    connection.close()


def enqueue(action: web.Action, **options: Any) -> Any:
    Row.objects.create(key=action[0], payload=action[1])
    return send.apply_async(action, **options)


def enqueue_all(actions: list[web.Action]) -> None:
    Row.objects.bulk_create(Row(key=key, payload=payload) for key, payload in actions)
    with app.producer_or_acquire() as producer:
        for action in actions:
            send.apply_async(action, producer=producer)


def run_and_wait(action: web.Action) -> None:
    enqueue(action, ignore_result=False).get(interval=0.001)


application = web.application_for(enqueue, enqueue_all, run_and_wait)

if sys.argv[1:] == ["prepare"]:
    with connection.schema_editor() as editor:
        editor.create_model(Row)
    connection.close_pool()
elif __name__ == "__main__":
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
    app.worker_main(["worker", f"-c{web.CONCURRENCY}", *quiet])
