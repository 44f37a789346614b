"""What to tell a customer. It claims no more than the row's state and evidence show."""

from collections.abc import Iterable

from console.pages.intent.guidance import Row
from ledger.providers.kit.events import Delivery
from ledger.states import State
from reconciliation.models import Finding, Notice


def wording(row: Row, notices: Iterable[Notice], *, may_read: bool = True) -> str:
    intent = row.intent
    is_email = intent.channel.adapter.payload_kind == "email"
    it = ("our message" if is_email else "the request") + (
        f" about {intent.reference}" if intent.reference else ""
    )
    if hasattr(intent, "replaced_by"):
        return f"We had the wrong address for {it}. We have arranged for it to go to the new one."
    if intent.state == State.ACCEPTED and row.refused_recipients and not may_read:
        return f"We sent {it}, but it was refused for at least one recipient."
    if intent.state == State.ACCEPTED:
        return _accepted(row, it, is_email, {notice.delivery for notice in notices})
    if row.is_found_accepted:
        return f"Our latest check suggests that {it} went through. We will not send it again."
    if not intent.in_doubt:
        return {
            State.QUEUED: f"We have not sent {it} yet. It is waiting to go.",
            State.IN_FLIGHT: f"We are sending {it} now.",
            State.FAILED: f"We were not able to send {it}. We are looking into why.",
            State.CLOSED: f"We did not send {it}, and we will not be sending it.",
        }[State(intent.state)]
    unsure = f"We cannot confirm whether {it} went through."
    if intent.state == State.CLOSED:
        return f"{unsure} We will not send it again, so please tell us if it has not arrived."
    if intent.state != State.UNKNOWN:
        return f"{unsure} We are trying once more. Please tell us if it reaches you twice."
    found = (
        {
            Finding.ACCEPTED: " Our first check suggests that it did.",
            Finding.NOT_ACCEPTED: " Our first check suggests that it did not.",
        }.get(Finding(row.evidence.finding), "")
        if row.evidence
        else ""
    )
    return f"{unsure}{found} We are checking before we try again, so that it does not happen twice."


def _accepted(row: Row, it: str, is_email: bool, deliveries: set[str]) -> str:
    if not is_email:
        return f"Our provider has accepted {it}. It may take some time to take effect."
    if row.refused_recipients:
        return f"We sent {it}, but it was refused for {', '.join(row.refused_recipients)}."
    to_whom = " for at least one recipient" if ", " in row.intent.recipient else ""
    if Delivery.BOUNCED in deliveries:
        return (
            f"We sent {it}, but it came back undelivered{to_whom}. Could you confirm the address?"
        )
    if deliveries & {Delivery.DELIVERED, Delivery.COMPLAINED}:
        return f"The receiving mail server took {it}{to_whom}. Please also look in spam."
    return f"Our mail provider has accepted {it}. We have no confirmation of delivery yet."
