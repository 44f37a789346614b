"""A program that calls the provider itself, under the guard named by its argument.

For each count and pause on its input it makes that many actions bare and as many guarded, in
turn. It prints the seconds that each took.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import orjson
import urllib3

Payload = dict[str, Any]
Send = Callable[[Payload], object]

_provider = urllib3.connection_from_url(os.environ["PROVIDER_URL"], retries=False)


def bare(payload: Payload) -> str:
    return _provider.urlopen("POST", "/", orjson.dumps(payload)).data.decode()


def with_onceward() -> Send:
    from onceward_client import Client

    return Client().once("own", key=lambda payload: payload["action"])(bare)


def with_dbos() -> Send:
    from dbos import DBOS, SetWorkflowID

    url = os.environ["DATABASE_URL"]
    DBOS(config={"name": "peer", "system_database_url": url, "log_level": "WARNING"})
    step = DBOS.step()(bare)

    @DBOS.workflow()
    def workflow(payload: Payload) -> str:
        return step(payload)

    def send(payload: Payload) -> str:
        with SetWorkflowID(payload["action"]):
            return workflow(payload)

    DBOS.launch()
    return send


def with_effect_ledger() -> Send:
    from effect_ledger import EffectExecutor
    from effect_ledger.postgres import PostgresOperationStore

    store = PostgresOperationStore(os.environ["DATABASE_URL"])
    executor = EffectExecutor(store=store, scope="quotes")
    execute = executor.bind("send:v1", lambda operation: bare(operation.request))
    return lambda payload: execute(payload["action"], payload)


def seconds(send: Send, pause: float) -> float:
    payload = {"action": str(uuid4()), "note": "x" * 200}
    time.sleep(pause)
    started = time.perf_counter()
    send(payload)
    return time.perf_counter() - started


GUARDS = {"onceward": with_onceward, "dbos": with_dbos, "effect-ledger": with_effect_ledger}

if __name__ == "__main__":
    guarded = GUARDS[sys.argv[1]]()
    for line in sys.stdin:
        count, pause = orjson.loads(line)
        times = [seconds(send, pause) for _ in range(count) for send in (bare, guarded)]
        print(times, flush=True)
