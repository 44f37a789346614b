from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ledger.models import Service


class Token(models.Model):
    """A bearer token for a service or a person. Only its hash is kept."""

    name = models.CharField(max_length=64)
    digest = models.CharField(max_length=64, unique=True)
    service = models.ForeignKey(Service, models.PROTECT, null=True, related_name="tokens")
    person = models.ForeignKey(User, models.PROTECT, null=True, related_name="tokens")
    created_at = models.DateTimeField(db_default=Now())
    last_used_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="token_has_one_holder",
                condition=Q(service=None, person__isnull=False)
                | Q(person=None, service__isnull=False),
            )
        ]

    def __str__(self) -> str:
        return f"{self.service or self.person}/{self.name}"


class SpentForm(models.Model):
    """A confirmation form that has been submitted, so that a double click acts once."""

    id = models.UUIDField(primary_key=True)
    at = models.DateTimeField(db_default=Now())


class SavedView(models.Model):
    """A person's own name for a set of the queue's filters."""

    person = models.ForeignKey(User, models.CASCADE, related_name="saved_views")
    name = models.CharField(max_length=40)
    query = models.TextField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(name="view_names", fields=["person", "name"])]
