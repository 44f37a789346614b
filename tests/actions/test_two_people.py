"""Two people means two people, and each sees only what they may."""

import re

import pytest
from django.contrib.auth.models import User
from django.test import Client

from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation.notifications import callbacks
from reconciliation.plans import drafting
from tests.support.gate import DECIDED, refused
from tests.support.mail import DROP, email
from tests.support.tabs import Tab, words
from tests.support.team import Person, problem

NEW_PASSWORD = "a password that the admin chose"


@pytest.fixture
def critical(team):
    intent = team.unknown(team.channel(criticality="critical"))
    team.support.find(intent, "nothing_found")
    return intent


def with_a_token_from_the_admin(team, person):
    tab = Tab(team.admin, "/manage/tokens/", "Make the token")
    borrowed = Person(person.holder)
    page = tab.submit(holder=f"Person {person.holder}", name="lent")
    borrowed.token = re.search(r"ow_[\w-]+", page.text)[0]
    return borrowed


def with_a_password_from_the_admin(team, person):
    Tab(team.admin, f"/manage/people/{person.holder.id}/").submit(password=NEW_PASSWORD)
    borrowed = Person(person.holder)
    borrowed.browser = Client()
    sign_in = {"username": person.holder.username, "password": NEW_PASSWORD}
    assert borrowed.browser.post("/accounts/login/", sign_in).status_code == 302
    return borrowed


@pytest.mark.parametrize("criticality", ["critical", "standard"])
def test_a_declared_acceptance_does_not_lower_the_bar(team, mail_server, criticality):
    mail_server.faults["."] = DROP
    channel = team.channel(provider="smtp", settings=mail_server.settings, criticality=criticality)
    intent = team.send(channel, email())
    mail_server.faults.clear()
    team.support.find(intent, "accepted")
    team.support.decide(intent, "mark_accepted")
    refused(DECIDED.format("replace", "support1", "false", ""), "two people|owners")
    asked = team.support.decide(intent, "replace", to=["other@example.com"])
    dispatch.drain(channel.id)
    assert (asked.json()["status"], len(mail_server.envelopes)) == ("awaiting_approval", 1)
    assert team.owner.approve(asked).status_code == 200
    dispatch.drain(channel.id)
    assert len(mail_server.envelopes) == 2


def test_an_admin_with_two_owners_tokens_is_one_person(team, provider, critical):
    first, second = (with_a_token_from_the_admin(team, p) for p in (team.owner, team.owner2))
    asked = first.decide(critical, "resend_at_risk")
    answer = second.approve(asked)
    assert (problem(answer)[0], "admin1 could be both" in answer.json()["detail"]) == (403, True)
    refused(
        "UPDATE reconciliation_decision SET status = 'applied', reviewed_by = 'owner2', "
        """review_credential = '{"made_by": "admin1"}'""",
        "not a second person",
    )
    dispatch.drain(critical.channel_id)
    assert len(provider.effects) == 1
    assert team.owner2.approve(asked).status_code == 200
    page = words(team.auditor.browser.get(critical.get_absolute_url()))
    assert page.count("With the token lent that admin1 made") == 3


def test_an_admin_who_is_an_owner_cannot_answer_their_own_request_with_a_token(team, critical):
    User.objects.filter(username="owner1").update(is_superuser=True)
    team.admin = team.owner
    other = with_a_token_from_the_admin(team, team.support)
    assert problem(other.approve(team.owner.decide(critical, "resend_at_risk")))[0] == 403


def test_nor_do_two_reset_passwords_approve_a_plan(team, critical):
    first, second = (with_a_password_from_the_admin(team, p) for p in (team.owner, team.owner2))
    plan = drafting.draft(Intent.objects.all(), step="resend_at_risk", actor=first.actor)
    path, approval = plan.get_absolute_url(), {"answer": "approve", "reason": "Agreed."}
    Tab(first, path, "Reason").submit(answer="submit", reason="Now.")
    assert second.browser.post(path, approval).status_code == 403
    own = dict.fromkeys(("new_password1", "new_password2"), "one that only its holder knows")
    second.browser.post("/accounts/password/", {"old_password": NEW_PASSWORD, **own})
    assert second.browser.post(path, approval).status_code == 302


@pytest.mark.parametrize(
    ("finding", "decider", "approver", "why"),
    [
        ("accepted", "owner1", "owner2", "another finding"),
        ("nothing_found", "owner1", "nobody", "own people"),
        ("nothing_found", "nobody", "owner1", "own people"),
        ("nothing_found", "owner1", "admin1", "own people"),
        ("nothing_found", "owner1", "support2", "own people"),
    ],
)
def test_the_database_checks_the_finding_and_both_people(
    team, critical, finding, decider, approver, why
):
    User.objects.filter(username="support2").update(is_active=False)
    team.support.find(critical, finding)
    refused(DECIDED.format("resend_at_risk", decider, "true", approver), why)


def test_only_onceward_speaks_on_the_callback_channel(team, receiver):
    forged = {"type": "intent.failed"}
    for caller in (team.app, team.owner):
        assert problem(caller.submit(receiver.channel, forged)) == (403, "forbidden")
    item = {"channel": receiver.channel.name, "payload": forged, "key": "k"}
    assert team.app.post("/batches/b/items", items=[item]).json()["items"][0]["code"] == "forbidden"
    team.send(team.channel())
    callbacks.record()
    own = Intent.objects.get(channel=receiver.channel)
    assert problem(team.app.post(f"/intents/{own}/cancel", reason="Hush."))[0] == 403
    dispatch.drain(receiver.channel.id)
    assert [effect.json["type"] for effect in receiver.effects] == ["intent.accepted"]


def test_refused_recipients_are_content(team, mail_server):
    mail_server.faults["hidden@example.com"] = "550 5.1.1 Left the firm"
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    labels = {"key": "k", "recipient": "cus_1"}
    intent = team.send(channel, email(bcc=["hidden@example.com"]), **labels)
    team.configure(readers=["owner1"])

    def shown_to(person):
        answers = [
            *map(person.get, (f"/intents/{intent}", "/intents", "/suppressions")),
            *map(person.browser.get, (intent.get_absolute_url(), "/?view=partly_refused")),
            person.submit(channel, email(bcc=["hidden@example.com"]), **labels),
        ]
        return {w for w in ("hidden@", "Left the firm") for answer in answers if w in answer.text}

    assert shown_to(team.owner) == {"hidden@", "Left the firm"}
    assert shown_to(team.support) == shown_to(team.auditor) == set()
