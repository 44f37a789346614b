"""A caller of the HTTP door, in this process."""

from uuid import uuid4

from django.test import Client

from ledger import db
from tests.support.endpoint import LOSE_REPLY
from tests.support.team import problem

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
ORDER = b'{"order":7,"total":19.90}'


class Door:
    def __init__(self, team):
        self.team, self.token = team, team.app.token
        self.configure()

    def configure(self, settings=None, **policy):
        allowed = ["POST /orders", "PUT /orders/*", "GET /orders/*", "POST /"]
        usual = {"base_url": self.team.provider.url, "allowed": allowed}
        settings = {**usual, "pass_headers": ["If-Match"], **(settings or {})}
        policy = {"provider": "api", "timeout": "60s", **policy}
        self.channel = self.team.channel("shop", settings=settings, **policy)

    def __call__(self, body=ORDER, kind=JSON, *, to="POST /orders", key="new", **headers):
        method, path = to.split()
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        if key is not None:
            headers["Idempotency-Key"] = str(uuid4()) if key == "new" else key
        browser = Client(enforce_csrf_checks=True)
        try:
            return browser.generic(method, f"/through/shop{path}", body, kind, headers=headers)
        finally:
            db.release()

    def lost(self, **options):
        self.team.provider.will(LOSE_REPLY)
        response = self(**options)
        assert problem(response) == (504, "outcome_unknown")
        return row(response)

    def settle(self, intent, finding="accepted", action="mark_accepted", **more):
        self.team.owner.post(
            f"/intents/{intent}/evidence", finding=finding, source="The log", provider_id="o_1"
        )
        assert self.team.owner.decide(intent, action, **more).json()["status"] == "applied"


def row(response):
    return response["Onceward-Intent-Id"]
