"""What to tell a customer. It claims no more than the row's state and evidence show."""

from collections.abc import Iterable
from functools import partial

from console.pages.intent.wording.guidance import Row
from ledger.access import payloads
from ledger.models import Intent
from ledger.providers.kit.email import view
from ledger.providers.kit.events import Delivery
from ledger.states import Awaits, ClosedReason, State
from reconciliation.evidence import provider_events
from reconciliation.models import DiscrepancyKind, Finding, ReceivedEvent

PAYMENT_REQUIRED = 402


def wording(row: Row, events: Iterable[ReceivedEvent], *, may_read: bool = True) -> str:
    intent = row.intent
    is_email = intent.channel.adapter.payload_kind == "email"
    it = ("our message" if is_email else "the request") + (
        f" about {intent.reference}" if intent.reference else ""
    )
    own = partial(_own, row, it, list(events), is_email=is_email, may_read=may_read)
    if not hasattr(intent, "replaced_by"):
        return own()
    replaced = _replaced(intent.replaced_by.intent, it)
    # Its other addressees may or may not have it.
    if intent.is_unresolved:
        return f"{replaced} For the other recipients: {own().replace(it, 'it')}"
    return replaced


def _own(row: Row, it: str, events: list[ReceivedEvent], *, is_email: bool, may_read: bool) -> str:
    intent = row.intent
    if differing := _in_the_providers_records(row, it):
        return differing
    if intent.state == State.ACCEPTED:
        return _accepted(row, it, events, is_email=is_email, may_read=may_read)
    if row.is_found_accepted:
        return f"Our latest check suggests that {it} went through. We will not send it again."
    if intent.in_doubt:
        return _in_doubt(row, it)
    if intent.state == State.IN_FLIGHT:
        return f"We are sending {it} now."
    if intent.awaits == Awaits.LOOK_ALIKE and intent.resembles:
        earlier = Intent.objects.get(id=intent.resembles)
        first = wording(Row(earlier), provider_events.about(earlier)[:100], may_read=False)
        then = "We are checking whether a second was meant." if intent.awaits_approval else ""
        if then or intent.closed_reason == ClosedReason.SAME_ACTION:
            return f"{first} {then}".strip()
        return f"{first} We will not be sending a second."
    if intent.state == State.QUEUED and intent.channel.flow.may_hold_repeats:
        return f"We are checking whether {it} has already gone."
    if intent.state == State.QUEUED:
        waits = "It needs approval first." if intent.awaits_approval else "It is waiting to go."
        then = "It is now too late to." if intent.has_expired(row.now) else waits
        return f"We have not sent {it} yet. {then}"
    not_sent = f"We {'did not' if intent.state == State.CLOSED else 'were not able to'} send {it}"
    if twin := _stand_in(row):
        # Twins may differ, as a quote does from an invoice with the same reference.
        if twin.payload_sha256 != intent.payload_sha256:
            return f"{not_sent} as it first was. We are checking whether a later one replaced it."
        return wording(Row(twin), provider_events.about(twin)[:100], may_read=False)
    if intent.state == State.CLOSED:
        return f"{not_sent}, and we will not be sending it."
    if _was_declined(intent):
        return f"The bank declined the payment for {it}. Could you try another way to pay?"
    if intent.refusal_was_handed:
        return f"{not_sent}."
    if row.dismissal or row.no_retry:
        return f"{not_sent}, and we are not planning to try again."
    return f"{not_sent}. We are looking into why."


def _in_the_providers_records(row: Row, it: str) -> str:
    """Empty unless they differ from the row."""
    records, then = "Our provider's records", " We are looking into it." if row.unexplained else ""
    if DiscrepancyKind.TWICE in row.discrepancies:
        return f"{records} show that {it} went through more than once.{then}"
    if DiscrepancyKind.NOT_IN_LEDGER in row.unexplained:
        return f"{records} show that {it} went through.{then}"
    if DiscrepancyKind.AMOUNT_DIFFERS in row.unexplained:
        return f"{records} show {it} with another amount than ours.{then}"
    if DiscrepancyKind.NOT_AT_PROVIDER in row.unexplained:
        return f"We sent {it}, but cannot find it in our provider's records.{then}"
    return ""


def _replaced(replacement: Intent, it: str) -> str:
    while hasattr(replacement, "replaced_by") and not replacement.is_unresolved:
        replacement = replacement.replaced_by.intent
    since = wording(Row(replacement), provider_events.about(replacement)[:100], may_read=False)
    return f"We had the wrong address for {it}, and have corrected it. {since.replace(it, 'it')}"


def _stand_in(row: Row) -> Intent | None:
    twin = Intent.objects.filter(id=row.stand_in) if row.stand_in else Intent.objects.none()
    return twin.exclude(state__in=[State.FAILED, State.CLOSED]).first()


def _was_declined(intent: Intent) -> bool:
    """Other providers use this status for our own unpaid bill."""
    is_stripe = intent.channel.provider == "stripe"
    return is_stripe and (intent.result or {}).get("status") == PAYMENT_REQUIRED


def _in_doubt(row: Row, it: str) -> str:
    state = row.intent.state
    is_over = state == State.CLOSED or (
        state != State.IN_FLIGHT and row.intent.has_expired(row.now)
    )
    finding = None if row.is_contradicted or not row.evidence else row.evidence.finding
    if finding == Finding.ACCEPTED:
        return f"Our check shows that {it} went through. We will not send it again."
    if finding == Finding.NOT_ACCEPTED and not row.acceptance:
        then = "deciding how to put that right" if state == State.UNKNOWN else "sending it again"
        ending = "We will not be sending it." if is_over else f"We are {then}."
        return f"Our check shows that {it} did not go through. {ending}"
    unsure = f"We cannot confirm whether {it} went through."
    if is_over or row.acceptance:
        return f"{unsure} We will not send it again, so please tell us if it has not arrived."
    if state != State.UNKNOWN:
        return f"{unsure} We are trying once more. Please tell us if it reaches you twice."
    return f"{unsure} We are checking, so that it does not happen twice."


def _accepted(
    row: Row, it: str, events: list[ReceivedEvent], *, is_email: bool, may_read: bool
) -> str:
    if row.is_disputed:
        return f"We sent {it}, but a later check suggests that it did not go through."
    if row.is_undone:
        to_whom = " for at least one recipient" if ", " in row.intent.recipient else ""
        then = " We are putting that right." if row.case else ""
        return f"Our provider took {it}, but then reported that it failed{to_whom}.{then}"
    if not is_email:
        return f"Our provider has accepted {it}. It may take some time to take effect."
    names_people = row.refused_recipients or any(event.recipient for event in events)
    # What became of a blind copy is not the customer's to hear.
    blind = _blind_copies(row.intent) if names_people else set()
    refused = [name for name in row.refused_recipients if name.lower() not in (blind or ())]
    if refused:
        whom = ", ".join(refused) if may_read and blind is not None else "at least one recipient"
        return f"We sent {it}, but it was refused for {whom}."
    deliveries = {e.delivery for e in events if e.recipient.lower() not in (blind or ())}
    is_to_several = row.intent.recipient.count(", ") > len(blind or ())
    to_whom = " for at least one recipient" if is_to_several else ""
    if Delivery.BOUNCED in deliveries:
        return (
            f"We sent {it}, but it came back undelivered{to_whom}. Could you confirm the address?"
        )
    if deliveries & {Delivery.DELIVERED, Delivery.COMPLAINED}:
        return f"The receiving mail server took {it}{to_whom}. Please also look in spam."
    return f"Our mail provider has accepted {it}. We have no confirmation of delivery yet."


def _blind_copies(intent: Intent) -> set[str] | None:
    """None if nobody can tell, or if everyone is one and so the customer is among them."""
    if not intent.has_payload:
        return None
    mail = view.read(payloads.body(intent))
    blind = {address.mailbox.lower() for address in mail.bcc}
    return blind if len(blind) < len(mail.recipients) else None
