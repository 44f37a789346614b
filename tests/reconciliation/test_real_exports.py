"""The providers' own exports: what they prove, what they suggest, and what they cannot show."""

import json
import re
from base64 import b64encode
from collections import Counter
from datetime import timedelta
from io import StringIO
from zoneinfo import ZoneInfo

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from console.audit import verifying
from ledger import db
from ledger.models import History, Intent
from ledger.sending import dispatch
from reconciliation.files import readings, tables
from reconciliation.imports import confirming
from reconciliation.incidents import outages, report
from reconciliation.models import Evidence, Import, Incident, Plan, PlanStep
from reconciliation.plans import drafting
from reconciliation.standing.known import Standing
from tests.support import exports
from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST
from tests.support.evidence import dry_run, imported
from tests.support.exports import Sent
from tests.support.hosting import on
from tests.support.mail import email, raw
from tests.support.mail_logs import CUSTOMER, HOUR, export, its_own_id
from tests.support.plans import finish, run_stage, start
from tests.support.tabs import Tab, words

pytestmark = pytest.mark.usefixtures("no_aws_but_the_tests_own")


def outcomes(channel, text):
    return [result.resemblance or result.finding for result in dry_run(channel, text).results]


def in_buckets():
    return {
        each.bucket: each.rows
        for each in report.progress(Incident.objects.get()).buckets
        if each.rows
    }


@on("resend", "ses", "sendgrid")
def test_mail_with_no_id_of_ours_is_a_probable_match_whether_raw_or_not(hosted):
    three = ["a@example.com", "b@bücher.example", "c@example.com"]
    mime = b"From: quotes@example.com\r\nTo: r@example.com\r\n"
    mime += b"Subject: =?utf-8?q?Caf=C3=A9?=\r\n bill"
    hosted.unknown(payload=email(to=three[:2], cc=[f"Cy <{three[2].upper()}>"]))
    hosted.unknown(payload=raw(mime + b"\r\n\r\nHello\r\n", ["r@example.com"]))
    hosted.unknown(LOSE_REQUEST)
    text = export(
        hosted.fake.name,
        Sent(its_own_id(10), db.now(), three),
        Sent(its_own_id(11), db.now(), ["r@example.com"], "Café bill"),
    )
    run = dry_run(hosted.channel, text)
    assert run.export.provider == hosted.fake.name
    assert [(r.finding, r.resemblance, r.provider_id, r.probable_id) for r in run.results] == [
        ("inconclusive", "probable", "", its_own_id(10)),
        ("inconclusive", "probable", "", its_own_id(11)),
        ("nothing_found", "", "", ""),
    ]
    assert run.comparison.figures["counts"]["not_in_ledger"] == 2


@on("ses")
def test_a_line_that_falls_short_is_neither_probable_nor_absent(hosted):
    hosted.unknown()
    line = Sent("m1", db.now(), CUSTOMER)
    for lines, outcome in (
        ([line._replace(status="PERMANENT_BOUNCE")], "probable"),
        ([line, line._replace(id="m2", at=line.at - HOUR)], "probable"),
        ([line, line._replace(id="m2")], "contested"),
        ([line._replace(status="RENDERING_FAILURE")], "contested"),
        ([line._replace(subject="Another")], "inconclusive"),
        ([line._replace(at=line.at - HOUR)], "inconclusive"),
        ([line._replace(to=[*CUSTOMER, "b@example.com"])], "inconclusive"),
    ):
        assert outcomes(hosted.channel, export("ses", *lines)) == [outcome], lines
    undated = export("ses", line) + "m2,soon,,,customer@example.com,Your quote,DELIVERY\n"
    assert outcomes(hosted.channel, undated) == ["contested"]


@on("resend")
def test_a_line_that_another_row_claims_is_not_a_probable_match(team, hosted):
    hosted.unknown(LOSE_REQUEST)
    settled = hosted.send(ACCEPT)
    theirs, other = (Sent(i, db.now(), CUSTOMER) for i in (settled.result["id"], "m2"))
    assert outcomes(hosted.channel, export("resend", theirs)) == ["inconclusive"]
    assert outcomes(hosted.channel, export("resend", theirs, other)) == ["probable"]

    channel = hosted.channel
    hosted.configure("same-account")
    rival = hosted.unknown()
    assert outcomes(channel, export("resend", other)) == ["contested"]
    team.support.find(rival, "accepted")
    team.support.decide(rival, "mark_accepted")
    assert team.app.state(rival) == "accepted"
    assert outcomes(channel, export("resend", other)) == ["contested"]


@on("resend")
def test_a_settled_row_whose_content_is_gone_still_claims_its_recipients_mail(team, hosted):
    hosted.configure(sensitive=True)
    hosted.unknown(LOSE_REQUEST)
    team.support.find(rival := hosted.unknown(), "accepted")
    team.support.decide(rival, "mark_accepted")
    assert outcomes(hosted.channel, export("resend", Sent("m1", db.now(), CUSTOMER))) == [
        "contested"
    ]


@on("resend")
def test_a_file_that_could_not_have_shown_the_row_says_why(hosted):
    hosted.unknown()
    early = exports.resend([Sent("m1", db.now() - HOUR, ["x@example.org"])])
    for text, why in (
        (early, "does not cover the attempt"),
        (export("ses", Sent("m1", db.now(), CUSTOMER)), "the channel sends through Resend"),
        (f"id,last_event\n{its_own_id(1)},delivered\n", "no id of ours, and nothing else"),
        ("to,status,time\nx@example.org,sent,soon\n", "none of its times can be read"),
    ):
        [result] = dry_run(hosted.channel, text).results
        assert (result.finding, result.resemblance) == ("inconclusive", "out_of_sight")
        assert why in result.note


@on("ses")
def test_a_footer_changes_nothing_and_a_missing_subject_is_pointed_out(hosted):
    hosted.unknown()
    assert outcomes(hosted.channel, export("ses") + "Total: 2\n") == ["nothing_found"]
    text = export("ses", Sent("m1", db.now(), CUSTOMER)).replace("subject", "other")
    assert outcomes(hosted.channel, text) == ["inconclusive"]
    assert "as the subject, so no match" in dry_run(hosted.channel, text).cautions[0]


@on("sendgrid")
def test_sendgrids_export_and_events_agree_on_its_words(hosted):
    intent = hosted.unknown(payload=email(to=["a@example.com", "b@example.com"]))
    line = Sent("m1", db.now(), ["a@example.com", "b@example.com"], tag=str(intent.id))
    for word in ("received", "drop", "blocked", "group_unsubscribe", "mystery"):
        [result] = dry_run(hosted.channel, export("sendgrid", line._replace(status=word))).results
        expected = ("accepted", "m1") if word != "mystery" else ("inconclusive", "")
        assert (result.finding, result.provider_id) == expected
    [twice] = dry_run(hosted.channel, export("sendgrid", line, line._replace(id="m2"))).results
    assert twice.several_matches
    dropped = exports.sendgrid([line._replace(status="drop")]).replace("categories", "reason")
    assert outcomes(hosted.channel, dropped.replace('""onceward""', "Over Quota")) == [
        "inconclusive"
    ]

    for word, state in (("mystery", "unknown"), ("drop", "accepted")):
        body = json.dumps([{"event": word, "sg_event_id": word, "onceward_intent": str(intent.id)}])
        now, header = str(int(db.now().timestamp())), "X-Twilio-Email-Event-Webhook"
        signature = hosted.fake.signer.sign(f"{now}{body}".encode(), ec.ECDSA(hashes.SHA256()))
        signed = {f"{header}-Signature": b64encode(signature).decode(), f"{header}-Timestamp": now}
        assert hosted.post((body, signed)).status_code < 300
        assert hosted.team.app.state(intent) == state


@on("stripe")
def test_stripes_payments_show_payments_and_never_refunds(hosted):
    charge = {"path": "/v1/payment_intents", "params": {"amount": 1850, "currency": "gbp"}}
    paid, failed, _ = (hosted.unknown(payload=charge) for _ in range(3))
    refund = hosted.unknown()
    lines = [
        Sent("pi_1", db.now(), CUSTOMER, status="Partially refunded", tag=str(paid.id)),
        Sent("pi_2", db.now(), CUSTOMER, status="Failed", tag=str(failed.id)),
        Sent("pi_3", db.now(), CUSTOMER, tag=refund.key),
    ]
    results = dry_run(hosted.channel, export("stripe", *lines)).results
    assert [(r.resemblance or r.finding, r.provider_id) for r in results] == [
        ("accepted", "pi_1"),
        ("inconclusive", ""),
        ("nothing_found", ""),
        ("out_of_sight", ""),
    ]
    assert "its lines are payments" in results[3].note
    assert outcomes(hosted.channel, export("stripe")) == ["out_of_sight"] * 4
    table = tables.read(exports.stripe(lines).encode())
    [first, *_] = readings.records(table, readings.Reading(zone=ZoneInfo("Asia/Tokyo")))
    assert abs(first.at + 9 * HOUR - lines[0].at) < timedelta(seconds=1)


def outage(hosted, taken, lost=0):
    """Returns the provider's export of it."""
    steps, name = [LOSE_REPLY] * taken + [LOSE_REQUEST] * lost, hosted.fake.name
    hosted.fake.will(*steps)
    to = {}
    for number in range(len(steps)):
        address = f"c{number}@example.com"
        payload = email(to=[address], subject="A private matter")
        to[str(hosted.team.queue(hosted.channel, payload).id)] = [address]
    dispatch.drain(hosted.channel.id)
    outages.group()
    effects = hosted.fake.effects
    return export(name, *(Sent(e.id, e.at, to[e.tag], "A private matter") for e in effects))


@pytest.mark.parametrize(
    ("hosted", "ends"),
    [("resend", {"accepted": 115}), ("ses", {"accepted": 112, "undecidable": 3})],
    indirect=["hosted"],
)
def test_the_worst_day_takes_at_most_ten_actions(team, hosted, ends):
    text, actions = outage(hosted, 112, 3), []
    incident = Incident.objects.get().get_absolute_url()

    def press(person, path, button, **typed):
        actions.append(button)
        response = Tab(person, path, button).submit(**typed)
        assert response.status_code == 302, words(response)
        return response["Location"]

    press(team.support, incident, "Acknowledge")
    file = SimpleUploadedFile("emails.csv", text.encode())
    path = press(team.support, incident, "Import: dry run", file=file)
    shown = words(team.support.browser.get(path))
    assert re.search("Recognised as (Resend|Amazon SES)'s export", shown)
    assert "112 with a probable match" in shown
    assert "private matter" not in shown
    path = press(team.support, path, "Record as evidence", record="")
    assert in_buckets()["probable"] == 112
    assert path in team.support.browser.get(incident).text
    assert press(team.support, path, "Confirm 112", reason="Only we use this account.") == incident
    path = press(team.support, incident, "Preview a plan")
    press(team.support, path, "Ask for approval", answer="submit", reason="The export.")
    press(team.owner, path, "Approve this list", answer="approve", reason="Agreed.")
    plan = Plan.objects.get()
    while run_stage(plan) or plan.status == "paused":
        press(team.owner, path, "Run the", answer="go_on")

    assert len(actions) <= 10
    assert in_buckets() == ends
    accepted = Intent.objects.filter(state="accepted")
    assert hosted.fake.copies == Counter(str(intent.id) for intent in accepted)
    kept = [*Evidence.objects.values_list("note", "source"), *History.objects.values_list()]
    assert "private matter" not in str(kept).lower()


@on("resend")
def test_no_plan_acts_on_a_probable_match_until_it_is_confirmed(team, hosted):
    imported(team, hosted.channel, outage(hosted, 3))
    for step in (None, PlanStep.RESEND_AT_RISK, PlanStep.CLOSE, PlanStep.MARK_ACCEPTED):
        plan = drafting.draft(Intent.objects.all(), step=step, actor=team.owner.actor)
        assert {item.outcome for item in plan.items.all()} == {"skipped"}


@on("ses")
def test_withdrawing_the_import_withdraws_its_confirmations(team, hosted):
    file = imported(team, hosted.channel, outage(hosted, 3))
    Tab(team.support2, file.get_confirm_url()).submit(reason="I checked three.")
    found = Evidence.objects.filter(finding="accepted")
    assert set(found.values_list("origin", "recorded_by", "note")) == {
        ("person", "support2", "I checked three.")
    }
    assert {step.provider_id for step in found} == {effect.id for effect in hosted.fake.effects}
    assert in_buckets() == {"found_accepted": 3}
    finish(team, start(team))
    assert Tab(team.support, file.get_absolute_url()).submit(reason="Wrong.").status_code == 403
    Tab(team.owner, file.get_absolute_url()).submit(reason="Another account's file.")
    assert Intent.objects.filter(state="unknown").count() == 3
    assert not Evidence.objects.filter(withdrawal=None)
    assert "No probable match" in words(team.owner.browser.get(file.get_confirm_url()))
    assert verifying.verify(by="test").problem == ""


@on("ses")
def test_a_person_confirms_only_the_list_that_they_saw(team, hosted):
    text = outage(hosted, 5)
    file = imported(team, hosted.channel, text)
    tab = Tab(team.support, file.get_confirm_url())
    doubted, rivalled, robbed, *_ = Intent.objects.order_by("id")
    team.owner.find(doubted, "inconclusive")
    twin = Sent("another", db.now(), [rivalled.recipient], "A private matter")
    later = imported(team, hosted.channel, exports.ses([twin, twin._replace(id="a third")]))
    assert in_buckets() == {"probable": 3, "undecidable": 2}
    assert sum(bool(Standing(row).probable_match) for row in Intent.objects.all()) == 3
    listed = words(team.owner.browser.get("/"))
    assert listed.count("Check the probable match") == 3
    pages = [team.owner.browser.get(row.get_absolute_url()) for row in Intent.objects.all()]
    assert sum("probably make a duplicate" in words(page) for page in pages) == 3
    assert not confirming.waiting(later)

    refused = tab.submit(reason="Looks right.")
    assert refused.status_code == 409
    assert "The list was 5 long" in words(refused)
    assert not Evidence.objects.filter(finding="accepted")
    found = {"finding": "accepted", "source": "The log"}
    its_id = robbed.evidence.first().probable_id
    assert robbed.evidence.first().lines.isdecimal()
    team.owner.post(f"/intents/{doubted}/evidence", provider_id=its_id, **found)
    tab = tab.after(refused)
    assert [tab.submit().status_code for _ in range(2)] == [302, 302]
    assert file.evidence.filter(finding="accepted").count() == 2
    assert not robbed.evidence.filter(finding="accepted")


@on("ses")
def test_the_command_offers_and_confirms_probable_matches(hosted, tmp_path):
    (path := tmp_path / "ses.csv").write_text(outage(hosted, 2, 1))
    command = ["evidence", "import", str(path), "--channel", "hosted", "--person", "support1"]
    call_command(*command, stdout=(printed := StringIO()))
    for said in ("as Amazon SES's export", "a person to confirm: 2", "Not in the file: 1"):
        assert said in printed.getvalue()
    for flags, why in ((["Checked."], "needs --apply"), ([" ", "--apply"], "is required")):
        with pytest.raises(CommandError, match=why):
            call_command(*command, "--confirm-probable", *flags)
    assert not Import.objects.exists()
    call_command(*command, "--apply", "--confirm-probable", "Checked.", stdout=printed)
    assert in_buckets() == {"found_accepted": 2, "undecidable": 1}
