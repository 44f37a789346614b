from django.db import models
from django.db.models.functions import Now
from django.urls import reverse

from ledger.models import Channel
from ledger.models.fields import EncryptedBytes, EncryptedText


class Import(models.Model):
    """A provider's activity export. The file is kept only until it is applied; its hash stays."""

    channel = models.ForeignKey(Channel, models.PROTECT)
    filename = EncryptedText()
    sha256 = models.CharField(max_length=64)
    content = EncryptedBytes(null=True)
    uploaded_by = models.TextField()
    uploaded_at = models.DateTimeField(db_default=Now())
    applied_at = models.DateTimeField(null=True)
    is_listed = models.BooleanField(db_default=False, help_text="Read from the provider's API.")
    comparison = models.JSONField(null=True, help_text="Its figures, once it is recorded.")
    progress = models.TextField(db_default="", help_text="How far its reading has got.")
    withdrawn_at = models.DateTimeField(null=True)
    withdrawn_by = models.TextField(db_default="")
    withdrawal_reason = EncryptedText(db_default="")

    def get_absolute_url(self) -> str:
        return reverse("import", args=[self.id])

    def get_confirm_url(self) -> str:
        return reverse("probable_matches", args=[self.id])

    @property
    def discrepancy_count(self) -> int:
        return sum(self.comparison["counts"].values()) if self.comparison else 0

    @property
    def source(self) -> str:
        return f"{self.filename} (SHA-256 {self.sha256})"
