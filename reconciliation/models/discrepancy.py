from typing import Self

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from ledger.formats import money
from ledger.models import Channel, Intent
from ledger.models.fields import EncryptedText

_UNEXPLAINED = Q(needs_a_case=True, is_retracted=False, explained_at=None)


class DiscrepancyKind(models.TextChoices):
    TWICE = "twice", "Done twice"
    AMOUNT_DIFFERS = "amount_differs", "The amount differs"
    UNDONE = "undone", "Failed at the provider"
    NOT_AT_PROVIDER = "not_at_provider", "Not at the provider"
    NOT_IN_LEDGER = "not_in_ledger", "Not in the ledger"


class Discrepancies(models.QuerySet["Discrepancy"]):
    def unexplained(self) -> Self:
        return self.filter(_UNEXPLAINED)


class Discrepancy(models.Model):
    """One difference between the ledger and the provider, however many comparisons find it.

    It holds ids, times and amounts, and nothing about a person.
    """

    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False)
    identity = models.CharField(max_length=64, help_text="The same in every comparison.")
    kind = models.CharField(max_length=16, choices=DiscrepancyKind)
    intent = models.ForeignKey(Intent, models.PROTECT, null=True, related_name="discrepancies")
    words = models.TextField()
    provider_id = models.TextField(default="")
    at = models.DateTimeField(null=True, help_text="Of the provider's line, or else of the row.")
    amount = models.DecimalField(max_digits=27, decimal_places=9, null=True)
    currency = models.CharField(max_length=3, default="")
    ledger_amount = models.DecimalField(max_digits=27, decimal_places=9, null=True)
    ledger_currency = models.CharField(max_length=3, default="")
    found_at = models.DateTimeField(db_default=Now())
    needs_a_case = models.BooleanField(default=True)
    is_retracted = models.BooleanField(default=False, help_text="Its imports were all withdrawn.")
    explained_at = models.DateTimeField(null=True)
    explained_by = models.TextField(default="")
    explanation = EncryptedText(default="")

    objects = Discrepancies.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_of_each_discrepancy", fields=["channel", "identity"])
        ]
        indexes = [
            models.Index(
                name="discrepancy_unexplained", fields=["channel", "at"], condition=_UNEXPLAINED
            )
        ]

    def get_absolute_url(self) -> str:
        if self.intent_id:
            return reverse("intent", args=[self.intent_id])
        return reverse("discrepancy", args=[self.id])

    @property
    def money(self) -> str:
        return "" if self.amount is None else money.in_words(self.amount, self.currency)

    @property
    def ledger_money(self) -> str:
        amount = self.ledger_amount
        return "" if amount is None else money.in_words(amount, self.ledger_currency)

    @property
    def is_unexplained(self) -> bool:
        return self.needs_a_case and not (self.is_retracted or self.explained_at)


class Listing(models.Model):
    """A discrepancy as one comparison found it."""

    file = models.ForeignKey("Import", models.PROTECT, related_name="listings")
    discrepancy = models.ForeignKey(Discrepancy, models.PROTECT, related_name="listings")
    line = models.PositiveIntegerField(null=True)


class DailyComparison(models.Model):
    """How far a channel has been compared with the records that its provider lists."""

    channel = models.OneToOneField(Channel, models.CASCADE, primary_key=True, related_name="+")
    since = models.DateTimeField()
    through = models.DateTimeField()
    next_at = models.DateTimeField()
    problem = models.TextField(default="", help_text="Why the latest one could not be made.")
