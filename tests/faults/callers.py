"""Every way in. A caller repeats its call until the ledger has acknowledged it."""

import json
import random
import smtplib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from email.utils import formatdate
from itertools import count
from uuid import uuid4

import httpx
from standardwebhooks import Webhook

from tests.faults import mix
from tests.faults.serving import Answer, reply

CALLBACK_SECRET = "whsec_dGhlIGZhdWx0IHJ1bidzIHNpZ25pbmcgc2VjcmV0"
PAUSE_SECONDS = 0.3
GIVE_UP_SECONDS = 120
# How often a caller sends again what was already acknowledged.
REPEATS = 0.1
SENDER = "quotes@example.com"


class NeverAcknowledged(Exception):
    pass


def insist(attempt, stopping):
    """`attempt` takes the number of the try, and returns something true once it is through."""
    give_up_at = time.monotonic() + GIVE_UP_SECONDS
    for number in count():
        with suppress(httpx.TransportError, OSError):
            if answer := attempt(number):
                return answer
        if stopping.wait(PAUSE_SECONDS) or time.monotonic() > give_up_at:
            raise NeverAcknowledged


class Callers(ExitStack):
    def __init__(self, seed, url, tokens, *, smtp_port, once_urls):
        super().__init__()
        self.dice, self.tokens = random.Random(seed), tokens
        self.smtp_port, self.once_urls = smtp_port, once_urls
        self.counts, self.heard, self.reactions = Counter(), set(), []
        self.stopping = threading.Event()
        self.http = self.enter_context(httpx.Client(base_url=url, timeout=30, trust_env=False))
        self._reacting = self.enter_context(ThreadPoolExecutor(4))
        self.callback(self.stopping.set)

    def call(self, call):
        for _ in range(1 + (call.way in ("single", "waiting", "once", "smtp") and self._repeats())):
            getattr(self, call.way)(call.channel, *call.actions)

    def batch(self, channel, *actions):
        items = [{"key": f"action-{n}", **_body(channel, n)} for n in actions]
        path = f"/api/v1/batches/from-{actions[0]}/items"
        answer = self._insist(lambda _: self._post(channel, path, {"items": items}))
        refused = [item for item in answer.raise_for_status().json()["items"] if "code" in item]
        assert not refused, refused[0]

    def single(self, channel, action):
        self._insist(lambda _: self._submit(channel, action, wait=False)).raise_for_status()

    def waiting(self, channel, action):
        self._insist(lambda _: self._submit(channel, action)).raise_for_status()

    def changing_keys(self, channel, action):
        """A new key for every try, and one more try whenever the answer is not a plain yes."""
        for _ in range(3):
            answer = self._insist(lambda _: self._submit(channel, action, key=str(uuid4())))
            if self._is_a_twin(answer):
                return
            # Under `key_from` even a repeat of a success must do nothing.
            if answer.status_code == 200 and not (channel == "payments" and self._repeats()):
                return

    def obeying_callbacks(self, channel, action, after=""):
        key = f"action-{action}-after-{after}"
        self._is_a_twin(self._insist(lambda _: self._submit(channel, action, key, wait=False)))

    def once(self, _, action):
        """As a job queue would: if one application does not answer, it asks the other."""

        def attempt(number):
            return self.http.post(self.once_urls[number % 2], json=action, timeout=2).is_success

        self._insist(attempt)

    def through(self, channel, action):
        """As an SDK in a loop would: a fresh key each time, and again after a 504."""

        def attempt(_):
            fresh = {"Idempotency-Key": str(uuid4())}
            path = f"/through/{channel}/refunds"
            answer = self._post(channel, path, {"action": action}, fresh, (504,))
            return answer and "onceward-intent-id" in answer.headers and answer

        for _ in range(3):
            if self._insist(attempt).status_code != 504:
                return
            time.sleep(PAUSE_SECONDS)

    def smtp(self, channel, action):
        """As a relay would: the same Message-ID each time."""
        to = f"action-{action}@example.com"

        def attempt(_):
            head = f"From: {SENDER}\r\nTo: {to}\r\nSubject: Your quote\r\nDate: {formatdate()}\r\n"
            with smtplib.SMTP("127.0.0.1", self.smtp_port, "localhost", timeout=2) as door:
                door.login(channel, self.tokens["quotes"])
                door.sendmail(SENDER, to, f"{head}Message-ID: <{to}>\r\n\r\nThank you.\r\n")
            return True

        self._insist(attempt)

    def hear(self, request):
        """The callback's receiver. It remembers ids, and loses some of its own replies."""
        row = Webhook(CALLBACK_SECRET).verify(request.body, request.headers)["data"]
        if request.headers["webhook-id"] not in self.heard and not self.stopping.is_set():
            self.heard.add(request.headers["webhook-id"])
            self.counts["Callbacks heard"] += 1
            if (row["channel"], row["state"]) == ("orders", "failed"):
                self._resubmit(row)
            if (row["channel"], row["state"]) == ("own", "queued"):
                self._react("Came back for a queued row", self.once, "own", int(row["key"]))
        return Answer(hangs_up=True) if self.dice.random() < 0.02 else reply(200, {})

    def _resubmit(self, row):
        # The new key is made from the failed row, so that one row is resubmitted only once.
        action = int(row["reference"].removeprefix("action-"))
        self._react("Resubmitted on `failed`", self.obeying_callbacks, "orders", action, row["id"])

    def _react(self, words, *work):
        self.counts[words] += 1
        self.reactions.append(self._reacting.submit(*work))

    def _is_a_twin(self, answer):
        if answer.status_code == 409 and (code := answer.json()["code"]).startswith("twin_"):
            self.counts[f"Refused with `{code}`"] += 1
            return True
        answer.raise_for_status()
        return False

    def _submit(self, channel, action, key=None, *, wait=True):
        headers = {"Idempotency-Key": key or f"action-{action}"}
        headers |= {} if wait else {"Prefer": "respond-async"}
        body = {**_body(channel, action), "reference": f"action-{action}"}
        return self._post(channel, "/api/v1/intents", body, headers)

    def _post(self, channel, path, body, headers=None, expected=()):
        """None if the answer says to try again."""
        token = self.tokens[mix.CHANNELS[channel].service]
        signed = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        answer = self.http.post(path, content=json.dumps(body), headers=signed | (headers or {}))
        status = answer.status_code
        if status in expected or (status < 500 and status not in (408, 429)):
            return answer
        self.counts[f"Answered {status}"] += 1
        return None

    def _insist(self, attempt):
        return insist(attempt, self.stopping)

    def _repeats(self):
        return self.dice.random() < REPEATS


def _body(channel, action):
    payload = {"action": action}
    if mix.CHANNELS[channel].kind in ("smtp", "postmark"):
        to = [f"action-{action}@example.com"]
        payload = {"from": SENDER, "to": to, "subject": "Your quote", "text": "Thank you."}
    return {"channel": channel, "payload": payload}
