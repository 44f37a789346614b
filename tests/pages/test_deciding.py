from uuid import uuid4

import pytest

from ledger.sending import dispatch
from tests.support.mail import email
from tests.support.team import KEYED


def submit(person, intent, path, **fields):
    version = person.row(intent)["version"]
    form = {"reason": "My reason.", "version": version, "form_id": uuid4(), **fields}
    return person.browser.post(f"/intents/{intent}/{path}/", form)


def test_retry_is_explained_not_offered_and_refused_if_forced(team, provider):
    intent = team.unknown()
    page = team.support.browser.get(intent.get_absolute_url()).text
    assert "Retry is off." in page
    assert "/retry/" not in page
    assert submit(team.support, intent, "retry").status_code == 409
    assert intent.history.filter(event="retry_refused").exists()


@pytest.mark.parametrize(
    ("finding", "action", "fields", "state"),
    [
        ("accepted", "mark_accepted", {}, "accepted"),
        ("not_accepted", "mark_failed", {}, "failed"),
        ("nothing_found", "replay", {}, "queued"),
        ("nothing_found", "resend_at_risk", {}, "queued"),
        ("inconclusive", "close", {"closed_reason": "abandoned"}, "closed"),
        ("inconclusive", "hold", {"hold_until": "2040-01-31T14:30"}, "unknown"),
    ],
)
def test_every_decision_is_offered_and_works(team, finding, action, fields, state):
    intent, browser = team.unknown(team.channel(guarantee=KEYED)), team.owner.browser
    page = browser.post(
        intent.get_absolute_url(), {"source": "Log", "finding": finding}, follow=True
    )
    assert f"/decide/{action}/" in page.text
    assert browser.get(f"/intents/{intent}/decide/{action}/").status_code == 200
    assert submit(team.owner, intent, f"decide/{action}", **fields).status_code == 302
    assert team.app.state(intent) == state
    if state == "accepted":
        submit(team.owner, intent, "decide/reopen")
        assert team.app.state(intent) == "unknown"


def test_a_stale_form_shows_what_changed_and_keeps_the_words(team):
    intent = team.unknown()
    team.support.find(intent, "accepted")
    seen = team.app.row(intent)["version"]
    team.support2.find(intent, "accepted", note="A colleague's note.")
    page = submit(team.support, intent, "decide/mark_accepted", version=seen)
    assert page.status_code == 409
    assert "My reason." in page.text
    assert "A colleague&#x27;s note." in page.text.partition("What changed")[2]
    again = team.support.browser.post(page.request["PATH_INFO"], page.context["form"].data)
    assert (again.status_code, team.app.state(intent)) == (302, "accepted")


def test_a_double_click_acts_once(team):
    intent, form_id = team.unknown(), uuid4()
    for _ in range(2):
        assert submit(team.support, intent, "escalate", form_id=form_id).status_code == 302
    assert intent.history.filter(event="escalated").count() == 1


def test_too_early_evidence_keeps_the_note(team):
    intent = team.unknown(team.channel(settle_time="1h"))
    form = {"source": "Log", "finding": "not_accepted", "note": "A long note."}
    page = team.support.browser.post(intent.get_absolute_url(), form)
    assert (page.status_code, "A long note." in page.text) == (409, True)


def test_take_reassign_retry_and_cancel(team, provider):
    intent = team.unknown()
    team.support2.browser.post(f"/intents/{intent}/take/")
    assert team.app.row(intent)["case"]["owner"] == "support2"
    submit(team.support2, intent, "reassign", owner="owner1", due_at="2040-01-31T14:30")
    case = team.app.row(intent)["case"]
    assert (case["owner"], case["due_at"]) == ("owner1", "2040-01-31T14:30:00Z")
    provider.will(400, 400)
    retried, cancelled = team.send(intent.channel), team.send(intent.channel)
    submit(team.support, retried, "retry")
    submit(team.support, cancelled, "cancel")
    dispatch.drain(intent.channel_id)
    assert (team.app.state(retried), team.app.state(cancelled)) == ("accepted", "closed")


@pytest.mark.parametrize(("who", "answer"), [("owner", "reject"), ("support", "withdraw")])
def test_rejecting_and_withdrawing(team, who, answer):
    intent = team.unknown()
    team.support.find(intent, "nothing_found")
    path = f"/approvals/{team.support.decide(intent, 'resend_at_risk').json()['id']}/"
    for refused in (team.support, team.admin):
        assert refused.browser.post(path, {"reason": "x", "answer": "approve"}).status_code == 403
    getattr(team, who).browser.post(path, {"reason": "x", "answer": answer})
    assert team.app.row(intent)["decisions"][0]["status"].startswith(answer)


def test_an_answer_to_a_request_that_has_ended_is_refused_at_the_top(team):
    intent = team.unknown()
    team.support.find(intent, "nothing_found")
    path = f"/approvals/{team.support.decide(intent, 'resend_at_risk').json()['id']}/"
    team.owner.browser.post(path, {"reason": "Go on.", "answer": "approve"})
    late = team.owner.browser.post(path, {"reason": "No, stop!", "answer": "reject"})
    top = " ".join(late.text.partition("support1 asks")[0].split())
    assert late.status_code == 409
    for said in ("Your answer was not saved", "was approved by owner1", "No, stop!"):
        assert said in top


def test_the_settle_form_does_not_say_now_on_a_paused_channel(team):
    intent = team.unknown(team.channel(criticality="standard"))
    assert "It goes now" in team.support.browser.get(f"/intents/{intent}/").text
    team.owner.post(f"/channels/{intent.channel.name}/pause", reason="Looking.")
    assert "when the channel is resumed" in team.support.browser.get(f"/intents/{intent}/").text


def test_an_emails_html_is_shown_only_in_a_sandbox(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    intent = team.send(channel, email(html="<script>alert(1)</script>"))
    assert "<script>alert" not in team.support.browser.get(f"/intents/{intent}/message/").text
    policy = team.support.browser.get(f"/intents/{intent}/message/html/")["Content-Security-Policy"]
    assert policy.startswith("sandbox; default-src 'none'")


def test_a_failed_row_that_is_then_found_accepted_is_not_called_unsent(team):
    intent = team.unknown()
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    team.support.find(intent, "accepted")
    page = team.support.browser.get(intent.get_absolute_url())
    assert page.context["row"].next_step == "Mark accepted"
    assert "cannot duplicate" not in page.text
    assert "went through" in page.context["customer_wording"]
