from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ledger.models import Channel, Intent, Service
from ledger.models.fields import EncryptedText


class Alerting(models.Model):
    """How a service's people are told, and past which figures."""

    service = models.OneToOneField(Service, models.CASCADE, primary_key=True)
    routes = models.JSONField(default=list, help_text="Tried in order: channel, format, from, to.")
    backlog = models.PositiveIntegerField(default=25)
    slow_after = models.DurationField(default=timedelta(hours=4))

    def __str__(self) -> str:
        return f"Alerts of {self.service}"


class Alert(models.Model):
    """A condition that needs people, from when it begins until it ends."""

    class Kind(models.TextChoices):
        INCIDENT = "incident", "Incident"
        UNACKNOWLEDGED = "unacknowledged", "Incident not acknowledged"
        DUPLICATE = "duplicate", "Duplicate"
        CRITICAL = "critical", "Critical case"
        PAUSED = "paused", "Channel paused"
        STALLED = "stalled", "Channel cannot send"
        BACKLOG = "backlog", "Growing backlog"
        OVERDUE = "overdue", "Overdue cases"
        SLOW = "slow", "Slow reconciliation"
        EXHAUSTED = "exhausted", "Retries exhausted"
        APPROVALS = "approvals", "Waiting for approval"
        REPEATS = "repeats", "Unusual repeats"
        SILENT = "silent", "Silent worker"

    service = models.ForeignKey(Service, models.PROTECT)
    channel = models.ForeignKey(Channel, models.PROTECT, null=True)
    kind = models.CharField(max_length=16, choices=Kind)
    about = models.TextField(help_text="Tells this condition from others of its kind.")
    summary = EncryptedText()
    path = models.TextField()
    opened_at = models.DateTimeField(db_default=Now())
    resolved_at = models.DateTimeField(null=True, db_index=True)
    folded_into = models.ForeignKey("self", models.PROTECT, null=True)
    message = models.ForeignKey(Intent, models.PROTECT, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="alert_once",
                fields=["service", "kind", "about"],
                condition=Q(resolved_at=None),
            )
        ]

    @property
    def is_urgent(self) -> bool:
        kind = self.Kind
        of_incidents = (kind.INCIDENT, kind.UNACKNOWLEDGED, kind.DUPLICATE)
        return self.kind in (*of_incidents, kind.CRITICAL, kind.PAUSED, kind.STALLED, kind.SILENT)


class PagerDutyAlert(models.Model):
    """What PagerDuty was last told of an alert, on one channel."""

    dedup_key = models.UUIDField(primary_key=True)
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="+")
    message = models.ForeignKey(Intent, models.PROTECT, related_name="+")
    is_open = models.BooleanField(default=True)
    repeats = models.PositiveIntegerField(default=0, help_text="Of an event that was lost.")

    class Meta:
        db_table = "reconciliation_page"
