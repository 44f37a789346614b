from datetime import datetime

from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Now

from ledger.actors import Actor
from ledger.models import Intent
from ledger.models.fields import EncryptedText, salt
from reconciliation.models.evidence import Evidence


class Action(models.TextChoices):
    MARK_ACCEPTED = "mark_accepted", "Mark accepted"
    MARK_FAILED = "mark_failed", "Mark failed"
    REPLAY = "replay", "Replay under the same key"
    RESEND_AT_RISK = "resend_at_risk", "Resend at risk"
    HOLD = "hold", "Hold"
    CLOSE = "close", "Close without sending"
    REOPEN = "reopen", "Reopen"
    REPLACE = "replace", "Send to another address"
    RELEASE = "release", "Release"
    DECLINE = "decline", "Decline"
    SAME_ACTION = "same_action", "Close as the same action"


# For a row that waits for approval.
ANSWERS = (Action.RELEASE, Action.DECLINE, Action.SAME_ACTION)
# These send something, or tell a caller that it may.
SENDS = (Action.REPLAY, Action.RESEND_AT_RISK, Action.MARK_FAILED, Action.REPLACE)


class Status(models.TextChoices):
    APPLIED = "applied", "Applied"
    AWAITING_APPROVAL = "awaiting_approval", "Awaiting approval"
    REJECTED = "rejected", "Rejected"
    LAPSED = "lapsed", "Lapsed"
    WITHDRAWN = "withdrawn", "Withdrawn"


class Reviewed(models.Model):
    """What a decision and a plan share: each may wait for a second person."""

    reviewed_by = models.TextField(default="", help_text="Who ended the wait for approval.")
    review_credential = models.JSONField(default=dict, db_default={})
    reviewed_at = models.DateTimeField(null=True)
    review_reason = EncryptedText(default="")

    class Meta:
        abstract = True


class Decision(Reviewed):
    """Who chose what, why, on which evidence, and who approved."""

    intent = models.ForeignKey(Intent, models.PROTECT, related_name="decisions")
    version = models.PositiveIntegerField(help_text="Of the row, as the decider saw it.")
    action = models.CharField(max_length=16, choices=Action)
    evidence = models.ForeignKey(Evidence, models.PROTECT, null=True, db_index=False)
    reason = EncryptedText()
    decided_by = models.TextField()
    credential = models.JSONField(
        default=dict, db_default={}, help_text="What the decider acted with."
    )
    decided_at = models.DateTimeField(db_default=Now())
    needs_approval = models.BooleanField()
    hold_until = models.DateTimeField(null=True)
    closed_reason = models.CharField(max_length=32, default="")
    replace_to = models.TextField(default="")
    # Places and not addresses, so that there is nothing to erase.
    corrected = models.JSONField(
        null=True, help_text="The places of the wrong addresses among the mail's recipients."
    )
    plan = models.ForeignKey("Plan", models.PROTECT, null=True, related_name="decisions")
    status = models.CharField(max_length=20, choices=Status)
    salt = salt()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                name="one_request_awaits_approval",
                fields=["intent"],
                condition=Q(status=Status.AWAITING_APPROVAL),
            ),
            models.CheckConstraint(
                name="decisions_say_who_and_why", condition=~Q(reason="") & ~Q(decided_by="")
            ),
            models.CheckConstraint(
                name="decisions_cite_evidence",
                condition=Q(evidence__isnull=False)
                | Q(action__in=[Action.HOLD, Action.REOPEN, Action.REPLACE, *ANSWERS]),
            ),
            models.CheckConstraint(
                name="approval_takes_a_second_person",
                condition=~Q(status=Status.APPLIED, needs_approval=True)
                | ~Q(reviewed_by="") & ~Q(reviewed_by=F("decided_by")),
            ),
        ]

    @property
    def author(self) -> Actor:
        return Actor.parse(self.decided_by, credential=self.credential)

    @property
    def asked_at(self) -> datetime:
        return self.decided_at

    @property
    def service_id(self) -> int:
        return self.intent.service_id

    @property
    def approved_by(self) -> str | None:
        return self.reviewed_by if self.status == Status.APPLIED and self.needs_approval else None


class Replacement(models.Model):
    """Ties an email that was addressed wrongly to the one that went in its place."""

    original = models.OneToOneField(
        Intent, models.PROTECT, primary_key=True, related_name="replaced_by"
    )
    intent = models.OneToOneField(Intent, models.PROTECT, related_name="replaces")
    decision = models.OneToOneField(Decision, models.PROTECT)
