"""DBOS: a workflow of one step, keyed by the action. A caller who waits runs it in place."""

import os
import sys
import threading
from typing import Any

import sqlalchemy
from dbos import DBOS, DBOSClient, SetWorkflowID

from benchmark.peers import web

_is_worker = sys.argv[1:] == ["work"]
DBOS(
    config={
        "name": "peer",
        "system_database_url": web.DATABASE_URL,
        "application_version": "1",
        "executor_id": str(os.getpid()),
        "log_level": "WARNING",
    }
)


@DBOS.step()
def call(payload: dict[str, Any]) -> str:
    return web.call_provider(payload)


@DBOS.workflow(name="send")
def send(payload: dict[str, Any]) -> str:
    return call(payload)


DBOS.listen_queues(["actions"] if _is_worker else [])
DBOS.launch()
DBOS.register_queue("actions", worker_concurrency=web.CONCURRENCY, polling_interval_sec=0.05)
_client = DBOSClient(system_database_url=web.DATABASE_URL)
_engine = sqlalchemy.create_engine(web.DATABASE_URL.replace(":", "+psycopg:", 1))


def _options(key: str) -> Any:
    return {"workflow_name": "send", "queue_name": "actions", "workflow_id": key}


def enqueue(action: web.Action) -> None:
    _client.enqueue(_options(action[0]), action[1])


def enqueue_all(actions: list[web.Action]) -> None:
    with _engine.begin() as transaction:
        for key, payload in actions:
            _client.enqueue_in_transaction(transaction, _options(key), payload)


def run_and_wait(action: web.Action) -> None:
    with SetWorkflowID(action[0]):
        send(action[1])


application = web.application_for(enqueue, enqueue_all, run_and_wait)

if _is_worker:
    threading.Event().wait()
elif sys.argv[1:] == ["prepare"]:
    DBOS.destroy()
