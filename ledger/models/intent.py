import re
from datetime import datetime
from typing import TYPE_CHECKING

from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone

from ledger.formats.money import Amount
from ledger.models.channel import Channel
from ledger.models.fields import EncryptedText, Hash, Result, salt
from ledger.models.service import Service
from ledger.states import NEVER_DUE, SETTLED, Awaits, ClosedReason, State

if TYPE_CHECKING:
    from ledger.models.attempt import Attempt

# A hash or a UUID, which tells a person nothing.
_GENERATED = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Intent(models.Model):
    """One intended action under one key."""

    id = models.UUIDField(primary_key=True, help_text="UUIDv7, so ids sort by age.")
    service = models.ForeignKey(Service, models.PROTECT, db_index=False, db_constraint=False)
    channel = models.ForeignKey(Channel, models.PROTECT, db_index=False)
    # In byte order, so that its index also finds a key by its start.
    key = models.CharField(max_length=255, db_collation="C")
    holds_key = models.BooleanField(db_default=True)
    fingerprint = Hash(help_text="Tells a repeat from a reused key.")
    content_hash = Hash(null=True, help_text="What a look-alike shares, if not its fingerprint.")
    payload_sha256 = Hash()
    twin_hash = Hash(help_text="Empty without a reference.")
    reference = models.TextField()
    purpose = models.TextField()
    recipient = models.TextField()
    run_id = models.TextField()
    caller = models.TextField()
    traceparent = models.CharField(max_length=55, db_default="")
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    is_sensitive = models.BooleanField(db_default=False, help_text="As its channel was then.")
    follows = models.UUIDField(null=True, help_text="A row that the caller knowingly repeats.")
    summary = models.TextField(db_default="")
    amount = models.DecimalField(max_digits=27, decimal_places=9, null=True)
    currency = models.CharField(max_length=3, db_default="")
    may_state_an_amount = models.BooleanField(
        db_default=True, help_text="If not, an incident's sums need not decrypt its payload."
    )
    gist_is_content = models.BooleanField(
        db_default=False, help_text="The summary or the amount was taken from the payload."
    )

    state = models.CharField(max_length=16, choices=State, db_default=State.QUEUED)
    version = models.PositiveIntegerField(db_default=1)
    due_at = models.DateTimeField()
    put_off_from = models.DateTimeField(
        null=True, help_text="Its place in the queue, while it is put off because it cannot go."
    )
    attempt_count = models.PositiveIntegerField(db_default=0, help_text="The fencing token.")
    retried_after = models.PositiveIntegerField(
        db_default=0, help_text="Attempts up to this number no longer count to max_attempts."
    )
    in_doubt = models.BooleanField(db_default=False)
    cleared_through = models.PositiveIntegerField(
        db_default=0, help_text="Attempts up to this number were shown not accepted."
    )
    withdrawn_through = models.PositiveIntegerField(
        db_default=0, help_text="Attempts up to this number no longer prove an acceptance."
    )
    disregard_evidence_through = models.BigIntegerField(
        db_default=0, help_text="Evidence up to this id came before a reopening or a restore."
    )
    refusal_was_handed = models.BooleanField(
        db_default=False, help_text="A door told its caller that it failed, so nobody retries it."
    )
    bars_twins = models.BooleanField(
        db_default=False,
        help_text="It was sent again, or found accepted after failing. Its caller may not know.",
    )
    awaits = models.CharField(
        max_length=16,
        choices=Awaits,
        db_default="",
        default="",
        help_text="Why it waits for approval, or did until it was closed.",
    )
    resembles = models.UUIDField(
        null=True,
        help_text="The earlier row that it is asked about, waits behind or stands in for.",
    )
    is_second = models.BooleanField(
        db_default=False, default=False, help_text="A person said that it is a second action."
    )
    # These two are kept only on a channel with limits.
    units = models.DecimalField(
        max_digits=27, decimal_places=9, null=True, help_text="Its payload's own amount."
    )
    counted_at = models.DateTimeField(
        null=True, help_text="Its latest claim, from which it counts towards a budget."
    )
    result = Result(null=True)
    closed_reason = models.CharField(max_length=32, choices=ClosedReason, db_default="")
    settled_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)
    restored_at = models.DateTimeField(
        null=True, help_text="Until this time it may have had attempts that a restore lost."
    )
    entry_id = models.BigIntegerField(
        null=True, help_text="Its place in history, if it stands for its own `recorded` entry."
    )
    salt = salt()

    # Whether its summary has been blanked for a reader who may not see it.
    is_screened = False

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="nothing_goes_before_its_approval",
                condition=Q(awaits="")
                | Q(state=State.QUEUED, in_doubt=False, due_at=NEVER_DUE)
                | Q(state__in=[State.CLOSED, State.ACCEPTED]),
            ),
            models.UniqueConstraint(
                name="one_intent_per_live_key",
                fields=["key", "channel"],
                condition=Q(holds_key=True),
            ),
            models.CheckConstraint(name="state_is_known", condition=Q(state__in=State.values)),
            models.CheckConstraint(
                name="settled_rows_say_when",
                condition=Q(state__in=SETTLED, settled_at__isnull=False)
                | Q(~Q(state__in=SETTLED), settled_at__isnull=True),
            ),
            models.CheckConstraint(
                name="closed_rows_say_why",
                condition=Q(state=State.CLOSED, closed_reason__in=ClosedReason.values)
                | Q(~Q(state=State.CLOSED), closed_reason=""),
            ),
            models.CheckConstraint(
                name="doubt_matches_state",
                condition=~Q(state=State.UNKNOWN, in_doubt=False)
                & ~Q(state__in=[State.ACCEPTED, State.FAILED], in_doubt=True),
            ),
            models.CheckConstraint(
                name="erased_rows_stay_settled", condition=Q(erased_at=None) | Q(state__in=SETTLED)
            ),
            models.CheckConstraint(
                name="a_key_outlives_its_doubt",
                condition=Q(holds_key=True) | Q(state__in=SETTLED, in_doubt=False),
            ),
        ]
        indexes = [
            models.Index(name="intent_by_service", fields=["service", "id"]),
            models.Index(name="intent_by_time", fields=["created_at"]),
            # A routine row is never in it. `intent_due` has the queued rows.
            models.Index(
                name="intent_by_state",
                fields=["channel", "state", "id"],
                condition=Q(state__in=[State.FAILED, State.UNKNOWN, State.CLOSED])
                | Q(in_doubt=True),
            ),
            models.Index(
                name="intent_due", fields=["channel", "due_at"], condition=Q(state=State.QUEUED)
            ),
            models.Index(
                name="intent_put_off",
                fields=["twin_hash", "channel", "-in_doubt", "put_off_from"],
                condition=Q(put_off_from__isnull=False),
            ),
            models.Index(
                name="intent_expiring",
                fields=["expires_at"],
                condition=Q(state=State.QUEUED, expires_at__isnull=False),
            ),
            models.Index(
                name="intent_with_content",
                fields=["service", "settled_at"],
                condition=Q(settled_at__isnull=False, erased_at=None, in_doubt=False),
            ),
            models.Index(
                name="intent_by_amount", fields=["amount", "id"], condition=Q(amount__isnull=False)
            ),
            models.Index(
                name="intent_counted",
                fields=["channel", "caller", "counted_at"],
                condition=Q(counted_at__isnull=False),
            ),
            models.Index(Coalesce("content_hash", "fingerprint"), "id", name="intent_by_content"),
            models.Index(
                name="intent_by_released_key", fields=["key"], condition=Q(holds_key=False)
            ),
            models.Index(
                name="intent_twins", fields=["twin_hash", "settled_at"], condition=~Q(twin_hash="")
            ),
            # So that the checks on every submission and claim do not read an action's whole past.
            models.Index(
                name="intent_twins_in_the_way",
                fields=["twin_hash"],
                condition=~Q(twin_hash="")
                & (Q(state=State.IN_FLIGHT) | Q(in_doubt=True) | Q(bars_twins=True)),
            ),
        ]

    def __str__(self) -> str:
        return str(self.id)

    def get_absolute_url(self) -> str:
        return reverse("intent", args=[self.id])

    @property
    def provider_key(self) -> str:
        """The latest attempt's. Every attempt that was ever in doubt carried this one."""
        attempts = list(self.attempts.all())
        return attempts[-1].provider_key if attempts else str(self.id)

    @property
    def attempts_under_its_key(self) -> "list[Attempt]":
        attempts = list(self.attempts.all())
        return [attempt for attempt in attempts if attempt.key_since == attempts[-1].key_since]

    @property
    def title(self) -> str:
        if self.reference or not _GENERATED.search(self.key):
            return self.reference or self.key
        summary = self.summary if self.is_screened or not self.gist_is_content else ""
        when = f"{timezone.localtime(self.created_at):%d/%m %H:%M:%S}"
        return summary or f"{self.purpose or 'Request'} of {when}"

    @property
    def money(self) -> Amount | None:
        return None if self.amount is None else Amount.of(self.amount, self.currency)

    @property
    def is_unresolved(self) -> bool:
        return self.in_doubt and self.state != State.CLOSED

    @property
    def has_not_left(self) -> bool:
        return self.state in (State.QUEUED, State.FAILED) and not self.in_doubt

    @property
    def awaits_approval(self) -> bool:
        return self.state == State.QUEUED and bool(self.awaits)

    @property
    def waits_for_its_caller(self) -> bool:
        return self.state == State.QUEUED and not self.awaits and self.channel.is_callers

    @property
    def has_payload(self) -> bool:
        is_removed = self.is_sensitive and self.state in (State.ACCEPTED, State.CLOSED)
        return not (self.erased_at or is_removed)

    @property
    def is_declared(self) -> bool:
        """Whether it was accepted on a person's word."""
        return self.state == State.ACCEPTED and bool((self.result or {}).get("declared"))

    @property
    def refused_recipients(self) -> dict[str, str]:
        """From its attempts, since an event may have given the row its result first."""
        accepted = [a for a in self.attempts.all() if a.outcome == State.ACCEPTED]
        return dict(accepted[-1].refused_recipients or {}) if accepted else {}

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def window_has_passed(self, now: datetime) -> bool:
        """Whether the key may name a new intent."""
        window = self.channel.duplicate_window
        if not self.holds_key:
            return True
        if self.in_doubt or self.settled_at is None or window is None:
            return False
        return self.settled_at + window <= now


class Payload(models.Model):
    """Apart from its intent, so that lists and transitions never touch 25 MiB of it."""

    intent = models.OneToOneField(Intent, models.PROTECT, primary_key=True, db_constraint=False)
    body = EncryptedText()
    search_terms = SearchVectorField()

    class Meta:
        indexes = [GinIndex(name="payload_search", fields=["search_terms"])]
