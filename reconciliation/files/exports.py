"""The providers' own exports: how each is recognised, and what its columns and statuses mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ledger.providers import resend, sendgrid
from reconciliation.files import columns
from reconciliation.files.tables import Table
from reconciliation.models import Finding


@dataclass(frozen=True)
class Export:
    """Columns and statuses are spelled as `columns.plain` gives them."""

    provider: str
    label: str
    # Columns that no other file has together.
    signature: str
    # Each role's column, or the first that is there of several.
    roles: dict[str, str]
    # Any other status is inconclusive.
    accepted: str
    # Columns that are read along with a role's own.
    beside: dict[str, str] = field(default_factory=dict)
    tag: str = ""
    # How its ids begin, where another of the provider's exports has the same columns.
    id_prefixes: tuple[str, ...] = ()
    # The sorts of record that it holds, as `Provider.kind_of` names them.
    kinds: tuple[str, ...] = ()

    def guess(self, header: Sequence[str], sample: Sequence[Sequence[str]]) -> dict[str, int]:
        names = list(map(columns.plain, header))
        chosen: dict[str, int] = {}
        for role, wanted in self.roles.items():
            if present := [names.index(name) for name in wanted.split() if name in names]:
                chosen[role] = present[0]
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
        "Stripe's export of refunds",
        signature="createddateutc amount currency status",
        id_prefixes=("re_", "pyr_"),
        kinds=("refunds",),
        roles={
            "provider_id": "id refundid",
            "time": "createddateutc createdutc",
            "recipient": "customeremail customerid",
            "status": "status",
        },
        beside={"recipient": "customerid"},
        tag="oncewardintentmetadata",
        accepted="succeeded pending requiresaction refunded",
    ),
    Export(
        "stripe",
        "Stripe's export of payments",
        signature="createddateutc amount currency status",
        kinds=("charges", "payment_intents"),
        roles={
            "provider_id": "id",
            "time": "createddateutc createdutc",
            "recipient": "customeremail customerid",
            "status": "status",
            "about": "description invoiceid",
        },
        beside={"provider_id": "paymentintentid", "recipient": "customerid"},
        tag="oncewardintentmetadata",
        # Not "failed": the customer can still pay a payment intent whose charge has failed.
        accepted="paid succeeded refunded partiallyrefunded",
    ),
)


def recognise(table: Table) -> Export | None:
    names = {columns.plain(name).replace("createdutc", "createddateutc") for name in table.header}
    at = columns.named(table.header, "provider_id")[:1]
    ids = [cells[at[0]] for _, cells in table.lines[:20]] if at else []
    for export in EXPORTS:
        has_its_ids = not export.id_prefixes or any(i.startswith(export.id_prefixes) for i in ids)
        if names.issuperset(export.signature.split()) and has_its_ids:
            return export
    return None
