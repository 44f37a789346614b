"""Raw SQL, as the tables' owner, against the rules that PostgreSQL enforces."""

from uuid import uuid4

import pytest
from django.db import IntegrityError

from ledger.models import Intent
from ledger.sending import claims
from tests.support.gate import DECIDED, NOTED, refused
from tests.support.mail import email
from tests.support.team import KEYED

SETTLED = ", settled_at = now(), in_doubt = false"


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("UPDATE ledger_intent SET state = 'queued'", "only under a permit"),
        (NOTED.format("queued"), "only under a permit"),
        (NOTED.format("queued") + ", in_doubt = false", "doubt sticks"),
        (NOTED.format("in_flight") + ", attempt_count = 2", "cannot go from unknown"),
        (NOTED.format("failed") + SETTLED, "needs proof or a decision"),
        (NOTED.format("accepted") + SETTLED, "needs proof or a decision"),
        (
            NOTED.format("closed") + ", settled_at = now(), closed_reason = 'abandoned'",
            "a decision",
        ),
        ("UPDATE ledger_intent SET holds_key = false", "a_key_outlives_its_doubt"),
        ("UPDATE ledger_intent SET cleared_through = 1", "only a transition"),
        ("UPDATE reconciliation_case SET closed_at = now()", "needs an open case"),
        ("UPDATE ledger_attempt SET outcome = 'refused'", "not allowed"),
        (
            "INSERT INTO ledger_permit (intent_id, route, decision_id, after_attempt, issued_at, "
            "expires_at) SELECT id, 'risk', 1, 1, now(), 'infinity' FROM ledger_intent",
            "needs its decision",
        ),
        (DECIDED.format("resend_at_risk", "owner1", "false", ""), "decisions_cite_evidence"),
    ],
)
def test_there_is_no_way_out_of_unknown_without_its_record(team, sql, why):
    intent = team.unknown()
    refused(sql, why)
    assert team.app.state(intent) == "unknown"


@pytest.mark.parametrize(
    ("criticality", "decision", "why"),
    [
        ("standard", ("mark_failed", "owner1", "false", ""), "another finding"),
        ("standard", ("resend_at_risk", "support1", "false", ""), "owners"),
        ("standard", ("resend_at_risk", "support1", "true", "support2"), "owners"),
        ("critical", ("resend_at_risk", "owner1", "false", ""), "two people"),
        ("critical", ("resend_at_risk", "owner1", "true", "owner1"), "second_person"),
    ],
)
def test_a_decision_needs_its_finding_and_its_people(team, criticality, decision, why):
    team.support.find(team.unknown(team.channel(criticality=criticality)), "nothing_found")
    refused(DECIDED.format(*decision), why)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("ledger_history", "reason"),
        ("ledger_payload", "body"),
        ("ledger_intent", "key"),
        ("ledger_intent", "payload_sha256"),
        ("ledger_attempt", "worker"),
        ("ledger_destination", "address"),
        ("ledger_intent", "reference"),
        ("ledger_permit", "route"),
        ("ledger_suppression", "caller"),
        ("reconciliation_evidence", "note"),
        ("reconciliation_decision", "reason"),
        ("reconciliation_decision", "reviewed_by"),
        ("auditlog_logentry", "object_repr"),
    ],
)
def test_records_cannot_be_edited_or_removed(team, table, column):
    intent = team.unknown(team.channel(guarantee=KEYED), key="k")
    team.app.submit("crm", key="k")
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "replay")
    refused(f"UPDATE {table} SET {column} = 'x'", "not allowed")
    refused(f"DELETE FROM {table}", "not allowed")
    refused(f"TRUNCATE {table} CASCADE", "not allowed")


def test_an_open_call_cannot_be_requeued_failed_or_made_unknown_without_a_case(team):
    channel = team.channel()
    team.queue(channel)
    claims.claim(channel.id, worker="a")
    refused(NOTED.format("queued"), "only a refusal")
    refused(NOTED.format("failed") + SETTLED, "only a refusal")
    refused(NOTED.format("unknown") + ", in_doubt = true", "needs an open case")


def test_an_acceptance_is_final_and_keeps_its_key(team, mail_server):
    team.send(team.channel(provider="smtp", settings=mail_server.settings), email())
    refused(NOTED.format("queued") + ", settled_at = NULL", "cannot go from accepted")
    reopened = NOTED.format("unknown") + ", settled_at = NULL, in_doubt = true"
    refused(reopened, "changes more than it may")
    refused(reopened + ", withdrawn_through = 1", "has proved")
    refused("UPDATE ledger_intent SET result = '{}'", "only a transition")
    refused("UPDATE ledger_intent SET holds_key = false", "duplicate window")


def test_a_transition_needs_its_history_and_a_claim_its_attempt(team):
    team.queue(team.channel())
    closing = "state = 'closed', closed_reason = 'cancelled', settled_at = now(), version = 2"
    refused(f"UPDATE ledger_intent SET {closing}", "needs its history")
    refused(NOTED.format("in_flight") + ", attempt_count = 1", "needs its attempt")


def test_the_orm_cannot_insert_a_row_in_another_state(team):
    intent = team.send(team.channel())
    intent.id, intent.key = uuid4(), "copy"
    with pytest.raises(IntegrityError, match="queued and untried"):
        Intent.objects.bulk_create([intent])


def test_no_reply_is_written_over_the_one_in_a_rows_result(team):
    intent = team.send(team.channel())
    with pytest.raises(IntegrityError):
        intent.attempts.update(stored_reply="Forged")
    assert intent.attempts.get().reply == team.app.row(intent)["result"]["reply"] != ""
