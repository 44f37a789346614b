"""A new email in place of one that was addressed wrongly. The original is never edited."""

from collections.abc import Sequence

from ledger import transitions
from ledger.access import payloads
from ledger.actors import Actor
from ledger.errors import Invalid, Refusal
from ledger.intake import recording, submissions
from ledger.models import Intent
from ledger.providers.kit.email import view
from ledger.providers.kit.email.addresses import MAX_RECIPIENTS, parse_address
from ledger.providers.kit.email.mail import parse
from ledger.providers.kit.email.readdressing import readdress
from ledger.states import ClosedReason, State
from reconciliation.cases import opening
from reconciliation.errors import NotReplaceable
from reconciliation.models import Decision, Replacement
from reconciliation.standing.known import Standing


def addresses(
    original: Intent, to: Sequence[str], instead_of: Sequence[str] | None
) -> tuple[str, list[int]]:
    """The new recipients, checked, and the places of those whom they correct."""
    mailboxes = _mailboxes(to, "to")
    if not 1 <= len(mailboxes) <= MAX_RECIPIENTS:
        raise Invalid.about("to", f"needs 1 to {MAX_RECIPIENTS} addresses")
    named, recipients = {mailbox.lower() for mailbox in mailboxes}, _recipients(original)
    if named & _may_have_it(original):
        raise Invalid.about("to", "names one of the earlier recipients, who could get it twice")
    if named == set(recipients):
        raise Invalid.about("to", "names the same recipients. Retry the row instead.")
    wrong = [address for address in correctable(original) if address not in named]
    if instead_of:
        wrong = [mailbox.lower() for mailbox in _mailboxes(instead_of, "instead_of")]
        if not set(wrong) <= set(recipients):
            raise Invalid.about("instead_of", "must name only the mail's own recipients")
    elif len(wrong) > len(named - set(recipients)) and not _reached_everyone(original):
        raise Invalid.about(
            "instead_of",
            f"say which was wrong: {', '.join(wrong[:20])}. The others are not dropped.",
        )
    return ", ".join(mailboxes), sorted(map(recipients.index, wrong))


def correctable(original: Intent) -> list[str]:
    """Those who were refused or, if nobody was, those to whom it is addressed."""
    mail = view.read(payloads.body(original))
    addressed = {address.mailbox.lower() for address in mail.to}
    recipients = _recipients(original)
    among = _refused(original) or addressed & set(recipients) or set(recipients)
    return [address for address in recipients if address in among]


def _mailboxes(typed: Sequence[str], field: str) -> list[str]:
    try:
        return [parse_address(address).mailbox for address in typed]
    except ValueError as error:
        raise Invalid.about(field, str(error)) from None


def _reached_everyone(intent: Intent) -> bool:
    return intent.state == State.ACCEPTED and not intent.refused_recipients


def _may_have_it(intent: Intent) -> set[str]:
    """Whom this row may have reached, or a copy of it, or any row that it stands in for."""
    earlier = _may_have_it(intent.replaces.original) if hasattr(intent, "replaces") else set()
    if (copy := Standing(intent).copy) and (not copy.settled_at or _may_have_left(copy)):
        earlier |= {*_recipients(intent)} - _refused(copy)
    return earlier | (
        {*_recipients(intent)} - _refused(intent) if _may_have_left(intent) else set()
    )


def _may_have_left(intent: Intent) -> bool:
    return intent.state == State.ACCEPTED or intent.in_doubt or bool(intent.cleared_through)


def _recipients(intent: Intent) -> list[str]:
    if not intent.has_payload:
        raise NotReplaceable("The row that it replaces has been erased, with its recipients.")
    return [address.lower() for address in parse(payloads.body(intent)).recipients]


def _refused(intent: Intent) -> set[str]:
    return {mailbox.lower() for mailbox in intent.refused_recipients}


def send(decision: Decision, *, actor: Actor) -> None:
    """Whoever certainly did not get the original, and was not corrected, gets this one."""
    original, to = decision.intent, decision.replace_to.split(", ")
    recipients, body = _recipients(original), payloads.body(original)
    places = decision.corrected
    wrong = set(correctable(original)) if places is None else {recipients[n] for n in places}
    gone = _may_have_it(original) | wrong | {mailbox.lower() for mailbox in to}
    addressed = [a.mailbox for a in view.read(body).to if a.mailbox.lower() in recipients]
    # Its case goes on for any other addressee, who may or may not have it.
    is_still_owed = original.in_doubt and {a.lower() for a in addressed} - wrong
    if original.state in (State.UNKNOWN, State.QUEUED, State.FAILED) and not is_still_owed:
        why = ClosedReason.HANDLED_ANOTHER_WAY if original.in_doubt else ClosedReason.CANCELLED
        transitions.close([original], why=why, actor=actor, reason=decision.reason)
    email = readdress(body, [*to, *(a for a in addressed if a.lower() not in gone)], gone)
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
    opening.sync([original.id])
