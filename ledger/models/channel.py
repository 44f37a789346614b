"""Channels, and each one's sending state."""

from datetime import datetime, timedelta
from functools import cached_property

from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from ledger import db, providers
from ledger.formats import urls
from ledger.models.fields import EncryptedObject, EncryptedText
from ledger.models.service import Service
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.fields import SAVED
from ledger.providers.kit.guarantee import Guarantee
from ledger.providers.kit.provider import Provider


class Criticality(models.TextChoices):
    LOW = "low"
    STANDARD = "standard"
    CRITICAL = "critical"


class LookAlikes(models.TextChoices):
    ASK = "ask", "Ask a person"
    REPEAT = "repeat", "Answer it as a repeat"
    SEND = "send", "Send it"


class Channel(models.Model):
    """One way out: a provider, an account, that provider's guarantee, and a policy."""

    name = models.CharField(max_length=64, unique=True)
    service = models.ForeignKey(Service, models.PROTECT, related_name="channels")
    provider = models.CharField(max_length=32)
    # An address or a header can be a secret.
    settings = EncryptedObject()
    declared_guarantee = models.JSONField(null=True, blank=True)
    criticality = models.CharField(max_length=16, choices=Criticality)
    timeout = models.DurationField()
    lease = models.DurationField()
    settle_time = models.DurationField()
    review_within = models.DurationField()
    duplicate_window = models.DurationField(null=True, help_text="Empty means for ever.")
    max_attempts = models.PositiveIntegerField()
    retry_delay = models.DurationField()
    auto_replay = models.BooleanField()
    pause_after = models.PositiveIntegerField()
    concurrency = models.PositiveIntegerField()
    rate_limit = models.FloatField(null=True, help_text="Calls a second. Empty means no limit.")
    description = models.TextField(db_default="")
    look_here = models.TextField(db_default="", help_text="A link to the provider's log.")
    key_from = models.JSONField(default=list, db_default=[], help_text="Pointers into the payload.")
    earlier_key_from = models.JSONField(
        default=list,
        db_default=[],
        help_text="Each earlier `key_from` that may have named a row.",
    )
    repeat_within = models.DurationField(null=True, help_text="Empty means 20 hours.")
    look_alikes = models.CharField(
        max_length=8, choices=LookAlikes, default=LookAlikes.ASK, db_default=LookAlikes.ASK
    )
    amount_at = models.TextField(default="", db_default="", help_text="A pointer into the payload.")
    currency = models.CharField(max_length=3, default="", db_default="")
    approve_above = models.DecimalField(max_digits=27, decimal_places=9, null=True)
    budget_amount = models.DecimalField(max_digits=27, decimal_places=9, null=True)
    budget_actions = models.PositiveIntegerField(null=True)
    budget_per = models.DurationField(null=True, help_text="Empty means no budget.")
    sole_sender = models.BooleanField(
        default=False, db_default=False, help_text="Nothing else uses its provider's account."
    )
    sensitive = models.BooleanField(db_default=False)
    # Null follows ONCEWARD_PROXY, and an empty one goes direct.
    proxy = models.TextField(null=True)  # noqa: DJ001
    reuse_connections = models.BooleanField(null=True, help_text="Empty means no.")
    is_reserved = models.BooleanField(db_default=False, help_text="Only Onceward submits to it.")
    retired = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(name="lease_outlasts_call", condition=Q(lease__gt=F("timeout"))),
            models.CheckConstraint(
                name="duplicate_window_is_a_day_at_least",
                condition=Q(duplicate_window__gte=timedelta(hours=24)),
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("channel", args=[self.name])

    @cached_property
    def adapter(self) -> Provider:
        """The provider, set up with this channel's settings."""
        saved = providers.get(self.provider).model_validate(self.settings, context=SAVED)
        return saved.behind(self.proxy)

    @cached_property
    def guarantee(self) -> Guarantee:
        return self.adapter.guarantee(self.declared_guarantee)

    def destination(self) -> tuple[str, str]:
        """The account and address that an attempt records. Empty while a secret is missing."""
        try:
            return self.adapter.account(), urls.recorded(self.adapter.address())
        except NotConfigured:
            return "", ""

    @property
    def is_callers(self) -> bool:
        """Whether callers, and not workers, claim its rows."""
        return self.provider == "caller"

    @property
    def is_critical(self) -> bool:
        return self.criticality == Criticality.CRITICAL

    @property
    def has_limits(self) -> bool:
        return self.approve_above is not None or self.budget_per is not None

    @property
    def amount_pointer(self) -> str:
        return self.amount_at or self.adapter.amount_at


class Flow(models.Model):
    """Whether a channel is sending, and how fast. Its row lock serialises the channel's claims."""

    channel = models.OneToOneField(Channel, models.CASCADE, primary_key=True)
    unknowns_in_a_row = models.PositiveIntegerField(default=0)
    refusals_in_a_row = models.PositiveIntegerField(db_default=0, help_text="Of its credentials.")
    paused_at = models.DateTimeField(null=True)
    paused_by = models.TextField(default="")
    pause_reason = EncryptedText(default="")
    may_hold_repeats = models.BooleanField(
        default=False, db_default=False, help_text="It has not resumed since a restore forgot keys."
    )
    next_probe_at = models.DateTimeField(null=True, help_text="Empty when a person paused it.")
    probes = models.PositiveIntegerField(default=0)
    resumed_at = models.DateTimeField(null=True)
    next_slot_at = models.DateTimeField(null=True)
    known_database = models.TextField(
        db_column="site", default=db.identity, help_text="The database known to hold all its sends."
    )
    # Read with its lock, and not stored: the database's clock, and whether it has a `Stall`.
    asked_at: datetime
    has_stalled: bool


class Stall(models.Model):
    """A channel's run of failed claims. Apart from its flow, whose lock may be what failed."""

    channel = models.OneToOneField(Channel, models.CASCADE, primary_key=True, related_name="+")
    since = models.DateTimeField()
    last_at = models.DateTimeField()
    failures = models.PositiveIntegerField()
    cause = models.TextField()

    def __str__(self) -> str:
        return f"Every claim of a row fails ({self.cause})."


class ChannelTest(models.Model):
    """A test that a worker has been asked to run. It lasts only while someone waits for it."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+")
    checks = models.JSONField(null=True)
