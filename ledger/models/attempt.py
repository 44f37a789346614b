"""Attempts, with the permits that allow them and the destinations that they went to."""

from functools import cached_property, lru_cache
from typing import Any

from django.db import models
from django.db.models import Q

from ledger.models.channel import Channel
from ledger.models.fields import EncryptedObject, EncryptedText, salt
from ledger.models.intent import Intent
from ledger.providers.kit import keys
from ledger.providers.kit.verdict import Outcome, Stage

PARTLY_REFUSED = Q(outcome="accepted", refused_recipients__isnull=False)


class Route(models.TextChoices):
    REPLAY = "replay"
    RISK = "risk"


class Permit(models.Model):
    """Allows one more attempt on an intent in doubt. It is used once, and it expires."""

    intent = models.ForeignKey(Intent, models.PROTECT, related_name="permits")
    route = models.CharField(max_length=8, choices=Route)
    decision_id = models.BigIntegerField(unique=True)
    after_attempt = models.PositiveIntegerField()
    issued_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_live_permit",
                fields=["intent"],
                condition=Q(used_at=None, revoked_at=None),
            ),
            models.CheckConstraint(
                name="permit_ends_one_way", condition=Q(used_at=None) | Q(revoked_at=None)
            ),
        ]


class Destination(models.Model):
    """Where attempts went, and on which terms. Millions share one."""

    id = models.BigIntegerField(primary_key=True, help_text="From a hash of the rest.")
    account = models.TextField()
    address = models.TextField()
    guarantee = models.JSONField(help_text="The terms in force that decide a replay.")


@lru_cache(maxsize=1024)
def _destination(destination_id: int) -> Destination:
    return Destination.objects.get(id=destination_id)


class Attempt(models.Model):
    """One claim, and what came of it."""

    intent = models.ForeignKey(
        Intent, models.PROTECT, related_name="attempts", db_index=False, db_constraint=False
    )
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False, db_constraint=False)
    number = models.PositiveIntegerField()
    permit = models.ForeignKey(Permit, models.PROTECT, null=True, db_index=False)
    worker = models.TextField()
    claim_sha256 = models.CharField(max_length=64, db_default="", help_text="Of a caller's claim.")
    claimed_at = models.DateTimeField()
    lease_until = models.DateTimeField()
    destination = models.ForeignKey(
        Destination, models.PROTECT, related_name="+", db_index=False, db_constraint=False
    )
    key_since = models.PositiveIntegerField(
        db_default=1, help_text="The first attempt that carried its provider key. The gate sets it."
    )

    ended_at = models.DateTimeField(null=True)
    answered_at = models.DateTimeField(null=True, help_text="When its worker reported.")
    outcome = models.CharField(max_length=8, choices=[(o, o) for o in Outcome], db_default="")
    stage = models.CharField(max_length=16, choices=[(s, s.words) for s in Stage], db_default="")
    status = models.IntegerField(null=True)
    provider_id = models.TextField(db_default="")
    message_id = models.TextField(db_default="")
    stored_reply = EncryptedText(
        db_column="reply", db_default="", null=True, help_text="Null while its row's result has it."
    )
    error = EncryptedText(db_default="")
    refused_recipients = EncryptedObject(null=True)

    # Its places in history, where it stands for a `claimed` or an `accepted` entry.
    claim_entry_id = models.BigIntegerField(null=True)
    accept_entry_id = models.BigIntegerField(null=True)
    salt = salt()

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(name="attempt_numbers", fields=["intent", "number"]),
            models.UniqueConstraint(
                name="permit_is_single_use", fields=["permit"], condition=Q(permit__isnull=False)
            ),
            models.CheckConstraint(
                name="ended_attempts_have_an_outcome",
                condition=Q(ended_at=None, outcome="")
                | Q(ended_at__isnull=False, outcome__in=[str(o) for o in Outcome]),
            ),
            models.CheckConstraint(
                name="only_an_answer_is_proof",
                condition=Q(answered_at__isnull=False) | Q(outcome__in=["", "unknown"]),
            ),
        ]
        indexes = [
            models.Index(name="attempt_by_time", fields=["claimed_at"]),
            models.Index(
                name="attempt_ended", fields=["ended_at"], condition=Q(ended_at__isnull=False)
            ),
            models.Index(
                name="attempt_partly_refused", fields=["ended_at"], condition=PARTLY_REFUSED
            ),
            models.Index(
                name="attempt_open", fields=["channel", "lease_until"], condition=Q(ended_at=None)
            ),
            models.Index(
                name="attempt_by_provider_id", fields=["provider_id"], condition=~Q(provider_id="")
            ),
        ]

    @cached_property
    def reply(self) -> str:
        if self.stored_reply is None:
            return str((self.intent.result or {}).get("reply", ""))
        return str(self.stored_reply)

    @property
    def account(self) -> str:
        return _destination(self.destination_id).account

    @property
    def address(self) -> str:
        return _destination(self.destination_id).address

    @property
    def guarantee(self) -> Any:
        return _destination(self.destination_id).guarantee

    @property
    def provider_key(self) -> str:
        return keys.of(self.intent_id, self.key_since)

    @property
    def answered_late(self) -> bool:
        return bool(self.answered_at and self.ended_at and self.answered_at > self.ended_at)
