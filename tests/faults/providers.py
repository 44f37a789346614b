"""Providers whose replies go wrong. What they log is the judge's evidence."""

import asyncio
import json
import queue
import random
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple
from uuid import uuid4

import httpx

from tests.faults.serving import Answer, reply

TIMEOUT_SECONDS = 1
LATE_SECONDS = 1.5
# In every 10,000 requests, on a new connection and on a kept one. One break on a kept connection
# stops its process keeping any, so more of those would leave reuse untried.
MISHAPS = {
    "reply lost": (10, 1),
    "request lost": (10, 1),
    "reply garbled": (10, 1),
    "reply late": (5, 0.5),
    "500 after acting": (10, 10),
    "500 before acting": (5, 5),
    "429": (20, 20),
    "400": (20, 20),
}
NO_EFFECT = ("request lost", "500 before acting", "429", "400")
FAILED_LOOK_UPS = 0.02
EVENT_PASSWORD = "the-events-password"
ACTION = r"action\D{1,4}(\d+)"


class Seen(NamedTuple):
    """One request. `action` is its content, and `tag` the row that it says it came from."""

    action: int
    tag: str
    at: float
    # Its id at the provider, if it was taken and no key had seen it.
    effect: str | None
    mishap: str | None = None
    # False for a PUT of what was there already.
    changed_something: bool = True


class Provider:
    """Over HTTP. `trouble` multiplies its mishaps, so that one with little traffic has some."""

    def __init__(self, seed, *, trouble=1, has_keys=False, on_first_try=lambda action: None):
        self.dice, self.has_keys, self.on_first_try = random.Random(seed), has_keys, on_first_try
        self.log, self.counts, self._tried, self._resources = [], Counter(), set(), {}
        # By tag, the ids of its effects: what its look-ups and its people's searches show.
        self.inbox = defaultdict(list)
        self._odds = [
            [*accumulate(odds[was_kept] * trouble for odds in MISHAPS.values()), 10_000]
            for was_kept in (False, True)
        ]

    def take(self, action, tag, *, key=None, was_kept=False, puts=None):
        """Returns what goes wrong, if anything, and the id of the effect."""
        [mishap] = self.dice.choices([*MISHAPS, None], cum_weights=self._odds[was_kept])
        is_replay = self.has_keys and key in self.inbox
        if is_replay and mishap == "400":
            mishap = None
        effect = None if is_replay or mishap in NO_EFFECT else f"effect-{uuid4().hex[:12]}"
        is_a_change = self._resources.get(puts) != action
        self.log.append(Seen(action, tag, time.time(), effect, mishap, is_a_change))
        if effect:
            self.inbox[key or tag].append(effect)
            if puts:
                self._resources[puts] = action
        if action not in self._tried:
            self._tried.add(action)
            self.on_first_try(action)
        self.counts["Requests"] += 1
        self.counts["On a kept connection"] += was_kept
        self.counts["Mishandled"] += mishap is not None
        self.counts["Answered from a key"] += is_replay and mishap is None
        return mishap, self.inbox.get(key or tag, [None])[-1]

    def answer(self, request):
        if not request.body:
            self.counts["Look-ups"] += 1
            is_down = self.dice.random() < FAILED_LOOK_UPS
            return reply(503, {}) if is_down else self.look_up(request.target)
        mishap, effect = self.receive(request)
        match mishap:
            case "reply lost" | "request lost":
                return Answer(hangs_up=True)
            case "reply garbled":
                return Answer(b"HTTP/\xff\x00 \r\n", hangs_up=True)
            case "500 after acting" | "500 before acting" | "429" | "400":
                return self.refusal(int(mishap[:3]))
        return reply(200, self.success(effect), after_seconds=LATE_SECONDS if mishap else 0)

    def receive(self, request):
        action, headers = json.loads(request.body)["action"], request.headers
        key = headers["idempotency-key"] if self.has_keys else None
        puts = request.target if request.target.startswith("/locks/") else None
        tag = headers["onceward-intent-id"]
        return self.take(action, tag, key=key, was_kept=request.was_kept, puts=puts)

    def look_up(self, target):
        effects = self.inbox.get(target.rpartition("/")[2])
        return reply(200, {"id": effects[0]}) if effects else reply(404, {})

    def success(self, effect):
        return {"id": effect}

    def refusal(self, status):
        return reply(status, {"error": "no"})


class MailApi(Provider):
    """In Postmark's words. Its events come late, twice or never."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._events, self._stopping = queue.PriorityQueue(), threading.Event()

    def receive(self, request):
        mail = json.loads(request.body)
        action, tag = (
            int(re.search(ACTION, mail["Subject"])[1]),
            mail["Metadata"]["onceward_intent"],
        )
        mishap, effect = self.take(action, tag, was_kept=request.was_kept)
        if mishap not in NO_EFFECT:
            for _ in range(self.dice.choice([0, 1, 1, 2])):
                self._events.put((time.monotonic() + self.dice.uniform(0, 3), tag, effect))
        return mishap, effect

    def look_up(self, target):
        if not (search := re.search(r"metadata_onceward_intent=([\w-]+)", target)):
            return reply(404, {})
        found = [_message(search[1], effect) for effect in self.inbox.get(search[1], [])]
        return reply(200, {"TotalCount": len(found), "Messages": found})

    def success(self, effect):
        return {"ErrorCode": 0, "MessageID": effect}

    def refusal(self, status):
        return reply(422 if status == 400 else status, {"ErrorCode": 300})

    def send_events(self, url):
        """Until `stop`. Each is tried until it is acknowledged."""
        with httpx.Client(auth=("events", EVENT_PASSWORD), trust_env=False) as http:
            while not self._stopping.is_set():
                with suppress(queue.Empty):
                    due_at, tag, effect = self._events.get(timeout=0.2)
                    self._stopping.wait(due_at - time.monotonic())
                    event = {"RecordType": "Delivery", **_message(tag, effect)}
                    with suppress(httpx.HTTPError):
                        http.post(url, json=event).raise_for_status()
                        self.counts["Events"] += 1
                        continue
                    self._events.put((time.monotonic() + 1, tag, effect))

    def stop(self):
        self._stopping.set()


def _message(tag, effect):
    return {"MessageID": effect, "Metadata": {"onceward_intent": tag}}


class MailServer(Provider):
    """A handler for aiosmtpd. Its mishaps come after the final dot."""

    async def handle_DATA(self, server, session, envelope):
        action = int(re.search(f"Subject: .*{ACTION}", envelope.original_content.decode())[1])
        tag = re.search(rb"(?i)Onceward-Intent-Id: *([\w-]+)", envelope.original_content)[1]
        mishap, effect = self.take(action, tag.decode())
        match mishap:
            case "429":
                return "451 Try later"
            case "400":
                return "554 No"
            case "reply garbled":
                return "What?"
            case "reply late":
                await asyncio.sleep(LATE_SECONDS)
            case str():
                server.transport.abort()
        return f"250 OK queued as {effect}"
