"""Outside databases that could lose a commit, with a real crash and a real PgBouncer."""

import httpx
import pytest

from tests.support.cluster import Cluster
from tests.support.endpoint import FakeEndpoint
from tests.support.pooler import pgbouncer
from tests.support.processes import Installation
from tests.support.server import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A web process that sends, on a server that would keep a commit in memory for ten seconds."""
    folder = tmp_path_factory.mktemp("durability")
    with (
        FakeEndpoint() as provider,
        Cluster() as cluster,
        Installation(folder, DATABASE_URL=cluster.url, ONCEWARD_SEND_FROM_WEB="1") as installed,
    ):
        installed.apply({"name": "crm", "settings": {"url": provider.url}})
        app = installed.client()
        installed.serve("web")
        cluster.set(synchronous_commit="off", wal_writer_delay="10s")
        yield cluster, installed, app, provider


def health(installed):
    try:
        return httpx.get(f"{installed.url}/healthz", timeout=60).text
    except httpx.TransportError:
        return ""


def survives_a_crash(cluster, installed, app, provider, key):
    first = app.submit("crm", {"order": key}, key=key).json()
    assert first["state"] == "accepted"
    cluster.crash()
    cluster.start()
    eventually(installed.answers)
    assert app.submit("crm", {"order": key}, key=key).json() == first
    assert [effect.json for effect in provider.effects].count({"order": key}) == 1


def test_a_crash_makes_no_second_effect(outside):
    # The first has connections from before the setting was changed, and the second from after.
    survives_a_crash(*outside, key="reloaded")
    survives_a_crash(*outside, key="restarted")


def test_without_fsync_nothing_is_recorded_or_sent_until_it_is_back(outside):
    cluster, installed, app, provider = outside
    before = len(provider.effects)
    cluster.set(fsync="off")
    try:
        eventually(lambda: "fsync = off" in health(installed))
        assert "fsync = off" in installed.run("ready", check=False).stderr
        assert "fsync = off" in installed.run("prepare", check=False).stderr
        refused = installed.run("serve", "--port", str(free_port()), check=False)
        assert (refused.returncode, "fsync = off" in refused.stderr) == (1, True)
        assert app.submit("crm", {"order": "unsynced"}, key="unsynced").status_code == 503
        assert len(provider.effects) == before
        installed.run("backup", "moving.dump")
        with Installation(installed.folder, DATABASE_URL=cluster.url) as allowed:
            allowed.env["ONCEWARD_ALLOW_FSYNC_OFF"] = "1"
            allowed.run("prepare")
    finally:
        cluster.set(fsync="on")
    eventually(installed.answers)
    assert app.submit("crm", {"order": "unsynced"}, key="unsynced").json()["state"] == "accepted"


def test_a_pooler_serves_in_session_mode_and_is_refused_in_the_others(outside, tmp_path):
    cluster, first, direct, provider = outside
    port, keyed = free_port(), {"ONCEWARD_SECRET_KEY": first.store_key}
    with Installation(tmp_path, ONCEWARD_SEND_FROM_WEB="1", **keyed) as pooled:
        app = pooled.client(token=direct.token)
        with pgbouncer(cluster, "session", port, server_login_retry=1) as url:
            pooled.env["DATABASE_URL"] = url
            pooled.serve("web")
            survives_a_crash(cluster, pooled, app, provider, key="pooled")
        before = len(provider.effects)
        for mode, in_turn in (("transaction", 0), ("transaction", 1), ("statement", 0)):
            with pgbouncer(cluster, mode, port, server_round_robin=in_turn, min_pool_size=2):
                eventually(lambda: "pooler in transaction" in health(pooled))
                assert app.submit("crm", {"mode": mode}).status_code == 503
                assert "pooler in transaction" in pooled.run("ready", check=False).stderr
    assert len(provider.effects) == before
