from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from ledger.models import Intent, Service
from ledger.models.fields import EncryptedText


class InboxEntry(models.Model):
    """One thing that one person is told, about one row or many. History is the record."""

    class Kind(models.TextChoices):
        ASSIGNED = "assigned", "Assigned"
        ESCALATED = "escalated", "Escalated"
        APPROVAL_REQUESTED = "approval_requested", "Approval asked"
        APPROVED = "approved", "Approved"
        REJECTED = "rejected", "Rejected"
        LAPSED = "lapsed", "Lapsed"
        MENTIONED = "mentioned", "Mentioned"

    person = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    kind = models.CharField(max_length=20, choices=Kind)
    by = models.TextField()
    text = EncryptedText(help_text="The reason, or the comment.")
    noun = models.TextField(help_text="What it counts, in the singular.")
    count = models.PositiveIntegerField()
    intent = models.ForeignKey(
        Intent, models.PROTECT, null=True, related_name="+", help_text="Of many, the latest."
    )
    decision = models.ForeignKey("Decision", models.PROTECT, null=True, related_name="+")
    plan = models.ForeignKey("Plan", models.PROTECT, null=True, related_name="+")
    list_path = models.TextField(help_text="Where many are listed, if not in the usual place.")
    at = models.DateTimeField(db_default=Now())
    read_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="inbox_by_time", fields=["person", "at", "id"]),
            models.Index(
                name="inbox_unread", fields=["person", "service"], condition=Q(read_at=None)
            ),
        ]

    def get_absolute_url(self) -> str:
        if self.plan_id:
            return reverse("plan", args=[self.plan_id])
        if self.count > 1 or not self.intent_id:
            is_work = self.kind in (self.Kind.ASSIGNED, self.Kind.ESCALATED)
            usual = reverse("queue", query={"view": "mine"}) if is_work else reverse("approvals")
            return self.list_path or usual
        if self.kind == self.Kind.APPROVAL_REQUESTED and self.decision_id:
            return reverse("approval", args=[self.decision_id])
        return reverse("intent", args=[self.intent_id])

    @property
    def headline(self) -> str:
        """Onceward's own words and a number, so that it is safe to mail."""
        many = f"{self.count:,} {self.noun}s" if self.count > 1 else ""
        some, yours = many or f"a {self.noun}", f"Your {many or self.noun}"
        was = "were" if many else "was"
        return {
            "assigned": f"You were given {some}",
            "escalated": f"{some.capitalize()} {was} escalated to you",
            "approval_requested": f"You were asked to approve {some}",
            "approved": f"{yours} {was} approved",
            "rejected": f"{yours} {was} rejected",
            "lapsed": f"{yours} lapsed",
            "mentioned": "You were mentioned",
        }[self.kind]


class InboxByEmail(models.Model):
    """A person's wish to be told by email too."""

    person = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    next_mail_at = models.DateTimeField(db_default=Now())


class UnmailedEntry(models.Model):
    """Apart from its entry, so that mailing never locks a row that a worker is adding to."""

    entry = models.ForeignKey(InboxEntry, models.CASCADE, related_name="+")
    wish = models.ForeignKey(InboxByEmail, models.DO_NOTHING, db_constraint=False)
