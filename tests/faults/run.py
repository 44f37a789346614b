"""One fault run, and its scorecard. The seed fixes the faults, but not the machine's timing."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice

import httpx

from tests.faults.breaking import FAULTS, System
from tests.faults.provider import UnreliableProvider
from tests.support.cluster import Cluster
from tests.support.processes import Installation
from tests.support.server import free_port
from tests.support.waiting import eventually

CALLERS = 6
BATCH = 80
SINGLES_FOR_EACH_FAULT = 10
# With no progress for this long, whatever is unfinished counts as lost.
PATIENCE_SECONDS = 30
ROUND_PATIENCE_SECONDS = 3
BROKEN_PROMISES = (
    "Duplicates that nobody authorised",
    "Acknowledged, and then lost",
    "Failed, with an effect",
    "Accepted, with no effect",
    "Unknown, with no owner",
)


def run(kind, folder, *, actions, faults, seed):
    dice, port, restarts = random.Random(seed), free_port(), 0
    with (
        Cluster() as cluster,
        UnreliableProvider(seed) as provider,
        Installation(
            folder, DATABASE_URL=cluster.url, CELERY_BROKER_URL=f"redis://127.0.0.1:{port}"
        ) as installed,
    ):
        subject = kind(installed, cluster, provider)
        with (
            ThreadPoolExecutor(CALLERS) as callers,
            System(subject.commands, installed, cluster, port) as system,
        ):
            system.start()
            _insist(subject, [0])
            eventually(lambda: provider.calls, 120)
            for index, (verb, part) in enumerate(islice(_dealt(dice), faults)):
                share = range(max(1, index * actions // faults), (index + 1) * actions // faults)
                calling = [callers.submit(_insist, subject, call) for call in _calls(share, dice)]
                time.sleep(dice.uniform(0.05, 0.5))
                getattr(system, verb)(part)
                while wait(calling, 0.5).not_done:
                    restarts += system.restart_the_dead()
                for call in calling:
                    call.result()
                restarts += _keep_pace(share, provider, system)
            tried = len(provider.calls)
            with cluster.sql() as sql:
                restarts += _drain(subject, system, sql)
                rows = {action: row for action, *row in sql.execute(subject.ROWS)}
        more = {"Tried while faults went on": tried, "Processes that gave up": restarts}
        return _score(range(actions), rows, provider) | more


def _dealt(dice):
    """Every fault once, in a new order each time."""
    while True:
        yield from dice.sample(FAULTS, len(FAULTS))


def _calls(actions, dice):
    singles, rest = actions[:SINGLES_FOR_EACH_FAULT], actions[SINGLES_FOR_EACH_FAULT:]
    calls = [[action] for action in singles]
    calls += [rest[start : start + BATCH] for start in range(0, len(rest), BATCH)]
    return dice.sample(calls, len(calls))


def _insist(subject, actions):
    def is_acknowledged():
        with suppress(httpx.TransportError):
            if subject.submit(actions):
                return True
        time.sleep(0.2)

    eventually(is_acknowledged, 120)


def _keep_pace(share, provider, system):
    """Wait for most of a round to be tried, so that faults meet sends and not a backlog."""
    before, moved_at, restarts = None, time.monotonic(), 0
    while sum(action in provider.calls for action in share) < 0.8 * len(share):
        if len(provider.calls) != before:
            before, moved_at = len(provider.calls), time.monotonic()
        elif time.monotonic() - moved_at > ROUND_PATIENCE_SECONDS:
            break
        restarts += system.restart_the_dead()
        time.sleep(0.05)
    return restarts


def _drain(subject, system, sql):
    before, moved_at, restarts = None, time.monotonic(), 0
    while left := sql.execute(subject.UNFINISHED).fetchone()[0]:
        if left != before:
            before, moved_at = left, time.monotonic()
        elif time.monotonic() - moved_at > PATIENCE_SECONDS:
            break
        restarts += system.restart_the_dead()
        time.sleep(0.5)
    return restarts


def _score(actions, rows, provider):
    effects = provider.effects
    states = {action: rows.get(action, ["missing"])[0] for action in actions}
    ended = Counter(states.values())
    broken = (
        sum(max(0, count - 1) for count in effects.values()),
        sum(
            s not in ("accepted", "failed", "unknown") and not effects[a] for a, s in states.items()
        ),
        sum(state == "failed" and effects[action] > 0 for action, state in states.items()),
        sum(state == "accepted" and not effects[action] for action, state in states.items()),
        sum(state == "unknown" and not is_owned for state, is_owned in rows.values()),
    )
    return {
        **dict(zip(BROKEN_PROMISES, broken, strict=True)),
        "Accepted": ended.pop("accepted", 0),
        "Failed": ended.pop("failed", 0),
        "Unknown": ended.pop("unknown", 0),
        "Never finished": ended.total(),
        "Requests that the provider mishandled": provider.mishaps.total() - provider.mishaps[None],
    }
