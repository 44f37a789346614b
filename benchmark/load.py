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

# Prose, since payloads are compressed and a repeated letter would flatter that.
NOTE = (
    "Thank you for asking about desks for your new office. The quote covers delivery and assembly, "
    "is valid for thirty days, and can be accepted by replying to this message or by ringing our "
    "sales team."
)
BATCH = 1000
CALLERS = 16
# Before each call. Bare calls and the subject's alternate, so the subject rests for twice this.
PAUSE_SECONDS = 0.05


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
        "payload": {"action": key, "note": NOTE, **payload},
    }


def batches(count: int, **payload: Any) -> list[Request]:
    # Workers have nothing to do until the first batch is in, so that is a small part of the whole.
    size = min(BATCH, max(100, count // 8))
    sizes = [min(size, count - start) for start in range(0, count, size)]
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


def sdk_calls(count: int) -> list[Request]:
    requests = []
    for _ in range(count):
        body = submission()
        headers = {"Idempotency-Key": body["key"], "Content-Type": "application/json"}
        requests.append(Request("/through/shop/actions", orjson.dumps(body["payload"]), headers))
    return requests


def connect(port: int) -> closing[HTTPConnection]:
    return closing(HTTPConnection("127.0.0.1", port, timeout=300))


def timed(connection: HTTPConnection, request: Request, token: str, pause: float) -> float:
    path, body, headers = request
    if pause:
        time.sleep(pause)
    started = time.perf_counter()
    connection.request("POST", path, body, {"Authorization": f"Bearer {token}", **headers})
    answer = connection.getresponse()
    text = answer.read()
    if answer.status >= 300:
        raise RuntimeError(f"{path} answered {answer.status}: {text[:200]!r}")
    return time.perf_counter() - started


def post(
    port: int, requests: Sequence[Request], *, token: str = "", pause: float = 0
) -> list[float]:
    """One after another, on one connection. Returns how long each took."""
    with connect(port) as connection:
        return [timed(connection, request, token, pause) for request in requests]


def submit(subject: Subject, requests: Sequence[Request], callers: int) -> None:
    def call(index: int) -> None:
        post(subject.installed.port, requests[index::callers], token=subject.token)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, range(callers)))


def finish(subject: Subject, effects: int) -> None:
    give_up_at = time.monotonic() + 900
    while subject.rig.effects() < effects or subject.ask(subject.unfinished):
        if time.monotonic() > give_up_at:
            raise RuntimeError(f"{subject.name} did not finish.")
        # Often, since a turn may last under a second.
        time.sleep(0.01)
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


def added_milliseconds(subject: Subject, requests: Sequence[Request]) -> float:
    """For requests that are answered only after the provider has been called."""
    before, times = subject.rig.effects(), []
    with connect(subject.rig.provider_port) as provider, connect(subject.installed.port) as server:
        for request in requests:
            bare = Request("/", orjson.dumps(submission()["payload"]), {})
            times.append(timed(provider, bare, "", PAUSE_SECONDS))
            times.append(timed(server, request, subject.token, PAUSE_SECONDS))
    return _added(subject, times, before)


def once_milliseconds(subject: Subject, count: int) -> float:
    before = subject.rig.effects()
    return _added(subject, subject.call_guarded(count, PAUSE_SECONDS), before)


def _added(subject: Subject, times: Sequence[float], effects_before: int) -> float:
    """The subject's median less the bare one, without the first calls, which open connections."""
    if (effects := subject.rig.effects() - effects_before) != len(times):
        raise RuntimeError(f"{subject.name} had {effects} effects for {len(times)} answered calls.")
    return (statistics.median(times[3::2]) - statistics.median(times[2::2])) * 1000


def answer_milliseconds(subject: Subject, requests: Sequence[Request], *, effects: int) -> float:
    """For one caller who does not wait."""
    before = subject.rig.effects()
    times = post(subject.installed.port, requests, token=subject.token, pause=0.03)
    finish(subject, before + effects)
    return statistics.median(times[1:]) * 1000


def warm_up(subject: Subject) -> None:
    batch_rate(subject, 200)
    # Until the last of its workers has started too.
    time.sleep(3)
    single_rate(subject, 100)
