"""What to tell a customer. It claims no more than the row's state and evidence show."""

from collections.abc import Iterable

from console.pages.intent.guidance import Row
from ledger import twins
from ledger.access import payloads
from ledger.models import Intent
from ledger.providers.kit.email import view
from ledger.providers.kit.events import Delivery
from ledger.states import State
from reconciliation.evidence import provider_events
from reconciliation.models import Finding, Notice

PAYMENT_REQUIRED = 402


def wording(row: Row, notices: Iterable[Notice], *, may_read: bool = True) -> str:
    intent = row.intent
    is_email = intent.channel.adapter.payload_kind == "email"
    it = ("our message" if is_email else "the request") + (
        f" about {intent.reference}" if intent.reference else ""
    )
    if hasattr(intent, "replaced_by"):
        return _replaced(intent.replaced_by.intent, it)
    if intent.state == State.ACCEPTED:
        return _accepted(row, it, list(notices), is_email=is_email, may_read=may_read)
    if row.is_found_accepted:
        return f"Our latest check suggests that {it} went through. We will not send it again."
    if intent.in_doubt:
        return _in_doubt(row, it)
    if intent.state in (State.FAILED, State.CLOSED) and (twin := _stand_in(intent)):
        return wording(Row(twin), provider_events.about(twin)[:100], may_read=False)
    if intent.state == State.FAILED and _was_declined(intent):
        return f"The bank declined the payment for {it}. Could you try another way to pay?"
    if row.is_dismissed:
        return f"We were not able to send {it}, and we are not planning to try again."
    return {
        State.QUEUED: f"We have not sent {it} yet. It is waiting to go.",
        State.IN_FLIGHT: f"We are sending {it} now.",
        State.FAILED: f"We were not able to send {it}. We are looking into why.",
        State.CLOSED: f"We did not send {it}, and we will not be sending it.",
    }[State(intent.state)]


def _replaced(replacement: Intent, it: str) -> str:
    while hasattr(replacement, "replaced_by"):
        replacement = replacement.replaced_by.intent
    since = wording(Row(replacement), provider_events.about(replacement)[:100], may_read=False)
    return f"We had the wrong address for {it}, and have corrected it. {since.replace(it, 'it')}"


def _stand_in(intent: Intent) -> Intent | None:
    twin = Intent.objects.filter(id__in=twins.stand_ins([intent], even_failed=False).values())
    return twin.exclude(state__in=[State.FAILED, State.CLOSED]).first()


def _was_declined(intent: Intent) -> bool:
    """Other providers use this status for our own unpaid bill."""
    is_stripe = intent.channel.provider == "stripe"
    return is_stripe and (intent.result or {}).get("status") == PAYMENT_REQUIRED


def _in_doubt(row: Row, it: str) -> str:
    state = row.intent.state
    finding = None if row.is_contradicted or not row.evidence else row.evidence.finding
    if finding == Finding.ACCEPTED:
        return f"Our check shows that {it} went through. We will not send it again."
    if finding == Finding.NOT_ACCEPTED:
        then = {
            State.UNKNOWN: "We are deciding how to put that right.",
            State.CLOSED: "We will not be sending it.",
        }.get(State(state), "We are sending it again.")
        return f"Our check shows that {it} did not go through. {then}"
    unsure = f"We cannot confirm whether {it} went through."
    if state == State.CLOSED:
        return f"{unsure} We will not send it again, so please tell us if it has not arrived."
    if state != State.UNKNOWN:
        return f"{unsure} We are trying once more. Please tell us if it reaches you twice."
    return f"{unsure} We are checking before we try again, so that it does not happen twice."


def _accepted(row: Row, it: str, notices: list[Notice], *, is_email: bool, may_read: bool) -> str:
    if row.is_disputed:
        return f"We sent {it}, but a later check suggests that it did not go through."
    if not is_email:
        return f"Our provider has accepted {it}. It may take some time to take effect."
    names_people = row.refused_recipients or any(notice.recipient for notice in notices)
    # What became of a blind copy is not the customer's to hear.
    blind = _blind_copies(row.intent) if names_people else set()
    refused = [name for name in row.refused_recipients if name.lower() not in (blind or ())]
    if refused:
        whom = ", ".join(refused) if may_read and blind is not None else "at least one recipient"
        return f"We sent {it}, but it was refused for {whom}."
    deliveries = {n.delivery for n in notices if n.recipient.lower() not in (blind or ())}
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
