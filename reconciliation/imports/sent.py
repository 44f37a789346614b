"""What a row asked of its provider, and when: as much of it as an export can show."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from uuid import UUID

from ledger import replay_cover
from ledger.access import payloads
from ledger.models import Attempt, Intent
from ledger.providers.kit.email import view, words
from ledger.providers.kit.stripe.operation import Operation
from reconciliation.comparisons.rows import PAYLOADS_AT_ONCE
from reconciliation.comparisons.sends import Span
from reconciliation.files import readings


class Mail(NamedTuple):
    recipients: frozenset[str]
    subject: str

    @classmethod
    def of(cls, recipients: frozenset[str], subject: str) -> "Mail":
        # Logs unfold, trim and sometimes fail to decode a subject.
        subject = unicodedata.normalize("NFC", words.decode(subject))
        return cls(recipients, " ".join(subject.casefold().split()))


def mails(intents: Sequence[Intent]) -> dict[UUID, Mail]:
    """For the rows that are mail, and still have their content."""
    found = {}
    for intent_id, body in _bodies(intents, "email"):
        mail = view.read(body)
        found[intent_id] = Mail.of(readings.mailboxes(mail.recipients), mail.subject)
    return found


def of_other_sorts(intents: Sequence[Intent], kinds: Sequence[str]) -> set[UUID]:
    """The Stripe rows that make none of these, as a refund or a capture makes no payment."""
    paths = ((each, Operation.read(body).path) for each, body in _bodies(intents, "stripe"))
    return {each for each, path in paths if path.removeprefix("/v1/") not in kinds}


def spans(intent: Intent, attempts: Iterable[Attempt]) -> list[Span]:
    """When these requests may have left, and any that a restore lost."""
    found = [(a.claimed_at, a.ended_at or a.lease_until) for a in attempts]
    if intent.restored_at and replay_cover.may_lack_attempts(intent):
        found.append((intent.created_at, intent.restored_at))
    return found


def _bodies(intents: Sequence[Intent], kind: str) -> Iterable[tuple[UUID, bytes]]:
    ids = [intent.id for intent in intents if intent.channel.adapter.payload_kind == kind]
    for start in range(0, len(ids), PAYLOADS_AT_ONCE):
        for intent_id, body in payloads.bodies(ids[start : start + PAYLOADS_AT_ONCE]).items():
            if body:
                yield intent_id, body.encode()
