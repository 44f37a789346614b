from django.db import models

from ledger.models.channel import Channel
from ledger.models.intent import Intent


class Unanswered(models.Model):
    """A request whose caller may not know what came of it, and so may send it under a new key."""

    intent = models.ForeignKey(Intent, models.PROTECT, related_name="+", db_index=False)
    channel = models.ForeignKey(
        Channel, models.PROTECT, related_name="+", db_index=False, db_constraint=False
    )
    key = models.CharField(max_length=255, help_text="The request's, which may not be the row's.")
    content_key = models.CharField(max_length=80)
    awaited_until = models.DateTimeField(
        null=True, help_text="Its caller may be answered until then. Empty once it was not."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(name="unanswered_once_per_key", fields=["intent", "key"])
        ]
        indexes = [
            models.Index(name="unanswered_by_content", fields=["channel", "content_key"]),
            models.Index(name="unanswered_by_key", fields=["channel", "key"]),
        ]
