from django.db import models
from guardian.models import UserObjectPermissionBase


class Service(models.Model):
    """A team's area, and the unit of permission."""

    name = models.CharField(max_length=64, unique=True)
    content_retention = models.DurationField(null=True, help_text="Empty means for ever.")
    record_retention_years = models.PositiveSmallIntegerField(default=3)
    legal_hold = models.BooleanField(default=False)
    members_read_content = models.BooleanField(default=True, help_text="Or only its readers do.")
    retired = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["name"]
        permissions = [("support", "Support"), ("owner", "Owner"), ("reader", "Reader")]

    def __str__(self) -> str:
        return self.name


class ServiceRole(UserObjectPermissionBase):
    """guardian's record that a person holds a role in a service."""

    content_object = models.ForeignKey(Service, models.CASCADE, related_name="roles")

    def __str__(self) -> str:
        return f"{self.user} as {self.permission.codename} of {self.content_object}"
