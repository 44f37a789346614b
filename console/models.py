"""The console's tables: credentials, what pages remember, and the hash chain over history."""

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ledger.models import Service
from ledger.models.fields import EncryptedText


class Token(models.Model):
    """A bearer token for a service or a person. Only its hash is kept."""

    name = models.CharField(max_length=64)
    digest = models.CharField(max_length=64, unique=True)
    service = models.ForeignKey(Service, models.PROTECT, null=True, related_name="tokens")
    person = models.ForeignKey(User, models.PROTECT, null=True, related_name="tokens")
    channel_ids = ArrayField(models.BigIntegerField(), null=True, help_text="Empty means all.")
    made_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", help_text="Empty from the command line."
    )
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


class LentPassword(models.Model):
    """A password that an admin reset for someone, and so knows, until its holder changes it.

    One that was chosen through an admin's link counts too: the admin could have used the link.
    """

    person = models.OneToOneField(User, models.CASCADE, primary_key=True)
    made_by = models.ForeignKey(User, models.PROTECT, related_name="+")


class Invitation(models.Model):
    """A link with which a person sets their password. Only its hash is kept."""

    person = models.OneToOneField(User, models.CASCADE)
    made_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    replaces = models.CharField(max_length=64, help_text="A mark of the password at the time.")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Password link for {self.person}"


class Applied(models.Model):
    """When a file last stated a person, service or channel, or a field that it may omit."""

    part = models.TextField(primary_key=True)
    through = models.BigIntegerField(help_text="The audit log's last entry at the time.")


class SpentForm(models.Model):
    """A form that has been submitted, so that a double click acts once."""

    id = models.UUIDField(primary_key=True)
    went_to = EncryptedText(db_default="", help_text="Empty until it has been acted on.")
    at = models.DateTimeField(db_default=Now())


class SavedView(models.Model):
    """A person's own name for a set of the queue's filters."""

    person = models.ForeignKey(User, models.CASCADE, related_name="saved_views")
    name = models.CharField(max_length=40)
    query = EncryptedText()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(name="view_names", fields=["person", "name"])]


class Preference(models.Model):
    person = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    time_zone = models.CharField(max_length=64)


class Viewer(models.Model):
    """Someone who has a row's page open."""

    person = models.ForeignKey(User, models.CASCADE, related_name="+")
    intent_id = models.UUIDField()
    at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(name="viewers", fields=["intent_id", "person"])]


class Identity(models.Model):
    """Who a person is at the identity provider."""

    person = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(name="identities", fields=["issuer", "subject"])]

    def __str__(self) -> str:
        return f"{self.person} at {self.issuer}"


class Unsealed(models.Model):
    """Entries of one statement that have committed, and are not yet in the chain."""

    kind = models.PositiveSmallIntegerField()
    entry_ids = ArrayField(models.TextField())
    at = models.DateTimeField(db_default=Now())


class Seals(models.Model):
    """The places of consecutive entries in the hash chain. A row for each would cost twice this."""

    position = models.BigIntegerField(primary_key=True, help_text="Of the first.")
    kinds = ArrayField(models.SmallIntegerField())
    entry_ids = ArrayField(models.TextField())
    digests = models.BinaryField()
    marks = models.BinaryField()


class Erasure(models.Model):
    """A signed list of the entries that lost some text, each with its digest before and after.

    Until it is signed, which must be before it commits, the gate lets its transaction edit text.
    """

    at = models.DateTimeField(db_default=Now())
    by = models.TextField()
    entries = models.TextField(default="[]", help_text="JSON, as it was signed.")
    key = models.CharField(max_length=64, default="")
    signature = models.CharField(max_length=128, default="")

    class Meta:
        indexes = [models.Index(name="erasure_unsigned", fields=["id"], condition=Q(signature=""))]


class Checkpoint(models.Model):
    """The chain's link at a position, signed with a key that the database does not hold."""

    position = models.BigIntegerField(primary_key=True)
    link = models.CharField(max_length=64)
    at = models.DateTimeField()
    key = models.CharField(max_length=64)
    signature = models.CharField(max_length=128)


class Verification(models.Model):
    at = models.DateTimeField(db_default=Now())
    by = models.TextField()
    entries = models.BigIntegerField()
    problem = models.TextField(default="")
