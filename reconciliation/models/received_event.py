from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ledger.models import Channel, Intent


class ReceivedEvent(models.Model):
    """An event that a provider sent. Delivery is a fact of its own, apart from acceptance."""

    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False)
    event_id = models.CharField(max_length=255)
    intent = models.ForeignKey(Intent, models.PROTECT, null=True, related_name="received_events")
    kind = models.CharField(max_length=255)
    delivery = models.CharField(max_length=16)
    provider_id = models.CharField(max_length=255)
    recipient = models.CharField(max_length=320)
    occurred_at = models.DateTimeField()
    received_at = models.DateTimeField(db_default=Now())

    class Meta:
        db_table = "reconciliation_notice"
        constraints = [models.UniqueConstraint(name="event_once", fields=["channel", "event_id"])]
        indexes = [
            models.Index(name="notice_unmatched", fields=["provider_id"], condition=Q(intent=None)),
            models.Index(
                name="notice_undelivered",
                fields=["received_at"],
                condition=Q(delivery__in=["bounced", "failed"]),
            ),
        ]


class Nonce(models.Model):
    """A signature that does not cover its event, with the one event that it was seen on."""

    signature = models.CharField(max_length=128, primary_key=True)
    event_sha256 = models.CharField(max_length=64)
    at = models.DateTimeField(db_default=Now())
