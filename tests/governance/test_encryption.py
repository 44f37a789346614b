"""What a copy of the database shows, and what a change of keys does."""

import json

import pytest
from django.conf import settings
from django.db import IntegrityError, connection
from hypothesis import given
from hypothesis import strategies as st

from console.audit import verifying
from ledger import reencryption, secret_store
from ledger.access import payloads
from ledger.encryption import ciphertext, keyring
from ledger.formats import links
from ledger.models import Intent
from ledger.sending import claims, dispatch
from reconciliation.cases import comments
from reconciliation.evidence import attachments
from reconciliation.models import Import
from tests.support import stored
from tests.support.database import without_triggers
from tests.support.mail import email

PRIVATE = (
    *("+447700900123", "code is 481516", "confirm/s3cret", "Queued for zoe", "No such user"),
    *("She rang twice", "Saw it in the log", "Because.", "scan-of-a-passport", "id,card-4242"),
    *("hooks/T0ken", "he4der"),
)
LINK = "https://shop.example.com/reset/s3cret?token=t0ken"


@pytest.fixture
def story(team, mail_server):
    mail = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail_server.faults = {".": "250 Queued for zoe", "gone@example.com": "550 No such user"}
    sent = email(to=["a@example.com", "gone@example.com"])
    team.send(mail, sent, key="k")
    sms = team.unknown(payload={"to": "+447700900123", "text": "Your code is 481516"})
    team.unknown(
        team.channel("auth", sensitive=True), payload={"link": "https://a.b/confirm/s3cret"}
    )
    comments.add(sms, actor=team.support.actor, text="@owner1 She rang twice")
    attachments.add(sms, actor=team.support.actor, name="a.pdf", data=b"%PDF-scan-of-a-passport")
    team.support.find(sms, "nothing_found", "Saw it in the log")
    team.support.decide(sms, "resend_at_risk")
    team.channel("chat", settings={"url": "https://a.b/hooks/T0ken", "headers": {"X": "he4der"}})
    Import.objects.create(channel=mail, filename="a.csv", content=b"id,card-4242")
    return lambda: team.app.submit(mail, sent, key="k").content


def test_content_is_stored_and_only_its_key_shows_it(story):
    for text in PRIVATE:
        assert stored.holding(connection.connection, text) == [], text
        assert stored.holding(connection.connection, text, settings.SECRET_KEY), text


def test_a_new_key_takes_over_in_steps_and_changes_no_receipt_or_seal(
    story, content_keys, monkeypatch
):
    receipt = story()
    assert verifying.verify(by="test").problem == ""
    monkeypatch.setenv("ONCEWARD_STORE_KEY", "new")
    monkeypatch.setattr(reencryption, "ROWS_AT_ONCE", 3)
    secret_store.rekey()
    while reencryption.step():
        assert story() == receipt
    assert (reencryption.is_behind(), stored.key_numbers(connection.connection)) == (False, {2})
    assert verifying.verify(by="test").problem == ""
    for text in PRIVATE:
        assert stored.holding(connection.connection, text, "new"), text


def test_a_process_with_the_wrong_key_claims_nothing_and_fails_no_row(
    team, content_keys, monkeypatch
):
    row = team.queue(channel := team.channel())
    with monkeypatch.context() as wrong:
        wrong.setattr(settings, "SECRET_KEY", "another")
        keyring._ring.clear()
        with pytest.raises(Exception, match="key that this process lacks"):
            claims.claim(channel.id, worker="a")
    row.refresh_from_db()
    assert (row.state, row.attempt_count) == ("queued", 0)
    dispatch.drain(channel.id)
    assert len(team.provider.effects) == 1


def test_one_damaged_payload_is_not_sent_and_holds_up_no_other(team):
    channel = team.channel()
    damaged, whole = team.queue(channel, {"n": 1}), team.queue(channel, {"n": 2})
    with without_triggers() as sql:
        sql.execute(
            "UPDATE ledger_payload SET body = left(body, -4) WHERE intent_id = %s", [damaged.id]
        )
    dispatch.drain(channel.id)
    assert [team.app.state(row) for row in (damaged, whole)] == ["failed", "accepted"]
    assert [effect.json for effect in team.provider.effects] == [{"n": 2}]


def test_the_gate_takes_no_other_content_under_the_same_key(team):
    row = team.queue(team.channel())
    with pytest.raises(IntegrityError, match="not allowed"):
        connection.cursor().execute(
            "UPDATE ledger_payload SET body = %s", [ciphertext.encrypt_text("2")]
        )
    assert json.loads(payloads.body(row)) == {"n": 1}


@given(
    st.binary(max_size=300) | st.builds(bytes.__mul__, st.binary(max_size=9), st.integers(0, 900))
)
def test_whatever_is_encrypted_comes_back(django_db_setup, plain):
    once = ciphertext.encrypt(plain)
    assert ciphertext.decrypt(once) == plain
    assert ciphertext.decrypt(ciphertext.encrypt(once)) == once


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Open {LINK}.", "Open https://shop.example.com/…."),
        (f"<{LINK}>", "<https://shop.example.com/…>"),
        ("HTTP://me:pw@a.example:8080?t=1", "HTTP://a.example:8080/…"),
        (
            "https://a.example#t0ken or https://a.example",
            "https://a.example/… or https://a.example",
        ),
        ("Go to www.example.com/r/t0ken now", "Go to www.example.com/… now"),
        ("shop://reset/t0ken", "shop://reset/…"),
        ("Write to a@example.com, 1/2 and/or 3.5/4", "Write to a@example.com, 1/2 and/or 3.5/4"),
    ],
)
def test_a_link_is_shown_by_its_host(text, shown):
    assert links.hosts_only(text) == shown


def test_people_see_no_link_of_a_mail_whole_and_its_recipient_does(team, mail_server):
    mail = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail_server.faults["."] = f"250 Took {LINK}"
    spelled = LINK.replace("/", "&#47;").replace("reset", "re\nset")
    html = (
        f'<a href="{spelled}">Reset</a> {LINK} <a href=/reset/s3cret>x</a><!--[if mso]>{LINK}-->'
        f"<img src='{LINK}'><style>p {{ background: url({LINK}) }}</style><b>1 &lt; 2</b>"
    )
    row = team.send(mail, email(subject=f"See {LINK}", text=f"Open {LINK}", html=html))
    pages = (
        "/?view=all",
        *(f"/intents/{row}/{part}" for part in ("", "message/", "message/html/")),
    )
    shown = [team.support.browser.get(path) for path in pages]
    shown += [team.support.get(f"/intents/{row}")]
    for response in shown:
        assert "https://shop.example.com/…" in response.text
        assert not any(secret in response.text for secret in ("s3cret", "t0ken"))
    assert "<b>1 &lt; 2</b>" in shown[3].text
    assert b"s3cret" in mail_server.envelopes[0].content
    assert "s3cret" in team.app.row(Intent.objects.get())["result"]["reply"]
