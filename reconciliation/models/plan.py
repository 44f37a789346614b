from datetime import datetime

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from ledger.actors import Actor
from ledger.models import Intent, Service
from ledger.models.fields import EncryptedText
from ledger.states import ClosedReason
from reconciliation.models.decision import Reviewed


class PlanStep(models.TextChoices):
    """What a plan does to one row."""

    MARK_ACCEPTED = "mark_accepted", "Mark accepted"
    FAIL_AND_RETRY = "fail_and_retry", "Mark failed, then retry"
    MARK_FAILED = "mark_failed", "Mark failed"
    REPLAY = "replay", "Replay under the same key"
    RESEND_AT_RISK = "resend_at_risk", "Resend at risk"
    CLOSE = "close", "Close without sending"
    RETRY = "retry", "Retry failed rows"


SENDING_STEPS = (PlanStep.FAIL_AND_RETRY, PlanStep.REPLAY, PlanStep.RESEND_AT_RISK, PlanStep.RETRY)


class Plan(Reviewed):
    """Decisions for a frozen list of rows, approved once and carried out in stages."""

    class Status(models.TextChoices):
        DRAFT = "draft", "Preview"
        AWAITING_APPROVAL = "awaiting_approval", "Awaiting approval"
        RUNNING = "running", "Running"
        PAUSED = "paused", "Paused"
        DONE = "done", "Done"
        CANCELLED = "cancelled", "Cancelled"
        REJECTED = "rejected", "Rejected"
        LAPSED = "lapsed", "Lapsed"
        WITHDRAWN = "withdrawn", "Withdrawn"

    service = models.ForeignKey(Service, models.PROTECT)
    incident = models.ForeignKey("Incident", models.PROTECT, null=True, related_name="plans")
    created_by = models.TextField()
    credential = models.JSONField(
        default=dict, db_default={}, help_text="What it was submitted with."
    )
    created_at = models.DateTimeField(db_default=Now())
    list_sha256 = models.CharField(max_length=64)
    needs_second_person = models.BooleanField()
    reason = EncryptedText(default="")
    sends_per_second = models.FloatField(default=20)
    closed_reason = models.CharField(
        max_length=32, db_default=ClosedReason.ABANDONED, default=ClosedReason.ABANDONED
    )

    status = models.CharField(max_length=20, choices=Status, default=Status.DRAFT)
    status_reason = EncryptedText(default="")
    run_through = models.PositiveIntegerField(default=0, help_text="The last place of this stage.")
    errors_seen = models.PositiveIntegerField(default=0, help_text="When a person last went on.")
    next_send_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Plan {self.id}"

    def get_absolute_url(self) -> str:
        return reverse("plan", args=[self.id])

    @property
    def author(self) -> Actor:
        return Actor.parse(self.created_by, credential=self.credential)

    @property
    def asked_at(self) -> datetime:
        """When its list was frozen, since that is what grows stale."""
        return self.created_at

    @property
    def approved_by(self) -> str:
        return self.reviewed_by if self.run_through else ""

    @property
    def has_ended(self) -> bool:
        live = (self.Status.DRAFT, self.Status.AWAITING_APPROVAL, self.Status.RUNNING)
        return self.status not in (*live, self.Status.PAUSED)

    @property
    def is_discarded(self) -> bool:
        """It ended as a preview. Submitting takes a reason."""
        return self.status == self.Status.CANCELLED and not self.reason

    @property
    def status_in_words(self) -> str:
        return "Discarded" if self.is_discarded else self.get_status_display()


class PlanItem(models.Model):
    class Outcome(models.TextChoices):
        WAITING = "waiting"
        DONE = "done"
        SKIPPED = "skipped"

    plan = models.ForeignKey(Plan, models.PROTECT, related_name="items", db_index=False)
    intent = models.ForeignKey(Intent, models.PROTECT, related_name="+", db_index=False)
    version = models.PositiveIntegerField()
    step = models.CharField(
        max_length=16, choices=PlanStep, help_text="Empty if skipped in the preview."
    )
    place = models.PositiveIntegerField()
    outcome = models.CharField(max_length=8, choices=Outcome)
    why_skipped = EncryptedText(default="")

    class Meta:
        constraints = [models.UniqueConstraint(name="plan_places", fields=["plan", "place"])]
        indexes = [
            models.Index(name="plan_items_of_intent", fields=["intent"]),
            models.Index(
                name="plan_next", fields=["plan", "place"], condition=Q(outcome="waiting")
            ),
            models.Index(
                name="plan_sent",
                fields=["intent", "plan"],
                condition=Q(outcome="done", step__in=SENDING_STEPS),
            ),
        ]
