"""What the rule for look-alikes remembers about a row's answer."""

from django.db import models
from django.db.models import Q

from ledger.models.channel import Channel
from ledger.models.intent import Intent


class OwedAnswer(models.Model):
    """A row whose caller wants its outcome, and has not been given it.

    It is written with the row and removed as the outcome leaves, so a crash leaves it standing.
    """

    intent = models.OneToOneField(Intent, models.PROTECT, primary_key=True, related_name="+")
    awaited_until = models.DateTimeField(
        null=True, help_text="Until then a door may still hand the outcome to its caller."
    )


class Alias(models.Model):
    """The key of a look-alike that was given a row's answer. It then names that row too."""

    channel = models.ForeignKey(
        Channel, models.PROTECT, related_name="+", db_index=False, db_constraint=False
    )
    key = models.CharField(max_length=255)
    intent = models.ForeignKey(Intent, models.PROTECT, related_name="+", db_index=False)
    is_presumed_retry = models.BooleanField(
        help_text="Its row had no answer yet, or had given none."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_alias_per_key", fields=["channel", "key"]),
            models.UniqueConstraint(
                name="one_further_key", fields=["intent"], condition=Q(is_presumed_retry=True)
            ),
        ]
