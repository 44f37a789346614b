"""A channel on a hosted provider's fake, and the marks that choose the providers."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest
from django.test import Client

from reconciliation.evidence import look_ups
from reconciliation.models import LookUp, LookUpTurn
from tests.support.endpoint import LOSE_REPLY
from tests.support.hosted import FAKES


class Hosting:
    """A channel on a hosted provider's fake."""

    def __init__(self, team, fake):
        self.team, self.fake = team, fake
        self.configure()

    def configure(self, name="hosted", settings=None, **spec):
        settings = {**self.fake.settings, **(settings or {})}
        self.channel = self.team.channel(name, provider=self.fake.name, settings=settings, **spec)

    def send(self, *steps, payload=None):
        self.fake.will(*steps)
        return self.team.send(self.channel, payload or self.fake.payload)

    def unknown(self, step=LOSE_REPLY, payload=None):
        intent = self.send(step, payload=payload)
        assert intent.state == "unknown"
        return intent

    def look_up(self):
        """Run the next scheduled round now."""
        LookUpTurn.objects.all().delete()
        LookUp.objects.update(due_at=datetime(2000, 1, 1, tzinfo=UTC))
        look_ups.run_due(self.channel.id)

    def event(self, effect, kind="delivered", at=None):
        return self.fake.event(effect, kind, f"evt_{uuid4().hex}", at or datetime.now(UTC))

    def post(self, event, channel=None):
        body, headers = event
        path = f"/events/{channel or self.channel}"
        return Client().post(path, body, "application/json", headers=headers)


def on(*names):
    return pytest.mark.parametrize("hosted", names, indirect=True)


def on_all_but(*names):
    return on(*(fake.name for fake in FAKES if fake.name not in names))
