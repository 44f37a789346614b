"""The limits and habits that each hosted email provider documents."""

import mimetypes
from datetime import UTC, datetime, timedelta

import pytest

from ledger.providers.kit import records
from ledger.sending import channel_checks
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST
from tests.support.hosting import on
from tests.support.mail import email, raw
from tests.support.server import Reply
from tests.support.team import problem


def people(count, name="a"):
    return [f"{name}{number}@example.com" for number in range(count)]


@on("sendgrid")
@pytest.mark.parametrize("to", ["a@example.com", "O'Neil@example.com"])
def test_sendgrid_gets_one_category_and_a_hit_counts_only_with_our_tag(hosted, team, to):
    hosted.send(payload=email(to=to))
    lost = hosted.unknown(LOSE_REQUEST, email(to=to))
    taken, older = hosted.unknown(payload=email(to=to)), hosted.unknown(payload=email(to=to))
    assert [effect.sent["categories"] for effect in hosted.fake.effects] == [["onceward"]] * 3
    hosted.fake.effects[2].sent["categories"] = [str(older.id)]
    hosted.look_up()
    assert [team.app.state(i) for i in (lost, taken, older)] == ["unknown", "accepted", "accepted"]


@on("sendgrid")
def test_a_search_with_too_many_hits_does_not_say_nothing_found(hosted, team, monkeypatch):
    monkeypatch.setattr(records, "MAX_PAGES", 1)
    hosted.send(), hosted.send()
    intent = hosted.unknown(LOSE_REQUEST)
    hosted.look_up()
    assert "too many" in team.app.row(intent)["evidence"][0]["note"]


@pytest.mark.parametrize(
    ("hosted", "hours"), [("mailgun", 8), ("sendgrid", 24)], indirect=["hosted"]
)
def test_the_last_retry_of_an_event_still_counts_and_only_once(hosted, team, hours):
    intent = hosted.unknown()
    late = hosted.event(hosted.fake.effects[0], at=datetime.now(UTC) - timedelta(hours=hours))
    assert [hosted.post(late).json()["new"] for _ in range(2)] == [1, 0]
    assert team.app.state(intent) == "accepted"


@on("mailgun")
@pytest.mark.parametrize("reads_duration", [False, True])
def test_mailgun_is_asked_about_a_row_from_days_ago(hosted, team, reads_duration):
    hosted.fake.reads_duration = reads_duration
    intent = hosted.unknown()
    pass_time(days=3)
    hosted.fake.effects[0].at -= timedelta(days=3)
    hosted.look_up()
    assert team.app.state(intent) == "accepted"


@on("mailgun")
def test_a_mailgun_sending_key_is_a_warning(hosted, monkeypatch):
    hosted.fake.has_sending_key = True
    assert "set domain" in channel_checks.run(hosted.channel)[0].words
    hosted.configure(settings={"domain": "example.com"})
    assert [check.result for check in channel_checks.run(hosted.channel)] == ["warning"]
    monkeypatch.setenv("API_KEY", "a-wrong-key")
    assert [check.result for check in channel_checks.run(hosted.channel)] == ["failed"]
    assert hosted.fake.effects == []


@on("resend", "postmark", "ses")
def test_more_recipients_than_the_provider_takes_are_refused_at_once(hosted, team):
    response = team.app.submit(hosted.channel, email(to=people(51)))
    assert (problem(response), "at most 50" in response.text) == ((422, "invalid_payload"), True)
    assert hosted.send(payload=email(to=people(50))).state == "accepted"
    copied = team.app.submit(hosted.channel, email(to=people(50), cc=people(1, "b")))
    assert (copied.status_code == 422) == (hosted.fake.name != "resend")


@on("postmark")
def test_postmarks_refusals_without_an_error_code(hosted):
    hosted.configure(retry_delay="1h")
    replies = [Reply(429), Reply(429, {"Message": "Slow down."}), Reply(413), Reply(422)]
    assert [hosted.send(r).state for r in replies] == ["queued", "queued", "failed", "unknown"]


@on("resend")
def test_resend_gets_names_and_types_that_agree(hosted, team, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", mimetypes.MimeTypes().guess_type)
    given = [("a.docx", None), ("data.txt", "text/csv"), ("logo", "image/png")]
    attachments = [{"filename": n, "content": "aGk=", "content_type": t} for n, t in given]
    hosted.send(payload=email(attachments=attachments))
    assert [
        (a["filename"], a["content_type"]) for a in hosted.fake.effects[0].sent["attachments"]
    ] == [
        ("a.docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
        ("data.txt", "text/plain"),
        ("logo.png", "image/png"),
    ]
    head = b"From: quotes@example.com\nTo: customer@example.com\n"
    written = raw(head + b"Content-Type: text/calendar; name=data.txt\n\n1,2\n")
    assert "data.txt" in team.app.submit(hosted.channel, written).json()["detail"]


@on("resend")
def test_no_message_id_is_reported_that_resend_replaces(hosted):
    intent = hosted.send()
    assert (intent.state, intent.result.get("message_id")) == ("accepted", None)
