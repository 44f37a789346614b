from django.db import models
from django.db.models.functions import Now

from ledger.models import Intent
from ledger.models.fields import EncryptedText


class PendingErasure(models.Model):
    """A row to erase once it settles."""

    intent = models.OneToOneField(Intent, models.PROTECT, primary_key=True, related_name="+")
    name = EncryptedText(db_default="", help_text="To remove from what is typed until then.")
    asked_by = models.TextField()
    asked_at = models.DateTimeField(db_default=Now())
    reason = EncryptedText()
