"""Procrastinate, with an asynchronous task."""

import logging
import sys
import time
from functools import cache
from typing import Any

import aiohttp
import orjson
import procrastinate
from procrastinate.jobs import Status

from benchmark.peers import web

logging.getLogger("procrastinate").setLevel(logging.ERROR)
_connector = (
    procrastinate.PsycopgConnector
    if sys.argv[1:] == ["work"]
    else procrastinate.SyncPsycopgConnector
)
app = procrastinate.App(connector=_connector(conninfo=web.DATABASE_URL, min_size=4, max_size=20))


@cache
def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession()


@app.task(name="send")
async def send(payload: dict[str, Any]) -> None:
    async with _session().post(web.PROVIDER_URL, data=orjson.dumps(payload)) as response:
        await response.read()


def enqueue(action: web.Action) -> int:
    return send.defer(payload=action[1])


def enqueue_all(actions: list[web.Action]) -> None:
    send.batch_defer(*({"payload": payload} for _, payload in actions))


def run_and_wait(action: web.Action) -> None:
    job = enqueue(action)
    while app.job_manager.get_job_status(job) != Status.SUCCEEDED:
        time.sleep(0.001)


application = web.application_for(enqueue, enqueue_all, run_and_wait)

if sys.argv[1:] == ["work"]:
    app.run_worker(concurrency=web.CONCURRENCY)
elif sys.argv[1:] == ["prepare"]:
    with app.open():
        app.schema_manager.apply_schema()
else:
    app.open()
