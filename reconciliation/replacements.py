"""A new email in place of one that was addressed wrongly. The original is never edited."""

from collections.abc import Sequence

from ledger import documents, intake, submissions, transitions
from ledger.actors import Actor
from ledger.errors import Invalid, Refusal
from ledger.models import Intent
from ledger.providers.kit.addresses import parse_address
from ledger.providers.kit.mail import MAX_RECIPIENTS, Email
from ledger.states import ClosedReason, State
from reconciliation import cases, gate
from reconciliation.models import Decision, Replacement


def addresses(original: Intent, to: Sequence[str]) -> str:
    """The new recipients, checked, as a decision keeps them."""
    gate.require_replaceable(original)
    try:
        mailboxes = [parse_address(address).mailbox for address in to]
    except ValueError as error:
        raise Invalid.about("to", str(error)) from None
    if not 1 <= len(mailboxes) <= MAX_RECIPIENTS:
        raise Invalid.about("to", f"needs 1 to {MAX_RECIPIENTS} addresses")
    before = {
        mailbox.lower() for mailbox in Email.model_validate_json(original.payload.body).recipients
    }
    refused = {mailbox.lower() for mailbox in original.refused_recipients}
    if {mailbox.lower() for mailbox in mailboxes} & (before - refused):
        raise Invalid.about("to", "names one of the original's recipients, who could get it twice")
    return ", ".join(mailboxes)


def send(decision: Decision, *, actor: Actor) -> None:
    original = decision.intent
    if original.state in (State.UNKNOWN, State.QUEUED, State.FAILED):
        why = ClosedReason.HANDLED_ANOTHER_WAY if original.in_doubt else ClosedReason.CANCELLED
        transitions.close([original], why=why, actor=actor, reason=decision.reason)
        cases.close([original.id])
    email = documents.parse(original.payload.body.encode())
    # Whoever was copied in may have it already. Its own Message-ID keeps it from being hidden.
    headers = {k: v for k, v in email.get("headers", {}).items() if k.lower() != "message-id"}
    email |= {"to": decision.replace_to.split(", "), "cc": [], "bcc": [], "headers": headers}
    sent = submissions.SubmissionBody(
        channel=original.channel.name,
        payload=email,
        reference=original.reference,
        purpose=original.purpose,
        expires_at=original.expires_at,
    )
    submission = submissions.prepare(sent, channel=original.channel, key=f"replaces:{original.id}")
    [recorded] = intake.record([submission], actor=actor)
    if isinstance(recorded, Refusal):
        raise recorded
    Replacement.objects.create(original=original, intent_id=recorded.intent_id, decision=decision)
