from django.db import models

from ledger.models import Intent
from ledger.models.fields import EncryptedBytes, EncryptedText


class Attachment(models.Model):
    """A file on a row. Its history entry says who attached it, and keeps its hash for ever."""

    intent = models.ForeignKey(Intent, models.PROTECT, related_name="attachments")
    name = EncryptedText()
    media_type = models.CharField(max_length=32)
    sha256 = models.CharField(max_length=64)
    data = EncryptedBytes()
