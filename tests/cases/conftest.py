import pytest

from console.config import save
from console.config.specs import ServiceSpec
from tests.support.endpoint import FakeEndpoint
from tests.support.hosted import API_KEY, FakeStripe


@pytest.fixture
def stripe(team, monkeypatch):
    with FakeStripe() as fake:
        monkeypatch.setenv("API_KEY", API_KEY)
        monkeypatch.setenv("EVENT_SECRET", fake.event_secret)
        fake.channel = team.channel("refunds", provider="stripe", settings=fake.settings)
        yield fake


@pytest.fixture
def pager(team):
    with FakeEndpoint() as endpoint:
        endpoint.channel = team.channel("pager", settings={"url": endpoint.url})
        save.alerting(ServiceSpec(name="quotes", owners=[], alerts=[{"channel": "pager"}]))
        yield endpoint
