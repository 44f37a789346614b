import pytest

from ledger.sending import dispatch
from tests.support.mail import DROP, email
from tests.support.team import problem

RIGHT = ["right@example.com"]


@pytest.fixture
def channel(team, mail_server):
    return team.channel(provider="smtp", settings=mail_server.settings)


def test_an_original_in_doubt_is_replaced_under_the_gate_of_a_resend(team, channel, mail_server):
    mail_server.faults["."] = DROP
    original = team.send(channel, email(cc=["copied@example.com"]), reference="Q-1")
    mail_server.faults.clear()
    assert problem(team.owner.decide(original, "replace", to=RIGHT)) == (
        409,
        "reconciliation_required",
    )
    team.support.find(original, "nothing_found")
    request = team.support.decide(original, "replace", to=RIGHT)
    dispatch.drain(channel.id)
    assert (request.json()["status"], len(mail_server.envelopes)) == ("awaiting_approval", 1)
    team.owner.approve(request)
    dispatch.drain(channel.id)
    row = team.app.row(original)
    assert (row["state"], row["closed_reason"]) == ("closed", "handled_another_way")
    assert team.app.row(row["replaced_by"])["replaces"] == row["id"]
    assert [envelope.rcpt_tos for envelope in mail_server.envelopes[1:]] == [RIGHT]
    assert problem(team.owner.decide(original, "replace", to=RIGHT)) == (409, "not_replaceable")


def test_a_failed_original_needs_no_evidence_and_can_no_longer_be_retried(
    team, channel, mail_server
):
    mail_server.faults["customer@example.com"] = "550 No such mailbox"
    original = team.send(channel, email())
    for wrong in (["Customer@example.com"], ["not an address"], []):
        assert team.support.decide(original, "replace", to=wrong).json()["field"] == "to"
    assert team.support.decide(original, "replace", to=RIGHT).json()["status"] == "applied"
    assert problem(team.support.retry(original)) == (409, "not_retryable")
    dispatch.drain(channel.id)
    assert [envelope.rcpt_tos for envelope in mail_server.envelopes] == [RIGHT]


def test_replacing_a_replacement_does_not_reach_the_first_address(team, channel, mail_server):
    original = team.send(channel, email())
    team.support.decide(original, "replace", to=RIGHT)
    dispatch.drain(channel.id)
    second = team.app.row(original)["replaced_by"]
    refused = team.support.decide(second, "replace", to=["customer@example.com"])
    dispatch.drain(channel.id)
    assert (refused.json()["field"], len(mail_server.envelopes)) == ("to", 2)


def test_an_email_that_never_left_keeps_its_other_recipients(team, channel, mail_server):
    message = email(to=["good@example.com", "typo@example.com"], cc=["Copy <cc@example.com>"])
    team.support.decide(team.queue(channel, message), "replace", to=["good@example.com", *RIGHT])
    dispatch.drain(channel.id)
    [envelope] = mail_server.envelopes
    assert envelope.rcpt_tos == ["good@example.com", *RIGHT, "cc@example.com"]


def test_only_a_reader_may_send_content_elsewhere(team, mail_server):
    team.configure(readers=["owner1"])
    original = team.send(team.channel(provider="smtp", settings=mail_server.settings), email())
    assert team.support.decide(original, "replace", to=RIGHT).status_code == 403
    assert team.owner.decide(original, "replace", to=RIGHT).status_code == 201
