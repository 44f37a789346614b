from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q

from ledger.models import Channel, Intent, Service

_OPEN = Q(closed_at=None)


class Failure(models.Model):
    """Who answers for a failed row. It describes the row's latest failure; history has the rest."""

    intent = models.OneToOneField(Intent, models.PROTECT, primary_key=True)
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False, db_constraint=False)
    owner = models.ForeignKey(User, models.PROTECT, null=True, db_index=False, related_name="+")
    opened_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True, help_text="When it stopped being work.")
    dismissed_at = models.DateTimeField(null=True)
    dismissed_by = models.TextField(default="")
    reason = models.TextField(default="", help_text="Why it was dismissed.")

    class Meta:
        indexes = [
            models.Index(name="failure_open", fields=["intent"], condition=_OPEN),
            models.Index(name="failure_by_owner", fields=["owner", "intent"], condition=_OPEN),
            models.Index(name="failure_by_channel", fields=["channel"], condition=_OPEN),
        ]

    def __str__(self) -> str:
        return f"Failure {self.intent_id}"


class FailureRota(models.Model):
    """Apart from the cases' rota, so that failures do not change whose turn it is for a case."""

    service = models.OneToOneField(Service, models.CASCADE, primary_key=True)
    turns = models.BigIntegerField(default=0)
