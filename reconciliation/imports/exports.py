"""The providers' own exports: how each is recognised, and what its columns and statuses mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ledger.providers import resend, sendgrid
from reconciliation.imports import columns
from reconciliation.models import Finding


@dataclass(frozen=True)
class Export:
    """Columns and statuses are spelled as `columns.plain` gives them."""

    provider: str
    label: str
    # Columns that no other file has together.
    signature: str
    roles: dict[str, str]
    # Any other status is inconclusive.
    accepted: str
    # Columns that are read along with a role's own.
    beside: dict[str, str] = field(default_factory=dict)
    tag: str = ""

    def guess(self, header: Sequence[str], sample: Sequence[Sequence[str]]) -> dict[str, int]:
        names = list(map(columns.plain, header))
        chosen = {role: names.index(name) for role, name in self.roles.items() if name in names}
        # By name only: a provider's own ids, and ids in a subject, can look just like ours.
        tags = [names.index(self.tag)] if self.tag in names else []
        if tags := tags + columns.named(header, "identifier"):
            chosen["identifier"] = max(
                tags, key=lambda at: sum(bool(columns.INTENT_ID.search(row[at])) for row in sample)
            )
        for role, at in columns.guess(header, sample).items():
            if role != "identifier" and at not in chosen.values():
                chosen.setdefault(role, at)
        return chosen

    def meaning(self, status: str) -> Finding:
        is_listed = columns.plain(status) in self.accepted.split()
        return Finding.ACCEPTED if is_listed else Finding.INCONCLUSIVE

    def was_not_sent(self, status: str, beside: str) -> bool:
        """Whether the provider took it and then sent nothing, whatever the status usually means."""
        return self.provider == "sendgrid" and sendgrid.was_not_sent(status.casefold(), beside)

    def id_of_the_send(self, own: str, beside: str) -> str:
        """The id that the request was answered with, so that one effect never has two."""
        if self.provider == "sendgrid":
            return own or sendgrid.id_of_the_send(beside)
        # A payment intent's line goes by the id of its charge.
        return beside or own


EXPORTS = (
    Export(
        "resend",
        "Resend's export of emails",
        signature="id createdat to lastevent",
        roles={
            "provider_id": "id",
            "time": "createdat",
            "recipient": "to",
            "subject": "subject",
            "status": "lastevent",
        },
        beside={"recipient": "cc bcc"},
        accepted=" ".join(map(columns.plain, resend.AFTER_ACCEPTANCE)),
    ),
    Export(
        "ses",
        "Amazon SES's export of messages",
        signature="messageid sendtimestamp destination lastdeliveryevent",
        roles={
            "provider_id": "messageid",
            "time": "sendtimestamp",
            "recipient": "destination",
            "subject": "subject",
            "status": "lastdeliveryevent",
        },
        accepted="send delivery permanentbounce transientbounce undeterminedbounce complaint",
    ),
    Export(
        "sendgrid",
        "SendGrid's export of activity",
        signature="processed event recvmessageid email",
        roles={
            "provider_id": "recvmessageid",
            "time": "processed",
            "recipient": "email",
            "subject": "subject",
            "status": "event",
        },
        beside={"provider_id": "messageid", "status": "reason"},
        tag="uniqueargs",
        accepted=" ".join(map(columns.plain, sendgrid.AFTER_ACCEPTANCE)),
    ),
    Export(
        "stripe",
        "Stripe's export of payments",
        signature="createddateutc amount currency status",
        roles={
            "provider_id": "id",
            "time": "createddateutc",
            "recipient": "customeremail",
            "status": "status",
        },
        beside={"provider_id": "paymentintentid", "recipient": "customerid"},
        tag="oncewardintentmetadata",
        # Not "failed": the customer can still pay a payment intent whose charge has failed.
        accepted="paid succeeded refunded partiallyrefunded",
    ),
)


def recognise(header: Sequence[str]) -> Export | None:
    names = set(map(columns.plain, header))
    return next((export for export in EXPORTS if names.issuperset(export.signature.split())), None)
