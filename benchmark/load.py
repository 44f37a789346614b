"""The callers. Every subject gets the same requests, and is timed to its last stored result."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from typing import Any, NamedTuple
from uuid import uuid4

import orjson

from benchmark.subjects import Subject
from tests.support.waiting import eventually

BATCH = 1000
CALLERS = 16
PAUSE_BETWEEN_WAITS = 0.1


class Request(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]


def submission(**payload: Any) -> dict[str, Any]:
    key = str(uuid4())
    return {
        "key": key,
        "channel": "crm",
        "reference": f"R-{key[:8]}",
        "purpose": "quote-notification",
        "recipient": f"c{key[-8:]}@example.com",
        "payload": {"action": key, "note": "x" * 200, **payload},
    }


def batches(count: int, **payload: Any) -> list[Request]:
    sizes = [min(BATCH, count - start) for start in range(0, count, BATCH)]
    bodies = [{"items": [submission(**payload) for _ in range(size)]} for size in sizes]
    return [Request(f"/api/v1/batches/{uuid4()}/items", orjson.dumps(b), {}) for b in bodies]


def singles(count: int, *, wait: bool = False) -> list[Request]:
    requests = []
    for _ in range(count):
        body = submission()
        headers = {"Idempotency-Key": body.pop("key")} | (
            {} if wait else {"Prefer": "respond-async"}
        )
        requests.append(Request("/api/v1/intents", orjson.dumps(body), headers))
    return requests


def post(
    port: int, requests: Sequence[Request], *, token: str = "", pause: float = 0
) -> list[float]:
    """One after another, on one connection. Returns how long each took."""
    times = []
    with closing(HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        for path, body, headers in requests:
            if pause:
                time.sleep(pause)
            started = time.perf_counter()
            connection.request("POST", path, body, {"Authorization": f"Bearer {token}", **headers})
            answer = connection.getresponse()
            text = answer.read()
            times.append(time.perf_counter() - started)
            if answer.status >= 300:
                raise RuntimeError(f"{path} answered {answer.status}: {text[:200]!r}")
    return times


def submit(subject: Subject, requests: Sequence[Request], callers: int) -> None:
    def call(index: int) -> None:
        post(subject.installed.port, requests[index::callers], token=subject.token)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, range(callers)))


def finish(subject: Subject, effects: int) -> None:
    eventually(lambda: subject.rig.effects() >= effects, 900)
    with subject.sql() as sql:
        eventually(lambda: not sql.execute(subject.unfinished).fetchone()[0])
    if (extra := subject.rig.effects() - effects) > 0:
        raise RuntimeError(f"{subject.name} had {extra} effects too many.")


def rate(subject: Subject, requests: Sequence[Request], actions: int, callers: int) -> float:
    before, started = subject.rig.effects(), time.perf_counter()
    submit(subject, requests, callers)
    finish(subject, before + actions)
    return actions / (time.perf_counter() - started)


def batch_rate(subject: Subject, count: int, **payload: Any) -> float:
    return rate(subject, batches(count, **payload), count, 1)


def single_rate(subject: Subject, count: int) -> float:
    return rate(subject, singles(count), count, CALLERS)


def added_milliseconds(subject: Subject, count: int) -> float:
    """The median of submit-and-wait, less that of calling the provider directly."""
    rig, pause = subject.rig, PAUSE_BETWEEN_WAITS
    direct = [Request("/", orjson.dumps(submission()["payload"]), {}) for _ in range(10)]
    own = post(rig.provider_port, direct, pause=pause)
    before, requests = rig.effects(), singles(count, wait=True)
    through = post(subject.installed.port, requests, token=subject.token, pause=pause)
    if rig.effects() != before + count:
        raise RuntimeError(f"{subject.name} answered before it had sent.")
    return (statistics.median(through) - statistics.median(own)) * 1000


def first_and_repeat_milliseconds(subject: Subject, count: int) -> tuple[float, float]:
    """One caller who does not wait, with firsts and repeats in turn."""
    before, earlier = subject.rig.effects(), singles(count)
    submit(subject, earlier, 1)
    finish(subject, before + count)
    mixed = [request for pair in zip(singles(count), earlier, strict=True) for request in pair]
    times = post(subject.installed.port, mixed, token=subject.token, pause=0.03)
    finish(subject, before + 2 * count)
    return statistics.median(times[::2]) * 1000, statistics.median(times[1::2]) * 1000


def warm_up(subject: Subject) -> None:
    batch_rate(subject, 200)
    # Until the last of its workers has started too.
    time.sleep(3)
    single_rate(subject, 100)
