"""Each way in, behind one interface, with its effects counted at a fake provider."""

import json
import smtplib
from contextlib import suppress
from uuid import uuid4

from django.core.mail import EmailMessage
from django.test import Client
from onceward_client import Client as Onceward
from onceward_client import KeyReused, NoResult
from onceward_client.django import EmailBackend, NotSent
from onceward_client.guard import ReturnedRefusal
from onceward_client.mcp.names import stated

from console.doors import smtp, smtp_tls
from ledger.models import Intent, Suppression
from ledger.sending import dispatch
from tests.support.endpoint import ACCEPT, LOSE_REPLY
from tests.support.gateway import Gateway
from tests.support.mail import DROP

FATES = {"accepted": (ACCEPT, ""), "lost": (LOSE_REPLY, DROP), "refused": (400, "554 No")}


class Way:
    # Its caller takes the outcome for its answer, and not a receipt.
    wants_the_outcome = False
    # Its invented name counts as a key in line 6.
    has_keys = True
    can_be_idempotent = False

    def __init__(self, team, mail_server, stack):
        self.team, self.mail_server, self.stack = team, mail_server, stack
        self.configure()

    def configure(self, **policy):
        self.channel = self.team.channel("out", **self.spec() | policy)

    def send(self, content="A", *, invented=None, own=None, fate="accepted", **more):
        """What the ledger made of it, and the row that answered."""
        self.team.provider.otherwise, self.mail_server.faults["."] = FATES[fate]
        rows, repeats = set(Intent.objects.all()), Suppression.objects.count()
        self.request(content, invented, own, **more)
        self.drain()
        if new := set(Intent.objects.all()) - rows:
            [row] = new
            return "asked" if row.awaits_approval else "new", row
        assert Suppression.objects.count() == repeats + 1
        repeat = Suppression.objects.latest("id")
        return "refused" if repeat.outcome == "key_reused" else "repeat", repeat.intent

    def drain(self):
        dispatch.drain(self.channel.id)

    @property
    def effects(self):
        return len(self.team.provider.effects) + len(self.mail_server.envelopes)


class Api(Way):
    def spec(self):
        return {}

    def request(self, content, invented, own):
        name = {"by": "invented", "value": invented}
        self.team.app.submit("out", {"n": content}, key=own, **{} if own else {"name": name})


class Through(Way):
    wants_the_outcome = can_be_idempotent = True

    def spec(self):
        settings = {"base_url": self.team.provider.url, "allowed": ["POST /o", "PUT /o"]}
        return {"provider": "api", "settings": settings}

    def request(self, content, invented, own, is_idempotent=False):
        given = {"Idempotency-Key": invented, "Onceward-Key": own}
        headers = {name: value for name, value in given.items() if value}
        self.answer = Client().generic(
            "PUT" if is_idempotent else "POST",
            "/through/out/o",
            json.dumps({"n": content}),
            "application/json",
            headers={"Authorization": f"Bearer {self.team.app.token}", **headers},
        )


class Wrap(Way):
    """What `wrap` does with a tool's call. Its own tests run it as a process."""

    wants_the_outcome = can_be_idempotent = True

    def spec(self):
        return {"provider": "caller", "settings": {}}

    def request(self, content, invented, own, is_idempotent=False):
        if not hasattr(self, "client"):
            url = self.stack.enter_context(Gateway()).url
            self.client = self.stack.enter_context(Onceward(url, self.team.app.token))
        arguments = {"n": content, "order": own, "idempotency_key": invented}
        once = self.client.once("out", name="tool", refused=ReturnedRefusal, wait_for=0)
        once.stated.update(stated("tool", arguments, ["order"]), idempotent=is_idempotent)

        @once
        def tool(**_):
            fate = self.team.provider.otherwise
            if fate == 400:
                raise ReturnedRefusal
            self.team.provider.effects.append(content)
            if fate == LOSE_REPLY:
                raise TimeoutError

        with suppress(ReturnedRefusal, TimeoutError, NoResult):
            tool(**arguments)


class Smtp(Way):
    has_keys = False

    def spec(self):
        return {"provider": "smtp", "settings": self.mail_server.settings}

    def message(self, content, invented, own):
        headers = {"Message-ID": f"<{invented or uuid4()}@example.com>"}
        headers |= {"Onceward-Key": own} if own else {}
        return EmailMessage("Hi", content, "a@example.com", ["b@example.com"], headers=headers)

    def request(self, content, invented, own):
        if not hasattr(self, "port"):
            door = smtp.running("127.0.0.1", 0, smtp_tls.context("door.test"))
            self.port = self.stack.enter_context(door)
        data = self.message(content, invented, own).message().as_bytes(linesep="\r\n")
        with smtplib.SMTP("127.0.0.1", self.port, "client.test") as session:
            session.login("out", self.team.app.token)
            with suppress(smtplib.SMTPDataError):
                session.sendmail("a@example.com", ["b@example.com"], data)


class Django(Smtp):
    def request(self, content, invented, own):
        if not hasattr(self, "url"):
            self.url = self.stack.enter_context(Gateway()).url
        options = {"token": self.team.app.token, "channel": "out", "give_up_after": None}
        backend = EmailBackend(url=self.url, wait=False, **options)
        with suppress(KeyReused, NotSent):
            backend.send_messages([self.message(content, invented, own)])


WAYS = [Api, Through, Wrap, Smtp, Django]
