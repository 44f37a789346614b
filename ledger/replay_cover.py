"""What a row's attempts leave in doubt, and whether the provider's key still covers a replay."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q

from ledger import db
from ledger.errors import ReplayNotCovered
from ledger.formats import urls
from ledger.models import Attempt, Channel, Intent
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.guarantee import Terms
from ledger.providers.kit.verdict import Outcome
from ledger.states import State

# The share of the provider's retention that is never relied on.
MARGIN = 0.1


@dataclass(frozen=True)
class Cover:
    opens_at: datetime
    ends_at: datetime


def doubtful_attempts(intent: Intent) -> list[Attempt]:
    return [
        attempt
        for attempt in intent.attempts.all()
        if attempt.number > intent.cleared_through
        and attempt.outcome != Outcome.REFUSED
        and not proves_acceptance(intent, attempt)
    ]


def proves_acceptance(intent: Intent, attempt: Attempt) -> bool:
    if attempt.outcome != Outcome.ACCEPTED:
        return False
    if attempt.number > intent.withdrawn_through:
        return True
    # A reopening takes back only the answers that had come by then.
    return not intent.history.filter(
        from_state=State.ACCEPTED, at__gte=attempt.answered_at
    ).exists()


def may_lack_attempts(intent: Intent) -> bool:
    """Whether a restore may have lost attempts, and nobody has ruled those out since."""
    return intent.restored_at is not None and any(
        attempt.number > intent.cleared_through and attempt.claimed_at <= intent.restored_at
        for attempt in intent.attempts.all()
    )


def settles_at(intent: Intent) -> datetime:
    """When the provider can no longer be working on any attempt that is in doubt."""
    ends = [attempt.ended_at or attempt.lease_until for attempt in doubtful_attempts(intent)]
    if intent.restored_at and may_lack_attempts(intent):
        ends.append(intent.restored_at)
    return max(ends) + intent.channel.settle_time if ends else intent.created_at


def of(intent: Intent) -> Cover:
    """When a replay may be claimed. Raises if at no time at all."""
    channel, attempts = intent.channel, intent.attempts_under_its_key
    current = channel.guarantee.terms
    if current.key_retention is None or not attempts:
        raise ReplayNotCovered("This provider does not promise to recognise a repeated key.")
    if may_lack_attempts(intent):
        raise ReplayNotCovered("It may have left after the backup, under other settings.")
    try:
        destination = (channel.adapter.account(), urls.recorded(channel.adapter.address()))
    except NotConfigured as error:
        raise ReplayNotCovered(f"The channel's account cannot be confirmed: {error}") from None
    # The weakest terms ever in force count, so new configuration never extends the cover.
    retention, concurrent_safe = current.key_retention, current.concurrent_safe
    for attempt in doubtful_attempts(intent) or attempts:
        then = Terms.model_validate(attempt.guarantee)
        is_alike = (then.key_header, then.quote_key) == (current.key_header, current.quote_key)
        if then.key_retention is None or not is_alike:
            raise ReplayNotCovered(
                f"At attempt {attempt.number}, the channel did not have this guarantee about keys."
            )
        if (attempt.account, urls.recorded(attempt.address)) != destination:
            raise ReplayNotCovered(
                f"The channel's account or address has changed since attempt {attempt.number}."
            )
        retention = min(retention, then.key_retention)
        concurrent_safe = concurrent_safe and then.concurrent_safe
    first = attempts[0]
    lease = max(channel.lease, first.lease_until - first.claimed_at)
    return Cover(
        opens_at=first.claimed_at if concurrent_safe else settles_at(intent),
        ends_at=first.claimed_at + retention * (1 - MARGIN) - lease,
    )


def require(intent: Intent, now: datetime) -> Cover:
    cover = of(intent)
    if now >= cover.ends_at:
        raise ReplayNotCovered("The provider may have forgotten this key by now.")
    if cover.opens_at >= cover.ends_at:
        raise ReplayNotCovered("The key would be forgotten before the settle time has passed.")
    if twin := db.run("twins_came_back", id=intent.id)[0]["twin"] or _went_in_its_place(intent):
        raise ReplayNotCovered(f"Intent {twin} may have had the same effect, under another key.")
    return cover


def _went_in_its_place(intent: Intent) -> UUID | None:
    """A twin that may have had the effect since this row last failed, or was retried from there."""
    # A row that has been failed and is in doubt again always bars its twins.
    if not (intent.bars_twins and intent.twin_hash):
        return None
    failure = intent.history.filter(
        Q(to_state=State.FAILED) | Q(from_state=State.FAILED, to_state=State.QUEUED)
    )
    went = Intent.objects.filter(
        Q(state=State.ACCEPTED) | Q(in_doubt=True) | Q(bars_twins=True),
        service=intent.service_id,
        twin_hash=intent.twin_hash,
        settled_at__gt=failure.order_by("-id").values("at")[:1],
    )
    return (
        went.exclude(id=intent.id).exclude(follows=intent.id).values_list("id", flat=True).first()
    )


def certainly_covered(channel: Channel, now: datetime) -> Q:
    """For counting many rows: those covered under terms that have not changed since they left.

    `require` alone decides a replay, and may allow a few that this leaves out, or refuse one
    for its twin.
    """
    terms = channel.guarantee.terms
    account, address = channel.destination()
    if terms.key_retention is None or not account:
        return Q(pk__in=[])
    attempts = Attempt.objects.filter(intent=OuterRef("pk"))
    # Earlier releases recorded the address with its path.
    addresses = [address, channel.adapter.address()]
    lasts = terms.key_retention * (1 - MARGIN) - channel.lease
    # Whether refusals are stored has no bearing on a replay.
    alike = [
        terms.model_copy(update={"stores_refusals": stores}).model_dump(mode="json")
        for stores in (False, True)
    ]
    return Q(
        Q(restored_at=None),
        Exists(attempts.filter(number=F("key_since"), claimed_at__gt=now - lasts)),
        ~Exists(
            attempts.exclude(outcome=Outcome.REFUSED).exclude(
                destination__guarantee__in=alike,
                destination__account=account,
                destination__address__in=addresses,
            )
        ),
    )
