"""Erasing a person from what was typed, with a history that still verifies."""

import json
import zipfile
from io import BytesIO

import pytest
from django.conf import settings
from django.db import IntegrityError, connection, transaction

from console.audit import pack, pack_check, verifying
from console.erasure import requests
from console.models import Erasure, SavedView
from ledger.models import History
from ledger.providers.kit.verdict import Stage, Verdict
from ledger.sending import answers, claims
from reconciliation.cases import comments
from reconciliation.evidence import attachments
from reconciliation.models import Import
from tests.support import stored
from tests.support.database import without_triggers

HERS = "zoe@example.com"


def anywhere(text):
    return stored.holding(connection.connection, text, settings.SECRET_KEY)


def erase(team, name=HERS):
    return requests.erase_person(name, actor=team.admin.actor, reason="Ticket 7")


def made_pack():
    pack.write(out := BytesIO(), pack.Scope(), by="admin1")
    assert "intact" in pack_check.verify_pack(out)
    with zipfile.ZipFile(out) as files:
        return {name: files.read(name).decode() for name in files.namelist()}


def comment(team, row, text):
    return comments.add(row, actor=team.support.actor, text=text)


@pytest.fixture
def typed(team):
    channel = team.channel()
    hers = team.unknown(channel, recipient=HERS, reference=f"welcome-{HERS}", run_id=f"job:{HERS}")
    comment(team, hers, f"@owner1 {HERS.upper()} rang about welcome-{HERS}.")
    team.support.find(hers, "nothing_found", f"Searched for {HERS}")
    asked = team.support.decide(hers, "resend_at_risk", reason=f"{HERS} waits.")
    team.owner.post(f"/decisions/{asked.json()['id']}/reject", reason=f"Ring {HERS} first.")
    team.owner.decide(hers, "close", reason=f"Rang {HERS}.")
    another = team.unknown(channel, recipient=f"x{HERS}")
    comment(team, another, f"Not {HERS}, but x{HERS}.")
    attachments.add(another, actor=team.support.actor, name="a.pdf", data=f"%PDF- {HERS} ".encode())
    team.queue(channel)
    [claim] = claims.claim(channel.id, worker="a").claims
    refused = Verdict.refused(Stage.ANSWERED, error=f"No customer {HERS}")
    answers.write(channel.id, [answers.Answer.to(claim, refused)])
    export = f"id,to\r\n1,{HERS}\r\n".encode("utf-16")
    Import.objects.create(channel=channel, filename=f"for {HERS}.csv", content=export)
    SavedView.objects.create(person=team.support.holder, name="Her", query="q=zoe%40example.com")
    return hers, another


def test_the_address_is_found_and_removed_wherever_it_was_typed(team, typed):
    hers, another = typed
    assert HERS in made_pack()["records.jsonl"]
    found = requests.find(HERS, actor=team.admin.actor)
    assert {"comments", "inbox entries", "notes and reasons", "errors"} <= set(found.places)
    assert found.places["uploaded files"] == 2
    assert found.places["references, purposes and run ids"] == 1
    assert anywhere(f" {HERS}")

    assert len(erase(team).erasable) == 2
    held = {name: rows.replace(f"x{HERS}", "") for name, rows in decrypted_tables().items()}
    assert [name for name, rows in held.items() if HERS in rows.lower() or "zoe%40" in rows] == []
    assert Import.objects.get().content is None
    assert another.history.get(event="commented").reason == f"Not [erased], but x{HERS}."
    assert team.app.row(hers)["reference"] == "[erased]"
    assert team.app.row(another)["recipient"] == f"x{HERS}"
    files = made_pack()
    assert not any(HERS in text.replace(f"x{HERS}", "").lower() for text in files.values())
    assert "Rang [erased]." in files["remains.jsonl"]
    assert all(json.loads(line)["signature"] for line in files["erasures.jsonl"].splitlines())
    again = erase(team)
    assert (again.erasable, again.places) == ([], {})


def decrypted_tables():
    decrypted = stored.decrypter(connection.connection, settings.SECRET_KEY)
    return {name: decrypted(rows) for name, rows in stored.tables(connection.connection).items()}


def test_two_people_can_be_erased_from_one_entry_that_was_sealed_without_a_salt(team):
    entry = comment(team, team.unknown(), f'"{HERS}"\tor +44 7700 900-123? Müller')
    with without_triggers() as sql:
        sql.execute("UPDATE ledger_history SET salt = NULL")
    for name in (HERS, "+447700900123"):
        assert verifying.verify(by="test").problem == ""
        erase(team, name)
    entry.refresh_from_db()
    assert (entry.reason, verifying.verify(by="test").problem) == (
        '"[erased]"\tor [erased]? Müller',
        "",
    )


def test_what_is_typed_while_a_row_waits_goes_with_it(team):
    hers = team.unknown(recipient=HERS, reference=HERS)
    assert erase(team).unsettled == [hers.id]
    assert team.app.row(hers)["reference"] == HERS
    team.support.find(hers, "inconclusive", f"Asked {HERS}")
    team.support.decide(hers, "close")
    assert requests.erase_pending() == 1
    assert (anywhere(HERS), verifying.verify(by="test").problem) == ([], "")


def test_a_plain_number_is_removed_only_from_its_own_customers_rows(team):
    own, other = team.unknown(recipient="1042"), team.unknown(reference="1042")
    entries = [comment(team, row, "About 1042.") for row in (own, other)]
    assert erase(team, "1042").unsettled == [own.id]
    assert [History.objects.get(id=e.id).reason for e in entries] == [
        "About [erased].",
        "About 1042.",
    ]


def test_a_legal_hold_keeps_text_and_a_key_is_said_to_stay(team):
    entry = comment(team, team.unknown(key=f"welcome:{HERS}"), f"From {HERS}")
    team.configure(legal_hold=True)
    done = erase(team)
    assert (done.places, done.places_on_hold, done.keys) == ({}, 1, 1)
    assert History.objects.get(id=entry.id).reason == f"From {HERS}"


def test_an_erasure_hides_no_tampering_and_cannot_be_forged(team):
    entry = comment(team, team.unknown(), f"From {HERS}")
    assert verifying.verify(by="test").problem == ""
    with pytest.raises(IntegrityError, match="is signed"), transaction.atomic():  # noqa: PT012
        Erasure.objects.create(by="a bug")
        History.objects.filter(id=entry.id).update(reason="Nothing")
    with without_triggers():
        History.objects.filter(id=entry.id).update(actor="owner1")
    erase(team)
    assert "was edited" in verifying.verify(by="test").problem
    with without_triggers():
        Erasure.objects.update(by="owner1")
    assert "not signed" in verifying.verify(by="test").problem
