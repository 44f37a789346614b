import base64
import gc
import os
import smtplib
import threading
from collections import OrderedDict
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from django.db import connection
from hypothesis import HealthCheck, settings

from console.config import save
from console.config.specs import ServiceSpec
from console.doors import smtp, smtp_tls
from console.runtime import home, memory, postgres, schema
from ledger import providers
from ledger.encryption import keyring
from ledger.intake.caching import row_cache
from ledger.intake.deduplication import repeat_limit
from ledger.models import Channel, ContentKey
from ledger.providers.kit.auth import aws_role
from ledger.sending import dispatch
from ledger.workers import shutdown, wakeups
from tests.support import database
from tests.support.alerts import route
from tests.support.endpoint import FakeEndpoint
from tests.support.hosted import API_KEY, FAKES
from tests.support.hosting import Hosting
from tests.support.mail import FakeMailServer
from tests.support.processes import Installation
from tests.support.team import Team, make_team

LONG_FILES = {"test_conformance", "test_manual", "test_model", "test_stateful", "test_upgrade"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
memory.collect_seldom()


def pytest_ignore_collect(collection_path, config):
    """The quick suite does not import a file that is slow throughout, nor its large libraries."""
    if config.option.markexpr == "not slow" and collection_path.match("test_*.py"):
        return "\npytestmark = pytest.mark.slow\n" in collection_path.read_text() or None


def pytest_collection_modifyitems(items):
    """So that no worker is left alone with a long file at the end."""
    items.sort(key=lambda item: item.path.stem not in LONG_FILES)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    with postgres.Server(home.path()).in_use(), django_db_blocker.unblock():
        database.stop_syncing()
        schema.migrate()
        yield
        connection.close()
        connection.close_pool()


@pytest.fixture
def ledger(django_db_setup, monkeypatch):
    """An empty ledger with real commits. Wake-ups are lost unless a test asks for `worker`."""
    database.empty()
    monkeypatch.setattr(row_cache, "TTL_SECONDS", 1e-9)
    monkeypatch.setattr(repeat_limit, "_seen", OrderedDict())
    for batcher in (wakeups._channels, wakeups._jobs):
        monkeypatch.setattr(batcher, "add", lambda item: None)
    monkeypatch.setattr(wakeups, "notify_now", lambda channel_id: wakeups._channels.add(channel_id))


@pytest.fixture
def worker(ledger, monkeypatch):
    """Wake-ups drain their channel in this process."""
    threads = []

    def wake(channel_id):
        thread = threading.Thread(target=dispatch.drain, args=[channel_id])
        thread.start()
        threads.append(thread)

    monkeypatch.setattr(wakeups._channels, "add", wake)
    yield
    shutdown.stopping.set()
    for thread in threads:
        thread.join()
    shutdown.stopping.clear()


@pytest.fixture
def content_keys(ledger, monkeypatch):
    """For a test that changes them, since other tests' ledgers keep them."""
    before = list(ContentKey.objects.all())
    yield
    monkeypatch.undo()
    with database.without_triggers():
        ContentKey.objects.all().delete()
        ContentKey.objects.bulk_create(before)
    keyring._ring.clear()


@pytest.fixture
def provider():
    with FakeEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def mail_server():
    with FakeMailServer() as server:
        yield server


@pytest.fixture(scope="session")
def team_rows(django_db_setup):
    """Made once, since making them is a seventh of the cost of an ordinary test."""
    database.empty()
    make_team()
    return database.recorded()


@pytest.fixture
def team(team_rows, ledger, provider):
    database.put_back(team_rows)
    return Team(provider)


@pytest.fixture
def installation(tmp_path):
    """A home of its own, driven through the real commands."""
    with Installation(tmp_path) as installed:
        yield installed


@pytest.fixture
def receiver(team, monkeypatch):
    """The service's own endpoint for callbacks."""
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + base64.b64encode(b"c" * 32).decode())
    with FakeEndpoint() as endpoint:
        callback = {"url": endpoint.url, "secret_env": "HOOK_SECRET"}
        save.callback(ServiceSpec(name="quotes", owners=[], callback=callback))
        endpoint.channel = Channel.objects.get(name="quotes-callbacks")
        yield endpoint


@pytest.fixture
def door(team, mail_server):
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    with ExitStack() as stack:
        port = stack.enter_context(smtp.running("127.0.0.1", 0, smtp_tls.context("door.test")))

        def connect(token=team.app.token, at=port):
            session = smtplib.SMTP("127.0.0.1", at, "client.test", timeout=60)
            stack.callback(session.close)
            session.ehlo()
            if token:
                session.login("mail", token)
            return session

        def delivered():
            dispatch.drain(channel.id)
            return mail_server.envelopes

        authority = home.path() / "door.test.crt"
        yield SimpleNamespace(
            port=port, channel=channel, connect=connect, delivered=delivered, authority=authority
        )


@pytest.fixture
def pager(team):
    with FakeEndpoint() as endpoint:
        endpoint.channel = team.channel("pager", settings={"url": endpoint.url}, pause_after=1)
        team.channel()
        route(team, {"channel": "crm"}, {"channel": "pager"})
        yield endpoint


@pytest.fixture
def no_aws_but_the_tests_own(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    aws_role.forget()


@pytest.fixture
def hosted(request, team, monkeypatch):
    with next(kind for kind in FAKES if kind.name == request.param)() as fake:
        monkeypatch.setenv("API_KEY", API_KEY)
        monkeypatch.setenv("EVENT_SECRET", fake.event_secret)
        monkeypatch.setattr(providers.get(fake.name), "look_ups_per_second", 10_000)
        yield Hosting(team, fake)
