import base64

import pytest

from console.config import save
from console.config.specs import ServiceSpec
from ledger.models import Channel
from tests.support.endpoint import FakeEndpoint


@pytest.fixture
def receiver(team, monkeypatch):
    """The service's own endpoint for callbacks."""
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + base64.b64encode(b"c" * 32).decode())
    with FakeEndpoint() as endpoint:
        callback = {"url": endpoint.url, "secret_env": "HOOK_SECRET"}
        save.callback(ServiceSpec(name="quotes", owners=[], callback=callback))
        endpoint.channel = Channel.objects.get(name="quotes-callbacks")
        yield endpoint
