from django.db import models

from ledger.models import Channel, Intent


class LookUp(models.Model):
    """When the provider's records are next asked about a row."""

    intent = models.OneToOneField(Intent, models.CASCADE, primary_key=True, related_name="look_up")
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False, db_constraint=False)
    due_at = models.DateTimeField()
    was_asked_for = models.BooleanField(default=False, help_text="A person pressed Check now.")
    done = models.PositiveIntegerField(default=0)
    has_failed = models.BooleanField(db_default=False, help_text="The last one got no answer.")

    class Meta:
        indexes = [
            models.Index(name="look_up_due", fields=["due_at"]),
            models.Index(
                name="look_up_in_line", fields=["channel", "-was_asked_for", "done", "due_at"]
            ),
        ]


class LookUpTurn(models.Model):
    """A channel's lease for look-ups: one round at a time, and none while it is rate-limited."""

    channel = models.OneToOneField(Channel, models.CASCADE, primary_key=True)
    free_at = models.DateTimeField()
