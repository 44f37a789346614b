from django.db import models
from django.db.models.functions import Now

from ledger.models import Intent


class PendingErasure(models.Model):
    """A row to erase once it settles. It does not say whose it is."""

    intent = models.OneToOneField(Intent, models.PROTECT, primary_key=True, related_name="+")
    asked_by = models.TextField()
    asked_at = models.DateTimeField(db_default=Now())
    reason = models.TextField()
