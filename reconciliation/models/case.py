from datetime import datetime

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.utils import timezone

from ledger.models import Channel, Intent, Service
from reconciliation.models.decision import Action, Decision


class Cause(models.TextChoices):
    NO_ANSWER = "no_answer", "The provider did not answer"
    UNCLEAR_ANSWER = "unclear_answer", "The provider answered with errors that prove nothing"
    LOST_WORKER = "lost_worker", "A worker stopped during its calls"
    LOST_CALLER = "lost_caller", "A caller stopped, or could not tell what came of its action"
    RESTORED = "restored", "The database was restored from a backup"


class Case(models.Model):
    """An unknown intent's owner, deadline and escalation. An intent has one for life."""

    intent = models.OneToOneField(Intent, models.PROTECT, primary_key=True)
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False, db_constraint=False)
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="cases")
    cause = models.CharField(max_length=16, choices=Cause)
    incident = models.ForeignKey(
        "Incident", models.PROTECT, null=True, related_name="cases", db_index=False
    )
    opened_at = models.DateTimeField()
    due_at = models.DateTimeField()
    escalated_at = models.DateTimeField(null=True)
    escalate_after = models.DateTimeField(
        null=True, help_text="For a case that was handed back when it was already overdue."
    )
    held_until = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True, db_index=True)
    needed_a_person = models.BooleanField(default=False)
    disregard_evidence_through = models.BigIntegerField(
        default=0, help_text="The evidence behind an acceptance that an owner took back."
    )

    class Meta:
        indexes = [
            models.Index(name="case_of_incident", fields=["incident", "intent"]),
            models.Index(name="case_by_opening", fields=["opened_at", "service"]),
            models.Index(
                name="case_by_age", fields=["opened_at", "service"], condition=Q(closed_at=None)
            ),
            models.Index(
                name="case_open", fields=["due_at", "intent"], condition=Q(closed_at=None)
            ),
            models.Index(
                name="case_to_escalate",
                fields=["due_at"],
                condition=Q(closed_at=None, escalated_at=None),
            ),
        ]

    def __str__(self) -> str:
        return f"Case {self.intent_id}"

    @property
    def hold(self) -> Decision | None:
        """The decision that holds it now."""
        if not self.is_held(timezone.now()):
            return None
        return self.intent.decisions.filter(action=Action.HOLD).last()

    def is_held(self, now: datetime) -> bool:
        return self.held_until is not None and self.held_until > now


class Rota(models.Model):
    """How many cases a service has handed out, and so whose turn it is."""

    service = models.OneToOneField(Service, models.CASCADE, primary_key=True)
    turns = models.BigIntegerField(default=0)
