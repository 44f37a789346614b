"""The homes that releases made, opened by today's code.

Their times are fixed and sealed, so nothing here may depend on their age. Their duplicate windows
are for ever, they are read before any sweep has run, and the one request that would have lapsed is
made young for just as long as its approval takes.
"""

import json
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager
from importlib import import_module

import pytest

from tests.release import intended, surface, world
from tests.support import stored
from tests.support.processes import Installation
from tests.support.waiting import eventually

# What the release would have stored, had it run in this database. Its migrations have not run yet.
ADOPT = """
    UPDATE ledger_flow SET site = (
        SELECT concat_ws('/', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
                         (SELECT oid FROM pg_database WHERE datname = current_database()),
                         'ledger_intent'::regclass::oid)
        FROM pg_control_system())
"""
BILLINGS = ("alert:2", "inbox:4:2:6")


class Home(dict):
    """What a release answered, and the files that it left."""

    def __init__(self, folder):
        super().__init__(json.loads((folder / "answers.json").read_text()))
        self.folder, self.ids = folder, self["ids"]
        self.backup, self.checkpoint = folder / world.BACKUP, folder / "checkpoint.json"

    def row(self, name):
        return self["readings"][f"/intents/{self.ids[name]}"]


HOMES = {folder.name: Home(folder) for folder in sorted(world.HOMES.iterdir())}


def homes_with(section):
    """For what only later releases had."""
    names = [name for name, home in HOMES.items() if section in home]
    return pytest.mark.parametrize("old", names, indirect=True)


@pytest.fixture(scope="module", params=HOMES)
def old(request):
    return HOMES[request.param]


@contextmanager
def old_keys_in(folder, old):
    with Installation(folder, **world.ENVIRONMENT) as installation:
        installation.home.mkdir(mode=0o700)
        for name in world.KEYS:
            shutil.copyfile(old.folder / name, installation.home / name)
        with installation.database.in_use():
            yield installation


def load_as_the_release_left_it(installation, old):
    with installation.sql() as sql:
        major = sql.info.server_version // 10_000
        pg_restore = import_module("console.runtime.binaries").tool("pg_restore", major)
        where = ["-h", sql.info.host, "-U", sql.info.user, "-d", sql.info.dbname]
        subprocess.run([pg_restore, *where, "-1", "--no-owner", old.backup], check=True)
        sql.execute(ADOPT)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, old):
    """With no worker, so that every row is still as it was left."""
    with old_keys_in(tmp_path_factory.mktemp("upgraded"), old) as installation:
        load_as_the_release_left_it(installation, old)
        installation.run("prepare")
        verify(installation, old)
        installation.serve("web")
        yield installation


def verify(installation, old):
    assert "intact" in installation.run("audit", "verify", "--checkpoint", old.checkpoint).stdout


def client(installation, old, holder):
    return installation.client(token=old["tokens"][holder])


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


def changed_readings(installation, old):
    owner, names = (
        client(installation, old, "owner1"),
        {f"/intents/{i}": n for n, i in old.ids.items()},
    )
    return intended.others(
        difference
        for path, was in old["readings"].items()
        for difference in differences(*alike(was, owner.get(path).json()), names.get(path, path))
    )


def alike(was, now):
    """Billing's alerts and inbox mail have left the list of the service whose channel they used."""
    if any(item.get("channel") == "ops-mail" for item in was.get("items", ())):
        own = [item for item in was["items"] if item["key"] not in BILLINGS]
        return {"items": own}, {"items": now["items"][: len(own)]}
    return was, now


def test_the_recorded_home_has_a_row_in_every_state(old):
    rows = map(old.row, old.ids)
    assert {(row["state"], row["in_doubt"]) for row in rows} >= {
        *((state, False) for state in ("queued", "in_flight", "accepted", "failed", "closed")),
        *((state, True) for state in ("unknown", "closed")),
    }


def test_rows_and_lists_read_as_before(upgraded, old):
    assert not (changed := changed_readings(upgraded, old)), "\n".join(changed[:40])


def test_an_old_mail_has_its_summary_and_is_found_by_any_part(upgraded, old):
    service = client(upgraded, old, "service")
    assert service.row(old.ids["email"])["summary"] == "Your quote"
    for part in ("ur quot", "stomer@example"):
        assert old.ids["email"] in service.get(f"/intents?q={part}").text, part


def test_tokens_work_and_a_revoked_one_does_not(upgraded, old):
    for holder in old["tokens"]:
        token = client(upgraded, old, holder)
        assert token.row(old.ids["accepted"]).get("state") == "accepted", holder
        assert token.get("/decisions").status_code == (403 if holder == "service" else 200), holder
    refused = upgraded.client(token=old["revoked"]["token"]).get("/intents")
    assert (refused.status_code, refused.json()["code"]) == (401, "unauthenticated")


def test_signing_in_needs_and_takes_the_second_factor(upgraded, old):
    factor = old["second factor"]
    with world.Browser(upgraded) as browser:
        assert not browser.sign_in("admin1")
        assert browser.sign_in("admin1", factor["recovery code"])
    with world.Browser(upgraded) as browser:
        assert browser.sign_in("admin1", world.code_for(factor["secret"]))


def test_old_pages_open(upgraded, old):
    with world.Browser(upgraded) as browser:
        assert browser.sign_in("owner1")
        for path in ("/", "/approvals/", "/incidents/", "/batches/", *old["pages"].values()):
            assert browser.get(path).status_code == 200, path
        assert "Q-imported" in browser.get(old["pages"]["done plan"]).text
        assert "Q-planned" in browser.get(old["pages"]["awaiting plan"]).text
        for name, intent_id in old.ids.items():
            assert browser.get(f"/intents/{intent_id}/").status_code == 200, name
        assert "Thank you." in browser.get(f"/intents/{old.ids['email']}/message/").text
        # A search by what the release indexed.
        found = browser.get("/", params={"q": "Q-derived-key"}).text
        assert old.ids["derived-key"] in found
        assert old.ids["unknown"] not in found


@homes_with("work")
def test_everyone_keeps_their_cases_and_failed_rows(upgraded, old):
    names = {intent_id: name for name, intent_id in old.ids.items()}
    has_now = set()
    for person, rows in old["work"].items():
        with world.Browser(upgraded) as browser:
            assert browser.sign_in(person)
            mine = {names.get(row, row) for row in browser.rows_in("mine")}
        assert {names.get(row, row) for row in rows} - mine == set(), person
        has_now |= mine
    assert {"failed", "failed-reassigned", "failed-dismissed-again", "unknown"} <= has_now
    dealt_with = {"failed-dismissed", "failed-retried", "failed-replaced", "failed-cancelled"}
    assert has_now & {*dealt_with, "partly-refused-replaced", "declared"} == set()


@homes_with("inboxes")
def test_inboxes_read_as_before(upgraded, old):
    for person, was in old["inboxes"].items():
        now = client(upgraded, old, person).get("/inbox").json()
        assert was
        assert intended.others(differences(was, now, f"inbox of {person}")) == []


@homes_with("inboxes")
def test_what_people_and_providers_said_is_still_shown(upgraded, old):
    with world.Browser(upgraded) as browser:
        assert browser.sign_in("support1")
        for name, words in (
            ("commented", "Ms Müller rang"),
            ("commented", "log.pdf"),
            ("failed-dismissed", "A test order."),
            ("evidence-withdrawn", "Another customer"),
            ("partly-refused", "gone@example.com"),
            ("bounced", "Bounce"),
        ):
            assert words in browser.get(f"/intents/{old.ids[name]}/").text, name


def test_the_old_pack_verifies(upgraded, old):
    upgraded.run(
        "audit",
        "verify",
        "--pack",
        old.folder / "pack.zip",
        "--key",
        json.loads(old.checkpoint.read_text())["key"],
    )


@pytest.mark.slow
def test_a_backup_made_by_the_release_restores(tmp_path, old):
    with old_keys_in(tmp_path, old) as installation:
        installation.run("restore", old.backup, "--nothing-lost")
        verify(installation, old)
        installation.serve("web")
        assert changed_readings(installation, old) == []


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


def repeat_everything(app, old):
    for name, was in old["repeats"].items():
        answer = world.submit(app, was, Prefer="respond-async")
        assert (answer.status_code, answer.content) == (was["status"], was["receipt"].encode()), (
            name
        )
        assert answer.headers["Idempotent-Replayed"] == "true", name
    batch = app.post("/batches/nightly/items", json={"items": old["batch"]["items"]})
    assert list(differences(old["batch"]["answer"], batch.json(), "batch")) == []
    assert app.submit("crm", {"other": "content"}, key="accepted").json()["code"] == "key_reused"
    for name, status in old.get("through", {}).items():
        # After a refusal, the same request may be a new action.
        if old.row(name)["state"] != "failed":
            answer = world.through(app, name)
            assert answer.status_code == status, name
            assert answer.headers["Onceward-Intent-Id"] == old.ids[name]


@pytest.mark.slow
def test_work_goes_on_and_nothing_is_sent_twice(tmp_path, old):
    """In a home of its own, because it changes what the other tests read."""
    with world.fakes() as outside, old_keys_in(tmp_path, old) as installation:
        load_as_the_release_left_it(installation, old)
        installation.run("prepare")
        installation.serve("web")
        app, owner = client(installation, old, "service"), client(installation, old, "owner1")
        repeat_everything(app, old)

        provider, receiver = outside.provider, outside.receiver
        world.configure(installation, outside, "--skip-secret-check")
        [request] = old.row("awaiting")["decisions"]
        with asked_just_now(installation, request["id"]):
            answer = owner.post(f"/decisions/{request['id']}/approve", json={"reason": "Agreed."})
        assert answer.json().get("status") == "applied", answer.text
        installation.start("worker")
        installation.start("schedule")
        for name in ("awaiting", "queued", "queued-twin-1"):
            app.reaches(old.ids[name], "accepted")
        app.reaches(old.ids["in-flight"], "unknown")
        # Whatever else was due on the channel is ahead of this row.
        new = app.reaches(app.submit("crm", key="new").json()["id"], "accepted")["id"]

        def told():
            return {(r.json["data"]["id"], r.json["type"]) for r in list(receiver.requests)}

        eventually(
            lambda: {(old.ids["cancelled"], "intent.closed"), (new, "intent.accepted")} <= told()
        )
        assert (old.ids["accepted"], "intent.accepted") not in told()

        names = {intent_id: name for name, intent_id in old.ids.items()} | {new: "new"}
        sent = Counter({names.get(i, i): copies for i, copies in provider.copies.items()})
        # Whether a second twin follows an accepted one is for the rules on twins to say.
        assert sent.pop("queued-twin-2", 0) <= 1
        assert sent == dict.fromkeys(("awaiting", "queued", "queued-twin-1", "new"), 1)
        assert outside.mail.envelopes == []
        [effect] = [
            e for e in provider.effects if e.headers["Onceward-Intent-Id"] == old.ids["queued"]
        ]
        assert effect.json == json.loads(old["repeats"]["queued"]["body"])["payload"]
        # A released row's permit lapses with age.
        for name in old.ids.keys() - {*sent, "queued-twin-2", "in-flight", "released"}:
            was = old.row(name)
            assert app.row(old.ids[name])["state"] == was["state"], name

        if "with-stored-secret" in old.ids:
            assert app.submit("partner").json()["state"] == "accepted"
            assert provider.effects[-1].headers["X-Token"] == world.STORED_SECRET

        with installation.sql() as sql:
            eventually(
                lambda: (
                    sql.execute("SELECT FROM ledger_contentkey WHERE covers_everything").rowcount
                )
            )
            for text in ("Thank you.", *(("Ms M", "A test order.") if "inboxes" in old else ())):
                assert stored.holding(sql, text) == [], text
                assert stored.holding(sql, text, installation.store_key), text
            for secret in (world.IN_AN_ADDRESS, world.IN_A_HEADER):
                assert stored.holding(sql, secret) == [], secret
        for name, was in old["repeats"].items():
            if old.row(name)["state"] == "accepted":
                assert world.submit(app, was).content == was["receipt"].encode(), name

        metrics = surface.metrics(owner.get(f"{installation.url}/metrics").text)
        assert intended.others(surface.breaks(surface.released()["metrics"], metrics)) == []
        verify(installation, old)
        erased = installation.run(
            "erase", "customer@example.com", "--person", "admin1", "--reason", "Ticket", "--apply"
        )
        assert "Erased: 0" not in erased.stdout
        verify(installation, old)
