import json
import subprocess
import sys
import threading
import zipfile
from io import BytesIO, StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from console import tasks
from console.audit import keys, pack_check, records, sealing, seals, verifying
from console.models import Checkpoint, Seals
from ledger import db, history
from ledger.models import Event, History, Intent
from ledger.sending import answers, calls, claims
from tests.support.database import without_triggers
from tests.support.factories import ChannelFactory


def audit(*arguments):
    call_command("audit", *map(str, arguments), stdout=(printed := StringIO()))
    return printed.getvalue()


@pytest.fixture
def story(team):
    intent = team.unknown(payload={"card": "4242"}, key="k")
    team.app.submit("crm", {"card": "4242"}, key="k")
    team.support.find(intent, "nothing_found")
    decision = team.support.decide(intent, "resend_at_risk", reason="The customer <b>waits</b>.")
    sealing.seal()
    team.owner.approve(decision)
    assert "intact" in audit("verify")
    return intent


def chain():
    return [seal for chunk in seals.read() for seal in chunk]


def tamper(sql):
    with without_triggers() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


@pytest.mark.parametrize(
    ("kind", "table", "column"),
    [
        ("history", "ledger_history", "actor"),
        ("evidence", "reconciliation_evidence", "source"),
        ("decision", "reconciliation_decision", "reason"),
        ("review", "reconciliation_decision", "reviewed_by"),
        ("suppression", "ledger_suppression", "caller"),
        ("change", "auditlog_logentry", "object_repr"),
    ],
)
@pytest.mark.parametrize("how", ["edited", "removed", "inserted"])
def test_verify_names_what_a_superuser_did(story, kind, table, column, how):
    first = f"id = (SELECT min(id) FROM {table})"
    entry_id = tamper(
        {
            "edited": f"UPDATE {table} SET {column} = 'x' WHERE {first} RETURNING id",
            "removed": f"DELETE FROM {table} WHERE {first} RETURNING id",
            "inserted": f"""INSERT INTO {table} SELECT (jsonb_populate_record(
                            t, '{{"id": 999999}}')).*
                            FROM {table} t WHERE {first} RETURNING id""",
        }[how]
    )
    named = "decision" if kind == "review" and how != "edited" else kind
    with pytest.raises(
        CommandError, match=rf"{named} entry {entry_id} (\(position \d+\) )?was {how}"
    ):
        audit("verify")


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        *(
            (f"UPDATE ledger_intent SET {column} = 'x'", "intent entry .* was edited")
            for column in ("recipient", "reference", "key", "caller", "summary", "payload_sha256")
        ),
        ("UPDATE ledger_intent SET recipient = ''", "intent entry .* was edited"),
        ("UPDATE ledger_intent SET salt = NULL, recipient = 'x'", "intent entry .* was edited"),
        (
            "UPDATE ledger_intent SET erased_at = now(), recipient = ''",
            "intent entry .* was edited",
        ),
        ("DELETE FROM ledger_intent", "intent entry .* was removed"),
        ("UPDATE ledger_payload SET body = '{}'", "payload of intent .* was edited"),
        ("UPDATE ledger_payload SET body = ''", "payload of intent .* was edited"),
        ("UPDATE ledger_attempt SET provider_id = 'x'", "attempt entry .* was edited"),
        ("UPDATE ledger_attempt SET outcome = 'refused'", "attempt entry .* was edited"),
        ("UPDATE ledger_destination SET address = 'x'", "attempt entry .* was edited"),
        ("DELETE FROM ledger_attempt", "attempt entry .* was removed"),
    ],
)
def test_what_was_sent_is_sealed(team, sql, named):
    team.send(team.channel(), recipient="a@example.com", reference="Q-1")
    assert "intact" in audit("verify")
    tamper(sql)
    with pytest.raises(CommandError, match=named):
        audit("verify")


def test_a_late_answer_is_sealed_apart_from_its_attempt(team):
    team.queue(channel := team.channel())
    [claim] = claims.claim(channel.id, worker="slow").claims
    tamper("UPDATE ledger_attempt SET lease_until = now()")
    answers.expire_leases(channel.id)
    assert "intact" in audit("verify")
    answers.write(channel.id, [answers.Answer.to(claim, calls.make(claim))])
    assert "intact" in audit("verify")
    tamper("UPDATE ledger_attempt SET status = 500")
    with pytest.raises(CommandError, match=r"late_answer entry .* was edited"):
        audit("verify")


def test_routine_entries_are_in_the_trail_though_they_are_not_stored(team):
    rows = [team.send(channel) for channel in [team.channel()] * 3]
    team.support.post("/channels/crm/pause", reason="Later.")
    assert not History.objects.exclude(intent=None).exists()
    entries, cursor = [], ""
    while cursor is not None:
        page = team.support.get(f"/audit?limit=2{cursor and f'&cursor={cursor}'}").json()
        entries += [(each["event"], each["intent"], each["actor"]) for each in page["items"]]
        cursor = page["next_cursor"]
    steps = [("recorded", rows[0].caller), *((e, "system:worker") for e in ("claimed", "accepted"))]
    assert entries[:10][::-1] == [
        *((event, str(row.id), actor) for row in rows for event, actor in steps),
        ("paused", None, "support1"),
    ]
    assert [entry.event for entry in history.of(rows[0])] == [event for event, _ in steps]


def test_working_the_chain_out_afresh_still_names_the_entry(story):
    entry_id = tamper("UPDATE reconciliation_evidence SET note = 'x' RETURNING id")
    digest = records.fetch(records.Kind.EVIDENCE, [entry_id])[str(entry_id)].digest
    with without_triggers():
        forged = [
            s._replace(digest=digest) if s.kind == records.Kind.EVIDENCE else s for s in chain()
        ]
        Seals.objects.all().delete()
        seals.store(forged)
        link = pack_check.START
        for seal in forged:
            link = pack_check.next_link(link, seal.position, bytes(seal.digest))
            Checkpoint.objects.filter(position=seal.position).update(link=link.hex())
    with pytest.raises(CommandError, match=f"evidence entry {entry_id} "):
        audit("verify")


def test_a_backdated_entry_is_caught_even_with_the_triggers_on(story, team):
    columns = history.entry(story, Event.APPROVED, team.owner.actor)
    entry = History.objects.create(**columns, at=story.created_at.replace(year=2001))
    with pytest.raises(CommandError, match=f"history entry {entry.id} .* earlier time"):
        audit("verify")
    assert "did not verify" in team.admin.browser.get("/audit/").text


def test_a_cut_off_tail_shows_only_against_an_exported_checkpoint(story, team, tmp_path):
    kept = Checkpoint.objects.latest("position").position
    team.support.post("/channels/crm/pause", reason="Cut this.")
    (exported := tmp_path / "checkpoint.json").write_text(audit("checkpoint"))
    assert "intact" in audit("verify", "--checkpoint", exported)
    tamper("DELETE FROM ledger_history WHERE event = 'paused'")
    for table in ("console_seals", "console_checkpoint"):
        tamper(f"DELETE FROM {table} WHERE position > {kept}")
    assert "intact" in audit("verify")
    with pytest.raises(CommandError, match="cut off"):
        audit("verify", "--checkpoint", exported)


def test_an_entry_that_commits_out_of_order_is_sealed_later(story, team):
    written, commit = threading.Event(), threading.Event()

    def slow():
        with transaction.atomic():
            history.record(story, Event.NOTE, team.owner.actor, "Early id, late commit.")
            written.set()
            commit.wait()
        db.release()

    (thread := threading.Thread(target=slow)).start()
    written.wait()
    history.record(story, Event.NOTE, team.owner.actor, "Late id, early commit.")
    assert "intact" in audit("verify")
    commit.set()
    thread.join()
    tasks.verify_history("admin1")
    assert "entries intact" in team.auditor.browser.get("/audit/").text
    assert sum(seal.kind == records.Kind.HISTORY for seal in chain()) == History.objects.count()


def test_the_key_is_not_in_the_database_and_another_is_not_trusted(story, monkeypatch):
    old = keys.public()
    monkeypatch.setattr(keys, "_seed", lambda: bytes(32))
    with pytest.raises(CommandError, match="not trusted"):
        audit("verify")
    monkeypatch.setenv("ONCEWARD_AUDIT_OLD_KEYS", old)
    assert "intact" in audit("verify")


def test_a_pack_holds_one_services_records_and_verifies_by_itself(story, team, tmp_path):
    assert team.outsider
    ChannelFactory(
        name="secret-channel", service=team.other_service, settings={"url": team.provider.url}
    )
    team.support.post("/channels/crm/pause", reason="Later.")
    audit(
        "export",
        "--out",
        path := tmp_path / "pack.zip",
        "--service",
        "quotes",
        "--since",
        "2020-01-01",
    )
    with zipfile.ZipFile(path) as pack:
        files = {name: pack.read(name) for name in pack.namelist()}
    lines = [json.loads(line) for line in files["records.jsonl"].splitlines()]
    kinds = {line["kind"] for line in lines if isinstance(line, dict)}
    assert kinds == {str(kind) for kind in records.Kind} - {"late_answer"}
    assert b"The customer &lt;b&gt;waits" in files["report.html"]
    assert json.loads(files["policies.json"])["guarantees_in_force"][0]["attempts"] == 1
    assert not any(b"secret-channel" in data or b'"4242"' in data for data in files.values())

    (tmp_path / "verify.py").write_bytes(files["verify.py"])
    command = [sys.executable, "-I", tmp_path / "verify.py", path]
    assert subprocess.run([*command, keys.public()]).returncode == 0
    assert subprocess.run([*command, "00" * 32]).returncode == 1
    with zipfile.ZipFile(path, "w") as pack:
        for name, data in files.items():
            pack.writestr(
                name, data.replace(b"support1", b"support2") if name == "records.jsonl" else data
            )
    with pytest.raises(CommandError, match=r"records\.jsonl was changed"):
        audit("verify", "--pack", path)


def test_the_button_gives_a_pack_for_any_period_but_not_of_a_broken_history(story, team):
    for period in ({}, {"until": "2001-01-01"}):
        response = team.auditor.browser.post("/audit/proof/", period)
        assert "intact" in pack_check.verify_pack(BytesIO(b"".join(response.streaming_content)))
    tamper("UPDATE ledger_history SET reason = 'x'")
    assert "No pack is signed" in team.auditor.browser.post("/audit/proof/").text


def test_every_entry_of_a_large_statement_is_sealed_once_and_in_order(team, monkeypatch):
    items = [{"channel": "crm", "key": str(n), "payload": {}} for n in range(450)]
    team.channel()
    sealing.seal()
    monkeypatch.setattr(sealing, "ENTRIES_AT_ONCE", 150)
    team.app.post("/batches/large/items", items=items)
    sealing.seal(rounds=1)
    assert sealing.is_needed()
    verifying._check_for_insertions()
    assert "intact" in audit("verify")
    entries = [str(intent.id) for intent in Intent.objects.order_by("id")]
    assert [seal.entry_id for seal in chain() if seal.kind == records.Kind.INTENT] == entries
    assert len(entries) >= 450
