from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from ledger.models import Channel, Intent, Service
from ledger.models.fields import EncryptedText


class Incident(models.Model):
    """Cases with one cause, or a duplicate that happened."""

    # Cases with one cause belong together while no more than this passes between them.
    GAP = timedelta(minutes=15)
    # With no new case for this long, rows are no longer said to be becoming unknown.
    LATELY = timedelta(minutes=5)

    class Kind(models.TextChoices):
        OUTAGE = "outage", "Outage"
        DUPLICATE = "duplicate", "Duplicate"
        WRONGLY_FAILED = "wrongly_failed", "Accepted after being marked failed"

    kind = models.CharField(max_length=16, choices=Kind)
    service = models.ForeignKey(Service, models.PROTECT)
    channel = models.ForeignKey(Channel, models.PROTECT)
    intent = models.ForeignKey(Intent, models.PROTECT, null=True, related_name="incidents")
    decision = models.ForeignKey(
        "Decision", models.PROTECT, null=True, help_text="The decision that let it happen."
    )
    summary = EncryptedText()
    opened_at = models.DateTimeField(db_default=Now())
    cause = models.CharField(max_length=16, default="")
    last_case_at = models.DateTimeField(null=True)
    acknowledged_by = models.TextField(default="")
    acknowledged_at = models.DateTimeField(null=True)
    resolved_at = models.DateTimeField(null=True)
    is_retracted = models.BooleanField(db_default=False, help_text="Its evidence was withdrawn.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_incident_of_a_kind_per_intent",
                fields=["intent", "kind"],
                condition=Q(intent__isnull=False),
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("incident", args=[self.id])


class KeptTally(models.Model):
    """A large outage's figures, as a worker last counted them. Nothing is decided on them."""

    incident = models.OneToOneField(Incident, models.CASCADE, primary_key=True, related_name="+")
    at = models.DateTimeField()
    # Not jsonb, which would sort the keys of figures that are in order.
    figures = EncryptedText()
