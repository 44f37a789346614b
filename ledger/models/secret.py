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
