from django.db import models

from ledger.models import Channel, History, Service


class Callback(models.Model):
    """The channel on which a service is told of its rows' outcomes."""

    service = models.OneToOneField(Service, models.CASCADE, primary_key=True)
    channel = models.OneToOneField(Channel, models.PROTECT)


class PendingCallback(models.Model):
    """An outcome whose callback is not yet recorded. A trigger adds it with the transition."""

    history = models.OneToOneField(
        History, models.DO_NOTHING, primary_key=True, db_constraint=False
    )
    intent_id = models.UUIDField(null=True, help_text="To find a routine entry by.")

    class Meta:
        db_table = "reconciliation_untold"
