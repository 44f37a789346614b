from datetime import datetime
from typing import Self

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.urls import reverse

from ledger.models import Channel, Intent, Service
from ledger.models.fields import EncryptedText

_OPEN = Q(closed_at=None)


class CaseKind(models.TextChoices):
    UNKNOWN = "unknown", "Unknown"
    FAILED = "failed", "Failed"
    APPROVAL = "approval", "Waits for approval"
    DISPUTED = "disputed", "Disputed"
    UNDONE = "undone", "Undone"
    PARTLY_REFUSED = "partly_refused", "Partly refused"
    AWAITING_CALLER = "awaiting_caller", "Awaiting its caller"
    DISCREPANCY = "discrepancy", "Discrepancy"


class Cause(models.TextChoices):
    NO_ANSWER = "no_answer", "The provider did not answer"
    UNCLEAR_ANSWER = "unclear_answer", "The provider answered with errors that prove nothing"
    LOST_WORKER = "lost_worker", "A worker stopped during its calls"
    LOST_CALLER = "lost_caller", "A caller stopped, or could not tell what came of its action"
    OWN_ERROR = "own_error", "What a caller called answered with an error"
    RESTORED = "restored", "The database was restored from a backup"


class Cases(models.QuerySet["Case"]):
    def open(self) -> Self:
        return self.filter(_OPEN)

    def of_doubt(self) -> Self:
        return self.filter(kind=CaseKind.UNKNOWN)


class Case(models.Model):
    """One piece of work for a person. It changes only under its intent's row lock, or its own.

    A row has at most one of each kind, which opens again if it is needed again, and one open.
    """

    kind = models.CharField(max_length=16, choices=CaseKind)
    intent = models.ForeignKey(
        Intent,
        models.PROTECT,
        null=True,
        related_name="cases",
        related_query_name="case",
        db_index=False,
    )
    discrepancy = models.OneToOneField(
        "Discrepancy", models.PROTECT, null=True, help_text="What it is about, if it has no row."
    )
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False, db_constraint=False)
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="cases")
    opened_at = models.DateTimeField()
    due_at = models.DateTimeField()
    escalated_at = models.DateTimeField(null=True)
    escalate_after = models.DateTimeField(
        null=True, help_text="For a case that was handed back when it was already overdue."
    )
    held_until = models.DateTimeField(null=True)
    rejected_by = models.TextField(db_default="", default="", help_text="Who turned down a send.")
    closed_at = models.DateTimeField(null=True, db_index=True)
    dismissed_at = models.DateTimeField(null=True)
    dismissed_by = models.TextField(db_default="", default="")
    dismissal_reason = EncryptedText(db_default="", default="")

    # Only for the kind `unknown`.
    cause = models.CharField(max_length=16, choices=Cause, db_default="", default="")
    incident = models.ForeignKey(
        "Incident", models.PROTECT, null=True, related_name="cases", db_index=False
    )
    needed_a_person = models.BooleanField(db_default=False, default=False)

    objects = Cases.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_case_of_a_kind", fields=["intent", "kind"]),
            models.CheckConstraint(
                name="a_case_has_one_subject",
                condition=Q(intent__isnull=False, discrepancy=None)
                | Q(intent=None, discrepancy__isnull=False, kind=CaseKind.DISCREPANCY),
            ),
            models.UniqueConstraint(name="one_open_case", fields=["intent"], condition=_OPEN),
        ]
        indexes = [
            models.Index(name="case_of_incident", fields=["incident", "intent"]),
            models.Index(
                name="case_of_incident_by_opening",
                fields=["incident", "opened_at"],
                condition=Q(incident__isnull=False),
            ),
            models.Index(name="case_by_opening", fields=["kind", "opened_at", "service"]),
            models.Index(
                name="case_by_age", fields=["kind", "opened_at", "service"], condition=_OPEN
            ),
            models.Index(
                name="case_to_count", fields=["service", "kind", "owner"], condition=_OPEN
            ),
            models.Index(name="case_open", fields=["due_at", "intent"], condition=_OPEN),
            models.Index(
                name="case_to_escalate", fields=["due_at"], condition=_OPEN & Q(escalated_at=None)
            ),
        ]

    def __str__(self) -> str:
        # The audit trail finds a change's row by this.
        return f"Case {self.intent_id}"

    def get_absolute_url(self) -> str:
        if self.intent_id:
            return reverse("intent", args=[self.intent_id])
        return reverse("discrepancy", args=[self.discrepancy_id])

    def is_held(self, now: datetime) -> bool:
        return self.held_until is not None and self.held_until > now


class Rota(models.Model):
    """How many cases a service has handed out, and so whose turn it is."""

    service = models.OneToOneField(Service, models.CASCADE, primary_key=True)
    turns = models.BigIntegerField(default=0)
