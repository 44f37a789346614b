"""One service with its people, each of whom can use the API and the console in this process."""

import json
from functools import cached_property
from uuid import uuid4

from django.contrib.auth.models import User
from django.test import Client

from console import tokens
from console.config import save
from console.config.specs import PersonSpec, ServiceSpec
from ledger.actors import Actor
from ledger.models import Intent, Service
from ledger.sending import dispatch
from tests.support.endpoint import LOSE_REPLY
from tests.support.factories import ChannelFactory, PersonFactory, ServiceFactory

KEYED = {"key_header": "Idempotency-Key", "key_retention": "24h", "concurrent_safe": True}


class Caller:
    def __init__(self, holder):
        self.holder = holder

    @cached_property
    def token(self):
        return tokens.create(self.holder)

    def request(self, method, path, body=None, **headers):
        raw = body if isinstance(body, bytes | str) else json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        return Client().generic(method, f"/api/v1{path}", raw, "application/json", headers=headers)

    def get(self, path):
        return self.request("GET", path, b"")

    def post(self, path, **body):
        return self.request("POST", path, body)

    def submit(self, channel, payload=None, *, key="new", wait=False, **fields):
        headers = {} if wait else {"Prefer": "respond-async"}
        if key is not None:
            headers["Idempotency-Key"] = str(uuid4()) if key == "new" else key
        body = {"channel": str(channel), "payload": payload or {"n": 1}, **fields}
        return self.request("POST", "/intents", body, **headers)

    def row(self, intent):
        return self.get(f"/intents/{intent}").json()

    def state(self, intent):
        return self.row(intent)["state"]


class Person(Caller):
    @property
    def actor(self):
        return Actor.of(self.holder)

    @cached_property
    def browser(self):
        client = Client()
        client.force_login(self.holder, "django.contrib.auth.backends.ModelBackend")
        return client

    def find(self, intent, finding, note=""):
        return self.post(
            f"/intents/{intent}/evidence", finding=finding, source="The log", note=note
        )

    def decide(self, intent, action, **more):
        body = {"action": action, "reason": "Because.", "version": self.row(intent)["version"]}
        return self.post(f"/intents/{intent}/decisions", **{**body, **more})

    def retry(self, intent):
        return self.post(
            f"/intents/{intent}/retry", reason="Now.", version=self.row(intent)["version"]
        )

    def approve(self, decision, answer="approve"):
        return self.post(f"/decisions/{decision.json()['id']}/{answer}", reason="Agreed.")


def make_team():
    people = [PersonFactory(username=name) for name in ("support1", "support2", "owner1", "owner2")]
    PersonFactory(username="admin1", is_superuser=True)
    ServiceFactory(name="quotes", support=people[:2], owners=people[2:])


class Team:
    """The people and service that `make_team` made."""

    def __init__(self, provider):
        self.provider = provider
        self.support, self.support2, self.owner, self.owner2, self.admin = (
            Person(person) for person in User.objects.order_by("id")[:5]
        )
        self.service = Service.objects.get(name="quotes")
        self.app = Caller(self.service)

    @cached_property
    def outsider(self):
        person = PersonFactory(username="owner9")
        self.other_service = ServiceFactory(name="billing", owners=[person])
        return Person(person)

    @cached_property
    def auditor(self):
        return Person(save.person(PersonSpec(username="auditor1", auditor=True), password=None))

    def configure(self, **spec):
        team = {"support": ["support1", "support2"], "owners": ["owner1", "owner2"]}
        save.service(ServiceSpec(name="quotes", **team, **spec))

    def channel(self, name="crm", **spec):
        spec.setdefault("settings", {"url": f"{self.provider.url}/leads"})
        return ChannelFactory(name=name, service=self.service, **spec)

    def queue(self, channel, payload=None, **fields):
        response = self.app.submit(channel, payload, **fields)
        assert response.status_code == 202, response.content
        return Intent.objects.get(id=response.json()["id"])

    def send(self, channel, payload=None, **fields):
        intent = self.queue(channel, payload, **fields)
        dispatch.drain(channel.id)
        intent.refresh_from_db()
        return intent

    def unknown(self, channel=None, step=LOSE_REPLY, payload=None, **fields):
        self.provider.will(step)
        intent = self.send(channel or self.channel(), payload, **fields)
        assert intent.state == "unknown"
        return intent


def problem(response):
    assert response["Content-Type"] == "application/problem+json", response.content
    return response.status_code, response.json()["code"]
