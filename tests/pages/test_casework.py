"""The case page: one step to settle, and what colleagues say and do."""

import hashlib

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from console.erasure import requests as erasure_requests
from ledger.sending import dispatch
from reconciliation.evidence import attachments
from reconciliation.files import tables
from reconciliation.incidents import journal, outages
from reconciliation.models import Attachment, Incident
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.tabs import Tab, words
from tests.support.team import KEYED, problem

POUNDS = {"value": "47500", "currency": "GBP"}
PNG = b"\x89PNG\r\n\x1a\n<script>alert(1)</script>"


def case_page(person, intent):
    return Tab(person, intent.get_absolute_url(), "What did you see?")


def settle(tab, answer):
    return tab.submit(saw=answer, reason="The log says so.")


def shown(person, intent):
    return words(person.browser.get(intent.get_absolute_url()))


def attach(person, intent, data, name="log.png", text=""):
    form = {"text": text, "file": SimpleUploadedFile(name, data)}
    return person.browser.post(f"/intents/{intent}/comment/", form)


@pytest.mark.parametrize(
    ("lost", "answer", "guarantee", "finding", "action"),
    [
        (LOSE_REPLY, "found_it", None, "accepted", "mark_accepted"),
        (LOSE_REQUEST, "refused", None, "not_accepted", "mark_failed"),
        (LOSE_REQUEST, "refused", KEYED, "not_accepted", "replay"),
    ],
)
def test_one_step_settles_once(team, provider, lost, answer, guarantee, finding, action):
    intent = team.unknown(team.channel(guarantee=guarantee), lost)
    mine, theirs = case_page(team.support, intent), case_page(team.support2, intent)
    assert [settle(mine, answer).status_code for _ in range(2)] == [302, 302]
    dispatch.drain(intent.channel_id)
    stale = settle(theirs, "refused")
    assert (stale.status_code, "The log says so." in stale.text) == (409, True)
    dispatch.drain(intent.channel_id)
    row = team.app.row(intent)
    assert (row["state"], len(provider.effects)) == ("accepted", 1)
    assert [step["finding"] for step in row["evidence"]] == [finding]
    assert [decision["action"] for decision in row["decisions"]] == [action]


def test_on_a_critical_channel_sending_again_takes_two_people(team, provider):
    intent = team.unknown(team.channel(criticality="critical"), LOSE_REQUEST, amount=POUNDS)
    settle(case_page(team.support, intent), "refused")
    dispatch.drain(intent.channel_id)
    assert provider.effects == []
    assert "Approve or reject" not in shown(team.support, intent)
    assert "Approve or reject" in shown(team.owner, intent)
    for path in ("/approvals/", f"/approvals/{intent.decisions.get().id}/"):
        assert "£47,500.00" in words(team.owner.browser.get(path))
    team.owner.post(f"/decisions/{intent.decisions.get().id}/approve", reason="Agreed.")
    dispatch.drain(intent.channel_id)
    assert len(provider.effects) == 1


def test_a_refused_decision_keeps_no_finding(team, provider):
    early = team.unknown(team.channel(settle_time="1h"))
    assert settle(case_page(team.support, early), "refused").status_code == 409
    assert early.evidence.count() == 0
    assert early.history.filter(event="decision_refused").count() == 1


def test_no_check_goes_to_an_owner_and_the_next_case_is_offered(team):
    channel = team.channel()
    first, second = (team.unknown(channel, reference=f"Q-{n}") for n in (1, 2))
    settle(case_page(team.support, first), "could_not_check")
    assert team.app.row(first)["case"]["owner"].startswith("owner")
    assert "Next case: Q-2" in shown(team.support, first)
    assert "Escalated by support1" in shown(team.owner, first)
    assert "Next case:" not in shown(team.support, second)


def test_the_page_opens_on_what_it_is_and_where_to_look(team):
    channel = team.channel(look_here="https://log.example.com/?q={reference}&to={recipient}")
    intent = team.unknown(channel, reference="A&B/1", recipient="c@example.com", amount=POUNDS)
    page = team.support.browser.get(intent.get_absolute_url())
    assert "https://log.example.com/?q=A%26B%2F1&amp;to=c%40example.com" in page.text
    for part in ("£47,500.00", "No answer came", "Case opened · Onceward"):
        assert part in words(page)
    assert "system:" not in page.text
    assert "token:" not in page.text
    for offer in ("Reassign", "Escalate", "Take it", "I found it", "Add to the timeline"):
        assert offer not in shown(team.auditor, intent)


def test_an_open_page_learns_of_a_rejection_and_does_not_offer_the_same_again(team):
    intent = team.unknown()
    team.support.find(intent, "nothing_found")
    asked = team.support.decide(intent, "resend_at_risk")
    path = intent.get_absolute_url()
    mark = team.support.browser.get(path).context["mark"]

    def update():
        return team.support.browser.get(path, {"mark": mark}, headers={"HX-Request": "true"})

    team.owner.browser.get(path)
    assert "owner1 also has this open" in words(update())
    assert "Awaiting" not in words(update())
    team.owner.approve(asked, "reject")
    pass_time(minutes=1)
    assert "rejected by owner1" in words(update())
    assert "also has this open" not in words(update())
    assert "/decide/resend_at_risk/" not in update().text
    team.support.find(intent, "inconclusive")
    assert "/decide/resend_at_risk/" in update().text


def test_comments_are_text_and_name_only_colleagues(team):
    intent = team.unknown()
    text = "<b>@Owner1</b>, see x@support2 and ask @owner9."
    assert team.support.post(f"/intents/{intent}/comments", text=text).status_code == 201
    assert intent.history.get(event="commented").detail["mentioned"] == ["owner1"]
    assert "&lt;b&gt;@Owner1" in team.auditor.browser.get(intent.get_absolute_url()).text
    for bad in (" ", "x" * 4001, "\x00"):
        assert problem(team.support.post(f"/intents/{intent}/comments", text=bad))[0] == 400
    page = team.support.browser.post(f"/intents/{intent}/comment/", {"text": text}, follow=True)
    assert "not told: @owner9" in words(page)


def test_a_file_is_hashed_served_safely_and_erased_with_the_content(team):
    intent = team.send(team.channel(), recipient="c@example.com")
    for _ in range(2):
        assert attach(team.support, intent, PNG, 'c@example.com".html').status_code == 302
    entry = intent.history.get(event="attached")
    assert entry.detail["sha256"] == hashlib.sha256(PNG).hexdigest()
    assert "example.com" not in str(entry.detail)
    path = f"/intents/{intent}/files/{entry.detail['attachment']}/"
    served = team.owner.browser.get(path)
    assert (served.content, served["Content-Type"]) == (PNG, "image/png")
    assert served["Content-Security-Policy"].startswith("sandbox")
    Attachment.objects.update(data=b"%PDF-other")
    assert team.owner.browser.get(path).status_code == 409
    erasure_requests.erase_person("c@example.com", actor=team.admin.actor, reason="Ticket 7.")
    assert team.owner.browser.get(path).status_code == 404
    assert "The file was erased" in shown(team.owner, intent)
    assert attach(team.support, intent, PNG).status_code == 409


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"<svg/>", "a PNG, a JPEG or a PDF"), (PNG + bytes(attachments.MAX_BYTES), "than 5 MiB")],
    ids=["kind", "size"],
)
def test_a_refused_file_returns_to_its_form_with_the_comment(team, data, cause):
    intent = team.unknown()
    page = attach(team.support, intent, data, text="Half a thought")
    assert cause in words(page)
    assert "Half a thought</textarea>" in page.text
    assert not intent.history.filter(event__in=["attached", "commented"]).exists()


def test_an_upload_too_large_to_read_returns_to_its_form(team, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    form = {"file": SimpleUploadedFile("log.csv", bytes(400_000))}
    page = team.support.browser.post(f"/channels/{team.channel()}/import/", form)
    assert (page.status_code, 'type="file"' in page.text) == (413, True)
    assert "That file is too large." in words(page)


def test_a_row_shows_the_latest_note_on_its_outage(team):
    channel = team.channel(pause_after=0)
    rows = [team.unknown(channel) for _ in range(3)]
    outages.group()
    for note in ("Their status page is red.", "They are back."):
        journal.add_note(Incident.objects.get(), actor=team.owner.actor, note=note)
    page = team.support.browser.get(rows[0].get_absolute_url())
    assert page.context["outage_note"].reason == "They are back."
    assert "They are back." in page.text
