from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from ledger.models import Intent
from ledger.models.fields import EncryptedText, salt


class Finding(models.TextChoices):
    ACCEPTED = "accepted", "Accepted"
    NOT_ACCEPTED = "not_accepted", "Proven not accepted"
    NOTHING_FOUND = "nothing_found", "Nothing found"
    INCONCLUSIVE = "inconclusive", "Inconclusive"


class Origin(models.TextChoices):
    """Who vouches for it. A file has passed through a person's hands, so it is their word."""

    PERSON = "person", "A person's check"
    IMPORT = "import", "An imported file"
    LATE_ANSWER = "late_answer", "Late answer"
    LOOK_UP = "look_up", "Look-up"
    EVENT = "event", "Provider event"
    CALLER = "caller", "The caller's own records"

    @classmethod
    def of_the_provider(cls) -> list["Origin"]:
        return [cls.LATE_ANSWER, cls.LOOK_UP, cls.EVENT, cls.CALLER]


class Resemblance(models.TextChoices):
    """Why an import's finding is inconclusive, where no line names the row."""

    PROBABLE = "probable", "Probable match, for a person to confirm"
    CONTESTED = "contested", "Like a line, but not a probable match"
    OUT_OF_SIGHT = "out_of_sight", "The file could not have shown it"


class EvidenceManager(models.Manager["Evidence"]):
    def get_queryset(self) -> models.QuerySet["Evidence"]:
        # Whoever reads a step must know whether it still counts.
        return super().get_queryset().select_related("withdrawal")


class Evidence(models.Model):
    """One reconciliation step."""

    intent = models.ForeignKey(Intent, models.PROTECT, related_name="evidence")
    after_attempt = models.PositiveIntegerField()
    finding = models.CharField(max_length=16, choices=Finding)
    origin = models.CharField(max_length=16, choices=Origin)
    source = EncryptedText()
    note = EncryptedText()
    provider_id = models.TextField(default="")
    several_matches = models.BooleanField(default=False, help_text="Each bears the row's tag.")
    file = models.ForeignKey("Import", models.PROTECT, null=True, related_name="evidence")
    resemblance = models.CharField(max_length=16, choices=Resemblance, db_default="", default="")
    # Apart from `provider_id`, which look-ups and events would follow to a proof.
    probable_id = models.TextField(db_default="", default="")
    lines = models.TextField(db_default="", help_text="Where an imported file speaks of the row.")
    recorded_by = models.TextField()
    recorded_at = models.DateTimeField(db_default=Now())
    salt = salt()

    objects = EvidenceManager()

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(
                name="evidence_by_provider_id", fields=["provider_id"], condition=~Q(provider_id="")
            ),
        ]

    @property
    def is_conclusive(self) -> bool:
        return self.finding in (Finding.ACCEPTED, Finding.NOT_ACCEPTED)

    @property
    def is_a_persons_word(self) -> bool:
        return self.origin not in Origin.of_the_provider()

    @property
    def is_withdrawn(self) -> bool:
        return hasattr(self, "withdrawal")


class Withdrawal(models.Model):
    """Takes a step back. The step itself stays on record."""

    evidence = models.OneToOneField(Evidence, models.PROTECT, primary_key=True)
    reason = EncryptedText()
    withdrawn_by = models.TextField()
    withdrawn_at = models.DateTimeField(db_default=Now())
