"""Every way in. A caller repeats its call until the ledger has acknowledged it."""

import random
import smtplib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from email.utils import formatdate
from functools import partial
from itertools import count
from uuid import uuid4

import httpx
from standardwebhooks import Webhook

from tests.faults import mix
from tests.faults.meanings import Meanings
from tests.faults.serving import Answer, reply

CALLBACK_SECRET = "whsec_dGhlIGZhdWx0IHJ1bidzIHNpZ25pbmcgc2VjcmV0"
PAUSE_SECONDS = 0.3
GIVE_UP_SECONDS = 500
# How often a caller sends again what was already acknowledged.
REPEATS = 0.1
ROLLBACKS = 0.05
# For any other way, each number of the call is one action.
MEANS_AS_IT_GOES = ("named_twice", "through_twice", "put_aba", "mail_aba", "outbox")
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
    def __init__(self, seed, url, tokens, *, ports, is_calm):
        super().__init__()
        self.dice, self.tokens, self.is_calm = random.Random(seed), tokens, is_calm
        self.ports, self.meanings = ports, Meanings()
        self.counts, self.heard, self.reactions = Counter(), set(), []
        self.stopping = threading.Event()
        self.http = self.enter_context(httpx.Client(base_url=url, timeout=30, trust_env=False))
        self._reacting = self.enter_context(ThreadPoolExecutor(4))
        self.callback(self.stopping.set)

    def call(self, call):
        if call.way not in MEANS_AS_IT_GOES:
            self.meanings.mean(*call.actions)
        for _ in range(1 + (call.way in ("single", "waiting", "once", "smtp") and self._repeats())):
            getattr(self, call.way)(call.channel, *call.actions)

    def batch(self, channel, *actions):
        items = [{"key": f"action-{n}", **_body(channel, n)} for n in actions]
        path = f"/api/v1/batches/from-{actions[0]}/items"
        answer = self._insist(lambda _: self._send(channel, path, {"items": items}))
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

    def named_twice(self, channel, action, _):
        """One content under two keys of its own, without waiting for the first."""
        self.meanings.mean(action, action)
        for copy in (1, 2):
            headers = {"Idempotency-Key": f"action-{action}-{copy}", "Prefer": "respond-async"}
            submit = partial(
                self._send, channel, "/api/v1/intents", _body(channel, action), headers
            )
            self._insist(lambda _, submit=submit: submit()).raise_for_status()

    def once(self, _, action):
        """As a job queue would: if one application does not answer, it asks the other."""

        def attempt(number):
            # Only its first try is impatient. More would swamp a machine that is already slow.
            application = ("caller", "second caller")[number % 2]
            return self._ask(application, [action], timeout=30 if number else 2)

        self._insist(attempt)

    def forking(self, _, *actions):
        self._insist(lambda _: self._ask("forking caller", actions))

    def outbox(self, channel, action):
        """The application commits an order with the action, or rolls both back."""
        commits = self.dice.random() > ROLLBACKS
        self.meanings.mean(*[action] * commits)
        self.counts["Rolled back"] += not commits
        order = {"action": action, "commits": commits, **_body(channel, action)}
        self._insist(lambda _: self._ask("shop", order))

    def through(self, channel, action, method="POST", path="/refunds"):
        """As an SDK in a loop would, a fresh key each time. Returns whether it was told yes."""

        def attempt(_):
            answer = self._through(channel, action, method, path)
            return answer and "onceward-intent-id" in answer.headers and answer

        for _ in range(3):
            if (answer := self._insist(attempt)).status_code != 504:
                break
            # Its SDK is told not to try again.
            if answer.json()["code"] == "awaiting_approval":
                break
        if answer.headers.get("onceward-state") == "failed":
            self.meanings.refused_rows.add(answer.headers["onceward-intent-id"])
        return answer.is_success

    def hanging_up(self, channel, action):
        """Its first try times out before, during or after the call to the provider."""
        if not self.is_calm:
            patience = httpx.Timeout(30, read=self.dice.uniform(0.001, 0.05))
            with suppress(httpx.TransportError):
                answer = self._through(channel, action, "POST", "/refunds", timeout=patience)
                if answer and answer.is_success:
                    return
            self.counts["Hung up"] += 1
        self.through(channel, action)

    def through_twice(self, channel, action, _):
        self._in_order([action, action], partial(self.through, channel))

    def put_aba(self, channel, a, b, _):
        self._in_order([a, b, a], partial(self.through, channel, method="PUT", path=f"/locks/{a}"))

    def smtp(self, channel, action, customer=None):
        """As a relay would: the same Message-ID each time. Returns the row's id."""
        mail = _body(channel, action)["payload"]
        to = f"customer-{action if customer is None else customer}@example.com"
        head = f"From: {SENDER}\r\nTo: {to}\r\nSubject: {mail['subject']}\r\n"
        head += f"Message-ID: <{action}.{len(self.meanings.began[action])}@example.com>\r\n"

        def attempt(number):
            patience = 30 if number else 2
            with smtplib.SMTP("127.0.0.1", self.ports["smtp"], "localhost", patience) as door:
                door.login(channel, self.tokens["quotes"])
                door.mail(SENDER), door.rcpt(to)
                code, words = door.data(f"{head}Date: {formatdate()}\r\n\r\n{mail['text']}\r\n")
            return code == 250 and words.split()[-1].decode()

        return self._insist(attempt)

    def mail_aba(self, channel, a, b, _):
        """Three mails to one customer, each after the last was accepted."""

        def send(content):
            path = f"/api/v1/intents/{self.smtp(channel, content, customer=a)}"
            for _ in range(10):
                row = self._insist(lambda _: self._send(channel, path, None, method="GET")).json()
                if row["state"] == "accepted" or row.get("awaits_approval"):
                    break
                time.sleep(PAUSE_SECONDS)
            return row["state"] == "accepted"

        self._in_order([a, b, a], send)

    def _in_order(self, contents, send):
        """Each is meant only once the one before it is known to be done."""
        for content in contents:
            self.counts["Meant again on purpose"] += content in self.meanings.began
            self.meanings.mean(content)
            if not send(content):
                return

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
        is_lost = not self.is_calm and self.dice.random() < 0.02
        return Answer(hangs_up=True) if is_lost else reply(200, {})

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
        return self._send(channel, "/api/v1/intents", body, headers)

    def _through(self, channel, action, method, path, **options):
        fresh, path = {"Idempotency-Key": str(uuid4())}, f"/through/{channel}{path}"
        return self._send(channel, path, {"action": action}, fresh, (504,), method, **options)

    def _ask(self, application, work, timeout=30):
        url = f"http://127.0.0.1:{self.ports[application]}"
        return self.http.post(url, json=work, timeout=timeout).is_success

    def _send(self, channel, path, body, headers=None, expected=(), method="POST", **options):
        """None if the answer says to try again."""
        signed = {"Authorization": f"Bearer {self.tokens[mix.CHANNELS[channel].service]}"}
        answer = self.http.request(
            method, path, json=body, headers=signed | (headers or {}), **options
        )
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
    payload = {"action": action, "cents": mix.cents(action)}
    if mix.CHANNELS[channel].kind in ("smtp", "postmark"):
        payload = {"from": SENDER, "to": [f"customer-{action}@example.com"], "text": "Thank you."}
        payload["subject"] = f"Your quote, action {action}"
    return {"channel": channel, "payload": payload}
