from django.db import models
from django.db.models.functions import Now
from django.urls import reverse

from ledger.models.fields import EncryptedText
from ledger.models.intent import Intent
from ledger.models.service import Service


class Batch(models.Model):
    """A caller's name for many submissions, so that it can ask where it stood."""

    service = models.ForeignKey(Service, models.PROTECT, db_index=False)
    key = models.CharField(max_length=255)
    caller = models.TextField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(name="batch_keys", fields=["service", "key"])]

    def get_absolute_url(self) -> str:
        return reverse("batch", args=[self.id])


class BatchItem(models.Model):
    """An item's intent, or why it was refused. A corrected item takes its refusal's place."""

    batch = models.ForeignKey(
        Batch, models.PROTECT, related_name="items", db_index=False, db_constraint=False
    )
    identity = models.UUIDField(help_text="A hash of its channel and key.")
    key = models.CharField(max_length=255, help_text="Of a refused item. An intent has its own.")
    intent = models.ForeignKey(
        Intent, models.PROTECT, null=True, related_name="+", db_index=False, db_constraint=False
    )
    code = models.CharField(max_length=32, default="")
    detail = EncryptedText(default="")

    class Meta:
        constraints = [models.UniqueConstraint(name="batch_items", fields=["batch", "identity"])]
        indexes = [models.Index(name="batch_order", fields=["batch", "id"])]
