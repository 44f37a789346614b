"""A home that the release made, opened by today's code.

Its times are fixed and sealed, so nothing here may depend on its age. Its duplicate windows are
for ever, it is read before any sweep has run, and the one request that would have lapsed is made
young for just as long as its approval takes.
"""

import json
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager
from importlib import import_module

import pytest

from tests.release import surface, world
from tests.support.endpoint import FakeEndpoint
from tests.support.processes import Installation
from tests.support.waiting import eventually

OLD = json.loads((world.HOME / "answers.json").read_text())
IDS = OLD["ids"]
CHECKPOINT, PACK = world.HOME / "checkpoint.json", world.HOME / "pack.zip"
# What the release would have stored, had it run in this database. Its migrations have not run yet.
ADOPT = """
    UPDATE ledger_flow SET site = (
        SELECT concat_ws('/', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
                         (SELECT oid FROM pg_database WHERE datname = current_database()),
                         'ledger_intent'::regclass::oid)
        FROM pg_control_system())
"""


@contextmanager
def old_keys_in(folder):
    with Installation(folder, **world.ENVIRONMENT) as installation:
        installation.home.mkdir(mode=0o700)
        for name in world.KEYS:
            shutil.copyfile(world.HOME / name, installation.home / name)
        with installation.database.in_use():
            yield installation


def load_as_the_release_left_it(installation):
    with installation.sql() as sql:
        major = sql.info.server_version // 10_000
        pg_restore = import_module("console.runtime.binaries").tool("pg_restore", major)
        where = ["-h", sql.info.host, "-U", sql.info.user, "-d", sql.info.dbname]
        subprocess.run([pg_restore, *where, "-1", "--no-owner", world.BACKUP], check=True)
        sql.execute(ADOPT)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """With no worker, so that every row is still as it was left."""
    with old_keys_in(tmp_path_factory.mktemp("upgraded")) as installation:
        load_as_the_release_left_it(installation)
        installation.run("prepare")
        verify(installation)
        installation.serve("web")
        yield installation


def verify(installation):
    assert "intact" in installation.run("audit", "verify", "--checkpoint", CHECKPOINT).stdout


def client(installation, holder):
    return installation.client(token=OLD["tokens"][holder])


def differences(old, new, at):
    """New fields are allowed, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from differences(value, new[name], f"{at}.{name}")
            else:
                yield f"{at}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{at}[{index}]")
    elif (type(old), old) != (type(new), new):
        yield f"{at} was {old!r}, and is {new!r}"


def changed_readings(installation):
    owner, names = client(installation, "owner1"), {f"/intents/{i}": n for n, i in IDS.items()}
    return [
        difference
        for path, old in OLD["readings"].items()
        for difference in differences(old, owner.get(path).json(), names.get(path, path))
    ]


def test_the_recorded_home_has_a_row_in_every_state():
    rows = [OLD["readings"][f"/intents/{intent_id}"] for intent_id in IDS.values()]
    assert {(row["state"], row["in_doubt"]) for row in rows} == {
        *((state, False) for state in ("queued", "in_flight", "accepted", "failed", "closed")),
        *((state, True) for state in ("unknown", "closed")),
    }


def test_rows_and_lists_read_as_before(upgraded):
    assert changed_readings(upgraded) == []


def test_an_old_mail_has_its_summary_and_is_found_by_any_part(upgraded):
    service = client(upgraded, "service")
    assert service.row(IDS["email"])["summary"] == "Your quote"
    for part in ("ur quot", "stomer@example"):
        assert IDS["email"] in service.get(f"/intents?q={part}").text, part


def test_tokens_work_and_a_revoked_one_does_not(upgraded):
    for holder in OLD["tokens"]:
        token = client(upgraded, holder)
        assert token.row(IDS["accepted"]).get("state") == "accepted", holder
        assert token.get("/decisions").status_code == (403 if holder == "service" else 200), holder
    refused = upgraded.client(token=OLD["revoked"]["token"]).get("/intents")
    assert (refused.status_code, refused.json()["code"]) == (401, "unauthenticated")


def test_signing_in_needs_and_takes_the_second_factor(upgraded):
    factor = OLD["second factor"]
    with world.Browser(upgraded) as browser:
        assert not browser.sign_in("admin1")
        assert browser.sign_in("admin1", factor["recovery code"])
    with world.Browser(upgraded) as browser:
        assert browser.sign_in("admin1", world.code_for(factor["secret"]))


def test_old_pages_open(upgraded):
    with world.Browser(upgraded) as browser:
        assert browser.sign_in("owner1")
        for path in ("/", "/approvals/", "/incidents/", "/batches/", *OLD["pages"].values()):
            assert browser.get(path).status_code == 200, path
        assert "Q-imported" in browser.get(OLD["pages"]["done plan"]).text
        assert "Q-planned" in browser.get(OLD["pages"]["awaiting plan"]).text
        for name, intent_id in IDS.items():
            assert browser.get(f"/intents/{intent_id}/").status_code == 200, name
        assert "Thank you." in browser.get(f"/intents/{IDS['email']}/message/").text
        # A search by what the release indexed.
        found = browser.get("/", params={"q": "Q-derived-key"}).text
        assert IDS["derived-key"] in found
        assert IDS["unknown"] not in found


def test_the_old_pack_verifies(upgraded):
    upgraded.run(
        "audit", "verify", "--pack", PACK, "--key", json.loads(CHECKPOINT.read_text())["key"]
    )


@pytest.mark.slow
def test_a_backup_made_by_the_release_restores(tmp_path):
    with old_keys_in(tmp_path) as installation:
        installation.run("restore", world.BACKUP, "--nothing-lost")
        verify(installation)
        installation.serve("web")
        assert changed_readings(installation) == []


@contextmanager
def asked_just_now(installation, decision_id):
    """The time is sealed, so it is put back. No worker may seal or sweep in between."""
    move = "UPDATE reconciliation_decision SET decided_at = coalesce(%s, now()) WHERE id = %s"
    with installation.sql() as sql:
        sql.execute("SET session_replication_role = replica")
        find = "SELECT decided_at FROM reconciliation_decision WHERE id = %s"
        [asked_at] = sql.execute(find, [decision_id]).fetchone()
        sql.execute(move, [None, decision_id])
        yield
        sql.execute(move, [asked_at, decision_id])


def repeat_everything(app):
    for name, old in OLD["repeats"].items():
        answer = world.submit(app, old, Prefer="respond-async")
        assert (answer.status_code, answer.content) == (old["status"], old["receipt"].encode()), (
            name
        )
        assert answer.headers["Idempotent-Replayed"] == "true", name
    batch = app.post("/batches/nightly/items", json={"items": OLD["batch"]["items"]})
    assert list(differences(OLD["batch"]["answer"], batch.json(), "batch")) == []
    assert app.submit("crm", {"other": "content"}, key="accepted").json()["code"] == "key_reused"


@pytest.mark.slow
def test_work_goes_on_and_nothing_is_sent_twice(tmp_path, provider, mail_server):
    """In a home of its own, because it changes what the other tests read."""
    with FakeEndpoint() as receiver, old_keys_in(tmp_path) as installation:
        load_as_the_release_left_it(installation)
        installation.run("prepare")
        installation.serve("web")
        app, owner = client(installation, "service"), client(installation, "owner1")
        repeat_everything(app)

        world.configure(installation, provider, receiver, mail_server)
        [request] = OLD["readings"][f"/intents/{IDS['awaiting']}"]["decisions"]
        with asked_just_now(installation, request["id"]):
            answer = owner.post(f"/decisions/{request['id']}/approve", json={"reason": "Agreed."})
        assert answer.json().get("status") == "applied", answer.text
        installation.start("worker")
        installation.start("schedule")
        for name in ("awaiting", "queued", "queued-twin-1"):
            app.reaches(IDS[name], "accepted")
        app.reaches(IDS["in-flight"], "unknown")
        # Whatever else was due on the channel is ahead of this row.
        new = app.reaches(app.submit("crm", key="new").json()["id"], "accepted")["id"]

        def told():
            return {(r.json["data"]["id"], r.json["type"]) for r in list(receiver.requests)}

        eventually(
            lambda: {(IDS["cancelled"], "intent.closed"), (new, "intent.accepted")} <= told()
        )
        assert (IDS["accepted"], "intent.accepted") not in told()

        names = {intent_id: name for name, intent_id in IDS.items()} | {new: "new"}
        sent = Counter({names.get(i, i): copies for i, copies in provider.copies.items()})
        # Whether a second twin follows an accepted one is for the rules on twins to say.
        assert sent.pop("queued-twin-2", 0) <= 1
        assert sent == dict.fromkeys(("awaiting", "queued", "queued-twin-1", "new"), 1)
        assert mail_server.envelopes == []
        [effect] = [e for e in provider.effects if e.headers["Onceward-Intent-Id"] == IDS["queued"]]
        assert effect.json == json.loads(OLD["repeats"]["queued"]["body"])["payload"]
        for name in IDS.keys() - {*sent, "queued-twin-2", "in-flight"}:
            was = OLD["readings"][f"/intents/{IDS[name]}"]
            assert app.row(IDS[name])["state"] == was["state"], name

        metrics = surface.metrics(owner.get(f"{installation.url}/metrics").text)
        assert surface.breaks(surface.released()["metrics"], metrics) == []
        verify(installation)
