from django.db import models


class Secret(models.Model):
    """A credential, encrypted with a key that is not in the database."""

    name = models.CharField(max_length=128, unique=True)
    sealed = models.TextField()
    changed_at = models.DateTimeField()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class ContentKey(models.Model):
    """One that content is encrypted with. It is kept for as long as the ledger."""

    number = models.PositiveIntegerField(primary_key=True)
    wrapped = models.TextField(help_text="The key, encrypted with the store's.")
    reached = models.JSONField(
        db_default={}, help_text="In each table, the last row that is encrypted with it."
    )
    covers_everything = models.BooleanField(db_default=False)
