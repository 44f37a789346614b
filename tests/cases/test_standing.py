"""What colleagues have found, said and refused binds every way of sending a row."""

from datetime import timedelta

import pytest

from ledger import db
from ledger.sending import dispatch
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST
from tests.support.mail import DROP, email
from tests.support.tabs import Tab, words
from tests.support.team import KEYED, problem


def settling(person, intent):
    return Tab(person, intent.get_absolute_url(), "What did you see?")


def effects(team, intent):
    dispatch.drain(intent.channel_id)
    return len(team.provider.effects)


def open_steps(person, intent):
    return {s["step"] for s in person.get(f"/intents/{intent}/steps").json() if s["open"]}


@pytest.mark.parametrize("later", ["inconclusive", "nothing_found", "not_accepted"])
def test_no_later_finding_lifts_a_finding_of_accepted(team, later):
    intent = team.unknown(team.channel(guarantee=KEYED))
    found = team.support2.find(intent, "accepted", note="Seen in the log.").json()
    team.support.find(intent, later)
    for action in ("resend_at_risk", "replay", "mark_failed"):
        assert problem(team.owner.decide(intent, action)) == (409, "proof_required")
    settling(team.owner, intent).submit(saw="refused", reason="Still nothing.")
    assert effects(team, intent) == 1

    team.support2.post(f"/intents/{intent}/evidence/{found['id']}/withdraw", reason="Another row.")
    team.support.find(intent, "nothing_found")
    request = team.support.decide(intent, "resend_at_risk").json()
    assert "Seen in the log." in words(team.owner.browser.get(f"/approvals/{request['id']}/"))


@pytest.mark.parametrize("guarantee", [{}, KEYED])
@pytest.mark.parametrize("saw", ["refused", "found_nothing", "could_not_check"])
@pytest.mark.parametrize("bar", ["rejection", "hold"])
def test_after_a_rejection_or_a_colleagues_hold_support_cannot_send(team, bar, saw, guarantee):
    intent = team.unknown(team.channel(guarantee=guarantee))
    team.support.find(intent, "nothing_found")
    if bar == "rejection":
        team.owner.approve(team.support.decide(intent, "resend_at_risk"), "reject")
        assert problem(team.support.decide(intent, "resend_at_risk")) == (409, "rejected")
    else:
        team.support2.decide(intent, "hold")
        assert problem(team.support.decide(intent, "hold")) == (409, "owner_required")
    assert (
        settling(team.support, intent).submit(saw=saw, reason="Still nothing.").status_code == 302
    )
    assert (effects(team, intent), team.app.state(intent)) == (1, "unknown")


def test_whoever_holds_a_failed_row_may_retry_it_and_a_colleague_may_not(team, provider):
    provider.will(400)
    intent = team.send(team.channel())
    team.support2.decide(intent, "hold")
    assert problem(team.support.retry(intent)) == (409, "owner_required")
    assert team.support2.retry(intent).status_code == 200
    assert effects(team, intent) == 1


@pytest.mark.parametrize(
    ("saw", "guarantee", "state", "owner"),
    [
        ("found_it", {}, "accepted", None),
        ("refused", {}, "queued", None),
        ("found_nothing", KEYED, "queued", "support"),
        ("found_nothing", {}, "unknown", "owner"),
        ("could_not_check", KEYED, "unknown", "owner"),
    ],
)
def test_what_a_person_saw_has_one_consequence(team, saw, guarantee, state, owner):
    intent = team.unknown(team.channel(guarantee=guarantee), LOSE_REQUEST)
    settling(team.support, intent).submit(saw=saw, reason="The provider's log.")
    row = team.support.row(intent)
    assert (row["state"], row["case"] and row["case"]["owner"][:-1]) == (state, owner)
    assert effects(team, intent) == (state == "queued")


@pytest.mark.parametrize("meanwhile", ["comments", "takes it"])
def test_a_form_does_nothing_once_a_colleague_has_stepped_in(team, meanwhile):
    intent = team.unknown()
    tab, version = settling(team.support, intent), team.app.row(intent)["version"]
    if meanwhile == "comments":
        team.support2.post(f"/intents/{intent}/comments", text="STOP, the customer has it")
        assert team.app.row(intent)["version"] == version + 1
    else:
        Tab(team.support2, intent.get_absolute_url(), "Take it").submit()
    answer = tab.submit(saw="refused", reason="My own words.")
    assert (answer.status_code, effects(team, intent)) == (409, 1)
    assert "My own words." in answer.text
    assert ("STOP, the customer has it" if meanwhile == "comments" else "support2") in words(answer)


def test_an_approval_by_the_api_waits_until_a_later_comment_has_been_read(team):
    intent = team.unknown()
    team.support.find(intent, "nothing_found")
    request = team.support.decide(intent, "resend_at_risk")
    team.support2.post(f"/intents/{intent}/comments", text="STOP, the customer has it")
    assert problem(team.owner.approve(request)) == (409, "stale_version")
    path, version = f"/decisions/{request.json()['id']}/approve", team.app.row(intent)["version"]
    assert team.owner.post(path, reason="Read it.", version=version).json()["status"] == "applied"
    assert effects(team, intent) == 2


@pytest.mark.parametrize("fault", ["554 No", DROP])
def test_correcting_one_of_two_addresses_drops_nobody(team, mail_server, fault):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    mail_server.faults["."] = fault
    mail = team.send(channel, email(to=["good@example.com", "typo@example.com"]))
    mail_server.faults.clear()
    team.owner.find(mail, "nothing_found")
    right = ["right@example.com"]
    assert team.owner.decide(mail, "replace", to=right).json()["field"] == "instead_of"
    team.owner.decide(mail, "replace", to=right, instead_of=["typo@example.com"])
    dispatch.drain(channel.id)
    went_to, case = set(mail_server.envelopes[-1].rcpt_tos), team.owner.row(mail)["case"]
    if fault == DROP:
        assert (went_to, case["kind"]) == ({*right}, "unknown")
    else:
        assert (went_to, case) == ({*right, "good@example.com"}, None)


def wording(team, intent):
    return team.support.browser.get(intent.get_absolute_url()).context["customer_wording"]


def test_an_expired_row_is_promised_no_other_try(team, provider):
    soon = (db.now() + timedelta(hours=1)).isoformat()
    provider.will(400)
    intent = team.send(team.channel(), expires_at=soon)
    pass_time(hours=2)
    assert "retry" not in open_steps(team.owner, intent)
    assert "not planning to try again" in wording(team, intent)


def test_a_failed_quote_is_not_called_accepted_because_of_an_invoice(team, provider):
    provider.will(400)
    quote = team.send(team.channel(), {"kind": "quote"}, reference="A-1")
    invoice = team.send(team.channel(), {"kind": "invoice"}, reference="A-1")
    assert ["accepted" in wording(team, row) for row in (quote, invoice)] == [False, True]
