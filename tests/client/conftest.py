import base64
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import onceward_client as onceward
import pytest

from tests.support.endpoint import FakeEndpoint
from tests.support.mail import FakeMailServer
from tests.support.processes import Installation

SECRET = "whsec_" + base64.b64encode(b"c" * 32).decode()


@pytest.fixture(scope="package")
def live(tmp_path_factory):
    """A running server, a mail server and an endpoint, and the environment of a caller."""
    folder = tmp_path_factory.mktemp("live")
    with (
        FakeEndpoint() as endpoint,
        FakeMailServer() as mail,
        Installation(folder, CALLBACK_SECRET=SECRET) as installed,
    ):
        installed.apply(
            {"name": "quote-mail", "provider": "smtp", "settings": mail.settings, "timeout": "3s"},
            *({"name": name, "settings": {"url": endpoint.url}} for name in ("crm", "orders")),
            {
                "name": "payouts",
                "description": "Pay an invoice.",
                "key_from": ["/invoice"],
                "settings": {"url": endpoint.url},
            },
            *(
                {"name": name, "provider": "caller", "lease": "10m", "retry_delay": "1s"}
                for name in ("sms", "tools", "pausable")
            ),
            {
                "name": "agent-refunds",
                "provider": "caller",
                "amount_at": "/arguments/cents",
                "approve_above": 50000,
                "budget": {"amount": 1000},
            },
            {"name": "brief", "provider": "caller", "timeout": "1s", "lease": "6s"},
        )
        installed.serve()
        app = installed.client()
        env = {**installed.env, "ONCEWARD_URL": installed.url, "ONCEWARD_TOKEN": app.token}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
        env.pop("DJANGO_SETTINGS_MODULE", None)
        yield SimpleNamespace(installed=installed, endpoint=endpoint, mail=mail, app=app, env=env)


@pytest.fixture(scope="package")
def owner(live):
    return live.installed.client("--person", "owner1")


@pytest.fixture
def provider():
    with FakeEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def client(live):
    live.mail.faults.clear()
    with onceward.Client(live.installed.url, live.app.token) as opened:
        yield opened
