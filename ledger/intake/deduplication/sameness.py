"""Comparing a submission's content with that of the row which has its name."""

from dataclasses import replace
from typing import Any

from ledger.access import payloads
from ledger.errors import InvalidPayload
from ledger.formats import documents
from ledger.intake import names, submissions
from ledger.intake.submissions import Submission
from ledger.models import Intent
from ledger.providers.caller import QUALIFIERS


def is_same(holder: Intent, submission: Submission) -> bool:
    is_exact = holder.fingerprint == submission.fingerprint
    if (holder.content_hash or holder.fingerprint) == submission.content_hash:
        return is_exact or submission.likeness.is_certain
    # Only a caller's calls are hashed differently by what their client states about them.
    stored = _payload(holder) if submission.channel.is_callers else None
    if stored is None:
        return is_exact
    labels = ("reference", "purpose", "recipient")
    if not submission.channel.key_from and any(
        getattr(holder, label) != getattr(submission, label) for label in labels
    ):
        return False
    both = [
        submissions.without_may_differ(submission.sent, p)
        for p in (stored, submission.sent.payload)
    ]
    for name in QUALIFIERS:
        if any(documents.at(payload, f"/{name}") is None for payload in both):
            both = [documents.without(payload, f"/{name}") for payload in both]
    return documents.by_value(both[0]) == documents.by_value(both[1])


def is_identical(holder: Intent, submission: Submission) -> bool:
    """Even in what was declared free to differ."""
    sent = submission.sent.model_copy(update={"may_differ": []})
    return is_same(holder, replace(submission, sent=sent, content_hash=""))


def has_other_text(holder: Intent, submission: Submission) -> bool:
    """Whether their one key may come of two texts that are equal only as numbers."""
    if not submission.name.longer_key:
        return False
    both = [_payload(holder), submission.sent.payload]
    try:
        return names.has_other_text(*(names.values(p, submission.channel.key_from) for p in both))
    except InvalidPayload:
        # The holder's payload is gone.
        return True


def is_correction(holder: Intent, submission: Submission) -> bool:
    return not (is_same(holder, submission) or has_other_text(holder, submission))


def is_same_mail(holder: Intent, submission: Submission) -> bool:
    """Whatever its recipients. The holder's payload is not needed, and may be gone."""
    if not holder.recipient:
        return False
    payload = {**submission.sent.payload, "to": holder.recipient.split(", ")}
    sent = submission.sent.model_copy(update={"payload": payload})
    try:
        return is_same(
            holder, submissions.prepare(sent, channel=submission.channel, key=holder.key)
        )
    except InvalidPayload:
        return False


def _payload(holder: Intent) -> Any:
    body = payloads.body(holder)
    return documents.load(body) if body else None
