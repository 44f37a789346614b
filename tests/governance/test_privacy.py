from base64 import b64encode
from io import StringIO

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection

from console.audit import verifying
from console.erasure import requests as erasure_requests
from console.erasure import rows as erasure_rows
from ledger import db
from ledger.errors import Invalid
from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation.models import Decision, PendingErasure
from tests.support import stored
from tests.support.database import pass_time
from tests.support.mail import DROP, email
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import problem

HERS = "zoe@example.com"


def anywhere(text):
    return stored.holding(connection.connection, text, settings.SECRET_KEY)


def erase(*more, who="admin1"):
    call_command("erase", "Zoe@Example.com", "--person", who, *more, stdout=(printed := StringIO()))
    return printed.getvalue()


def test_erasing_one_person(team, provider, mail_server):
    mail = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail_server.faults = {".": f"250 Queued for {HERS}", "gone@example.com": f"550 Try {HERS}"}
    hers = team.send(mail, email(to=[HERS, "gone@example.com"]), key="k", reference="Q-1")
    team.app.submit(mail, email(to=[HERS, "gone@example.com"]), key="k", reference="Q-1")
    mail_server.faults = {}
    wrong = team.send(mail, email(to=["xzoe@example.com"]))
    team.support.decide(wrong, "replace", to=[HERS])
    dispatch.drain(mail.id)
    provider.will(400)
    mentioned = team.send(team.channel(), {"note": f"Write to {HERS}."})
    assert verifying.verify(by="test").problem == ""
    assert "Would erase: 4" in erase()
    assert anywhere(f"<{HERS}") or anywhere(f'"{HERS}')
    with pytest.raises(CommandError, match="Only admins"):
        erase("--apply", "--reason", "Ticket 7", who="owner1")
    assert "Erased: 4" in erase("--apply", "--reason", "Ticket 7")

    assert not Intent.objects.filter(erased_at=None).exists()
    assert anywhere(HERS) == []
    assert verifying.verify(by="test").problem == ""
    repeat = team.app.submit(mail, email(to=[HERS, "gone@example.com"]), key="k", reference="Q-1")
    assert (repeat.json()["id"], repeat["Idempotent-Replayed"]) == (str(hers.id), "true")
    assert problem(team.support.retry(mentioned)) == (409, "not_retryable")
    assert "were erased" in team.support.browser.get(hers.get_absolute_url()).text
    assert "has been erased" in team.support.browser.get(f"/intents/{hers}/message/").text


def test_the_page_shows_a_dry_run_first_and_leaves_rows_in_doubt(team):
    settled, _ = team.send(team.channel(), recipient="cus_1"), team.unknown(recipient="cus_1")
    team.send(team.channel(), recipient="cus_10")
    form = {"recipient": "cus_1", "reason": "Ticket 7"}
    shown = team.admin.browser.post("/manage/erase/", {**form, "confirmed": "another"}).context[
        "groups"
    ]
    assert [count for _, count, _ in shown] == [1, 1, 0]
    team.admin.browser.post("/manage/erase/", {**form, "confirmed": "cus_1"})
    assert Intent.objects.exclude(erased_at=None).get() == settled
    assert settled.history.get(event="erased").actor == "admin1"


def test_retention_spares_doubt_and_a_legal_hold_stops_everything(team):
    channel = team.channel()
    old, closed = team.send(channel, recipient=HERS), team.unknown(channel)
    team.unknown(channel)
    team.support.find(closed, "inconclusive")
    team.support.decide(closed, "close")
    pass_time(days=89)
    team.send(channel)
    team.configure(content_retention="90d")
    assert erasure_rows.apply_retention() == 0
    pass_time(days=1)
    team.configure(content_retention="90d", legal_hold=True)
    team.configure(content_retention="90d")
    assert erasure_rows.apply_retention() == 0
    assert "Kept under a legal hold: 1" in erase("--apply", "--reason", "Ticket 7")
    with pytest.raises(IntegrityError, match="hold"):
        db.run("erase", ids=[old.id], actor="a bug", reason="")
    team.configure(content_retention="90d", legal_hold=False, record_retention="7y")
    assert erasure_rows.apply_retention() == 1
    row = team.app.row(old)
    assert (row["recipient"], row["result"]["reply"], row["attempts"][0]["reply"]) == ("", "", "")
    assert (row["key"], row["payload_sha256"]) == (old.key, old.payload_sha256)


def test_reading_content_is_a_permission_and_is_logged(team):
    intent = team.send(team.channel(), {"card": "4242"})
    path = f"/intents/{intent}/message/"
    assert "effect-1&quot;" not in team.support.browser.get(intent.get_absolute_url()).text
    assert not intent.history.filter(event="content_read").exists()
    assert "4242" in team.support.browser.get(path).text
    team.configure(readers=["owner1"])
    for refused in (team.support, team.admin, team.auditor):
        assert refused.browser.get(path).status_code == 403
        assert "4242" not in refused.browser.get(path, headers={"HX-Request": "true"}).text
        row = refused.row(intent)
        assert (row["result"]["reply"], row["attempts"][0]["reply"]) == ("", "")
    assert team.owner.row(intent)["result"] == team.app.row(intent)["result"]
    assert team.owner.row(intent)["result"]["reply"] == intent.result["reply"]
    assert list(
        intent.history.filter(event="content_read").values_list("actor", flat=True).order_by("id")
    ) == ["support1", "owner1"]


def test_erasure_finds_an_address_in_odd_places(team, mail_server):
    mail = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail_server.faults["."] = DROP
    another = team.send(mail, email(to=["typo@example.com"]))
    team.support.find(another, "nothing_found")
    asked = team.support.decide(another, "replace", to=["customer@example.com"])
    team.owner.approve(asked, "reject")
    payloads = ({"text": "Email:\tcustomer@example.com"}, {"from": "customer@example.com"})
    theirs = [team.send(team.channel(), payload).id for payload in payloads]
    erased = erasure_requests.erase_person(
        "customer@example.com", actor=team.admin.actor, reason="Ticket"
    )
    assert (erased.erasable, Decision.objects.get().replace_to) == (theirs, "")


def test_repeating_a_submission_is_no_way_to_read_its_reply(team):
    team.configure(readers=["owner1"])
    team.send(team.channel(), key="k")
    batch = {"items": [{"key": "k", "channel": "crm", "payload": {"n": 1}}]}
    for caller, may_read in ((team.app, True), (team.owner, True), (team.support, False)):
        [item] = caller.post("/batches/b/items", **batch).json()["items"]
        for receipt in (item, caller.submit("crm", key="k").json()):
            assert bool(receipt["result"]["reply"]) == may_read


def test_a_reason_cannot_name_the_person_however_the_address_was_given(team):
    with pytest.raises(Invalid) as refusal:
        erasure_requests.erase_person(
            f"Zoe <{HERS}>", actor=team.admin.actor, reason=f"{HERS} asked."
        )
    assert refusal.value.facts == {"field": "reason"}


def test_a_row_that_was_kept_is_erased_once_it_settles_and_no_hold_stands(team):
    hers = team.unknown(recipient=HERS)
    tab = Tab(team.admin, "/manage/erase/")
    shown = tab.submit(recipient=HERS, reason="Ticket 7")
    assert "Erase for ever" in words(shown)
    tab.after(shown).submit(confirmed=HERS)
    assert "once it settles" in erase("--apply", "--reason", "Ticket 8")
    assert hers.history.get(event="erasure_asked").reason == "Ticket 7"
    assert "to be erased once it is settled" in words(team.support.browser.get(f"/intents/{hers}/"))
    assert erasure_requests.erase_pending() == 0
    team.support.find(hers, "inconclusive")
    team.support.decide(hers, "close")
    team.configure(legal_hold=True)
    assert erasure_requests.erase_pending() == 0
    team.configure(legal_hold=False)
    assert erasure_requests.erase_pending() == 1
    entry = hers.history.get(event="erased")
    assert (entry.actor, entry.reason) == ("admin1", "Ticket 7")
    assert (anywhere(HERS), PendingErasure.objects.count()) == ([], 0)


def test_erasure_finds_an_address_that_only_a_reply_gave(team, provider):
    hers, channel = "zoe@example.com", team.channel()
    reply = rb'{"to": "Zoe \u003czoe@example.com\u003e"}'
    provider.will(*(Reply(status, reply) for status in (200, 400)))
    rows = [team.send(channel, {"charge": number}) for number in range(3)]
    done = erasure_requests.erase_person(hers, actor=team.admin.actor, reason="Ticket 4471")
    assert done.erasable == [row.id for row in rows[:2]]
    assert not any(hers in team.app.get(f"/intents/{row.id}").text for row in rows)


def test_erasure_finds_a_sender_who_is_also_named_and_an_address_in_a_link(team, mail_server):
    mail = team.channel("mail", provider="smtp", settings=mail_server.settings)
    crm, hers = team.channel(), "zoe+shop@example.com"

    def raw(headers, text):
        message = f"From: {hers}\r\nTo: desk@example.com\r\n{headers}\r\n{text}\r\n"
        return {"raw": b64encode(message.encode()).decode(), "from": hers, "to": ["d@example.com"]}

    links = [
        "?to=zoe%2Bshop%40example.com&a=1",
        "?to=zoe%2bshop@example.com",
        "?next=%2Fstop%3Fto%3Dzoe%252Bshop%2540example.com",
        "mailto%3Azoe%2Bshop%40example.com",
        "text=Write+to+zoe%2Bshop%40example.com",
        "zoe+shop&#64;example.com",
    ]
    listed = b64encode(f"name,{hers}".encode()).decode()
    found = [
        team.queue(mail, email(**{"from": hers}, reply_to=[hers], text=f"From {hers}")),
        team.queue(mail, raw(f"Reply-To: {hers}\r\n", "Hello")),
        team.queue(mail, raw(f"List-Unsubscribe: <https://example.com/?to={hers}>\r\n", "Hello")),
        team.queue(
            mail, raw("Content-Transfer-Encoding: base64\r\n", b64encode(hers.encode()).decode())
        ),
        team.queue(mail, email(attachments=[{"filename": "list.csv", "content": listed}])),
        *(team.queue(crm, {"link": link}) for link in links),
        *(team.queue(mail, email(text=link)) for link in links),
    ]
    team.queue(mail, raw("", "Only the sender"))
    for another in ("a%2Ezoe%2Bshop%40example.com", "zoe%2Bshop%40example.com.au", f"a+{hers}"):
        team.queue(crm, {"link": another})
    assert erasure_requests.find(hers, actor=team.admin.actor).unsettled == sorted(
        row.id for row in found
    )
