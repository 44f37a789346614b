"""A new email in place of one that was addressed wrongly. The original is never edited."""

from collections.abc import Sequence

from ledger import transitions
from ledger.access import payloads
from ledger.actors import Actor
from ledger.errors import Invalid, Refusal
from ledger.intake import recording, submissions
from ledger.models import Intent
from ledger.providers.kit.email.addresses import MAX_RECIPIENTS, parse_address
from ledger.providers.kit.email.mail import parse
from ledger.providers.kit.email.readdressing import readdress
from ledger.states import ClosedReason, State
from reconciliation import cases
from reconciliation.decisions import gate
from reconciliation.errors import NotReplaceable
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
    named = {mailbox.lower() for mailbox in mailboxes}
    if named & _may_have_it(original):
        raise Invalid.about("to", "names one of the earlier recipients, who could get it twice")
    if named == _recipients(original):
        raise Invalid.about("to", "names the same recipients. Retry the row instead.")
    return ", ".join(mailboxes)


def _may_have_it(intent: Intent) -> set[str]:
    """Whom this row may have reached, or any row that it stands in for."""
    earlier = _may_have_it(intent.replaces.original) if hasattr(intent, "replaces") else set()
    return earlier | (_recipients(intent) - _refused(intent) if _may_have_left(intent) else set())


def _may_have_left(intent: Intent) -> bool:
    return intent.state == State.ACCEPTED or intent.in_doubt or bool(intent.cleared_through)


def _recipients(intent: Intent) -> set[str]:
    if not intent.has_payload:
        raise NotReplaceable("The row that it replaces has been erased, with its recipients.")
    return {address.lower() for address in parse(payloads.body(intent)).recipients}


def _refused(intent: Intent) -> set[str]:
    return {mailbox.lower() for mailbox in intent.refused_recipients}


def send(decision: Decision, *, actor: Actor) -> None:
    original = decision.intent
    if original.state in (State.UNKNOWN, State.QUEUED, State.FAILED):
        why = ClosedReason.HANDLED_ANOTHER_WAY if original.in_doubt else ClosedReason.CANCELLED
        transitions.close([original], why=why, actor=actor, reason=decision.reason)
        cases.close([original.id])
    to = decision.replace_to.split(", ")
    email = readdress(payloads.body(original), to, _may_have_it(original) | _refused(original))
    sent = submissions.SubmissionBody(
        channel=original.channel.name,
        payload=email,
        reference=original.reference,
        purpose=original.purpose,
        summary=None if original.gist_is_content else original.summary,
        amount=original.money,
        expires_at=original.expires_at,
    )
    submission = submissions.prepare(sent, channel=original.channel, key=f"replaces:{original.id}")
    [recorded] = recording.record([submission], actor=actor, settles_a_row=True)
    if isinstance(recorded, Refusal):
        raise recorded
    Replacement.objects.create(original=original, intent_id=recorded.intent_id, decision=decision)
