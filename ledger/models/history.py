"""History, the log of repeats, and heartbeats."""

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ledger import actors
from ledger.models.channel import Channel
from ledger.models.fields import EncryptedText, salt
from ledger.models.intent import Intent
from ledger.models.service import Service

BY_A_PERSON = actors.names_a_person("actor")


class Event(models.TextChoices):
    RECORDED = "recorded", "Recorded"
    CLAIMED = "claimed", "Claimed"
    ACCEPTED = "accepted", "Accepted"
    REFUSED = "refused", "Refused by the provider"
    EXHAUSTED = "exhausted", "Attempts used up"
    UNKNOWN = "unknown", "Outcome unknown"
    LEASE_EXPIRED = "lease_expired", "Lease expired"
    LATE_ANSWER = "late_answer", "Late answer"
    HANDED = "handed", "Refusal handed to its caller"
    UNDONE = "undone", "Failed later by the provider"
    BOUNCED = "bounced", "Bounced"
    ASKED_ABOUT = "asked_about", "Held for approval"
    RELEASED = "released", "Released"
    DECLINED = "declined", "Declined"
    SAME_ACTION = "same_action", "Closed as the same action"
    RETRIED = "retried", "Retried"
    RETRY_REFUSED = "retry_refused", "Retry refused"
    RETRY_STOPPED = "retry_stopped", "Retry stopped"
    CANCELLED = "cancelled", "Cancelled"
    EXPIRED = "expired", "Expired"
    KEY_RELEASED = "key_released", "Key released"
    PERMITTED = "permitted", "One more attempt permitted"
    PERMIT_LAPSED = "permit_lapsed", "Permit lapsed"
    MARKED_FAILED = "marked_failed", "Marked failed"
    CLOSED = "closed", "Closed in doubt"
    REOPENED = "reopened", "Reopened"
    CASE_OPENED = "case_opened", "Case opened"
    ASSIGNED = "assigned", "Case changed"
    ESCALATED = "escalated", "Escalated"
    EVIDENCE = "evidence", "Evidence recorded"
    EVIDENCE_WITHDRAWN = "evidence_withdrawn", "Evidence withdrawn"
    PROOF_WITHDRAWN = "proof_withdrawn", "In doubt again"
    DECIDED = "decided", "Decision applied"
    DECISION_REFUSED = "decision_refused", "Decision refused"
    APPROVAL_REQUESTED = "approval_requested", "Approval requested"
    APPROVED = "approved", "Approved"
    REJECTED = "rejected", "Rejected"
    WITHDRAWN = "withdrawn", "Request withdrawn"
    LAPSED = "lapsed", "Request lapsed"
    INCIDENT = "incident", "Incident opened"
    ACKNOWLEDGED = "acknowledged", "Acknowledged"
    NOTE = "note", "Note"
    COMMENTED = "commented", "Comment"
    ATTACHED = "attached", "File attached"
    DISMISSED = "dismissed", "Dismissed"
    IMPORTED = "imported", "File imported"
    IMPORT_WITHDRAWN = "import_withdrawn", "Import withdrawn"
    COMPARED = "compared", "Compared with the provider"
    DISCREPANCY = "discrepancy", "Discrepancy found"
    PLAN = "plan", "Plan"
    READ = "content_read", "Content read"
    ERASURE_ASKED = "erasure_asked", "To be erased once settled"
    ERASED = "erased", "Content erased"
    TEXT_ERASED = "text_erased", "Personal text erased"
    PAYLOAD_REMOVED = "payload_removed", "Sensitive payload removed"
    PRESUMED = "presumed", "Presumed to have been sent"
    RESTORED = "restored", "Restored from a backup"
    RECOVERED = "recovered", "Database recovered"
    POLICY = "policy", "Policy changed"
    PAUSED = "paused", "Channel paused"
    RESUMED = "resumed", "Channel resumed"


class Entry(models.Model):
    """Who did what, when and why."""

    id = models.BigAutoField(primary_key=True)
    at = models.DateTimeField(db_default=Now())
    version = models.PositiveIntegerField(null=True)
    event = models.CharField(max_length=32)
    from_state = models.CharField(max_length=16, db_default="")
    to_state = models.CharField(max_length=16, db_default="")
    actor = models.TextField()
    reason = EncryptedText(db_default="")
    detail = models.JSONField(default=dict)

    class Meta:
        abstract = True

    @property
    def label(self) -> str:
        if self.event == Event.PLAN:
            return f"Plan {self.detail['plan']} {self.detail['verb']}"
        return Event(self.event).label


class History(Entry):
    """A stored entry. It is written in the transaction of the change, and only erasure edits it."""

    # No foreign key checks: each would take a row lock, and writers would queue for two of them.
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    channel = models.ForeignKey(
        Channel, models.PROTECT, null=True, db_index=False, db_constraint=False
    )
    intent = models.ForeignKey(
        Intent,
        models.PROTECT,
        null=True,
        related_name="history",
        db_index=False,
        db_constraint=False,
    )
    salt = salt()

    class Meta:
        indexes = [
            models.Index(name="history_of_intent", fields=["intent", "version"]),
            models.Index(
                name="history_by_person", fields=["actor", "at", "id"], condition=BY_A_PERSON
            ),
            models.Index(name="history_by_time", fields=["at", "id"]),
            models.Index(
                name="history_of_note",
                fields=["event", "at", "id"],
                condition=~Q(event__in=["recorded", "claimed", "accepted"]),
            ),
        ]


class RoutineEntry(Entry):
    """An entry that a view derives from an intent or its attempt, and that is not stored again.

    Those are a row's recording, first claim and acceptance, at versions 1 to 3, where no person
    acted. Each has a view of its own, since PostgreSQL would sort a union of them whole.
    """

    service = models.ForeignKey(Service, models.DO_NOTHING, related_name="+")
    channel = models.ForeignKey(Channel, models.DO_NOTHING, related_name="+")
    intent = models.ForeignKey(Intent, models.DO_NOTHING, related_name="+")

    class Meta:
        abstract = True
        managed = False


class RecordedEntry(RoutineEntry):
    pass


class ClaimedEntry(RoutineEntry):
    pass


class AcceptedEntry(RoutineEntry):
    pass


ROUTINE: tuple[type[RecordedEntry | ClaimedEntry | AcceptedEntry], ...] = (
    RecordedEntry,
    ClaimedEntry,
    AcceptedEntry,
)
AnyEntry = History | RecordedEntry | ClaimedEntry | AcceptedEntry


class Suppression(models.Model):
    """A repeat submission, answered from the ledger."""

    intent = models.ForeignKey(Intent, models.PROTECT, related_name="suppressions")
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False, db_constraint=False)
    at = models.DateTimeField(db_default=Now(), db_index=True)
    caller = models.TextField()
    run_id = models.TextField()
    outcome = models.CharField(
        max_length=16, help_text="The row's state then, or a refusal's code."
    )
    # A receipt holds the provider's reply, which may be erased. Its hash may not.
    next_action = models.CharField(max_length=16, help_text="Empty for a refusal.")
    returned_sha256 = models.CharField(max_length=64)
    is_look_alike = models.BooleanField(
        db_default=False, help_text="It had the row's content, and not its name."
    )
    count = models.PositiveIntegerField(db_default=1, help_text="Only 429s share an entry.")
    last_at = models.DateTimeField(null=True, help_text="Of several.")
    salt = salt()


class Heartbeat(models.Model):
    """When a background job last finished, so that an empty queue can be believed."""

    name = models.CharField(max_length=32, primary_key=True)
    at = models.DateTimeField()
