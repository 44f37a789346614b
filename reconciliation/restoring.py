"""What a ledger must assume once its database has been restored, promoted or moved."""

from collections.abc import Sequence
from itertools import islice

from django.db import transaction
from django.db.models import Max, OuterRef, Subquery
from django.db.models.functions import Coalesce, Now

from ledger import db, history, transitions
from ledger.actors import RESTORE, Actor
from ledger.models import Attempt, Channel, Event, Intent
from ledger.providers.kit.guarantee import Terms
from ledger.providers.kit.verdict import Outcome, Stage
from ledger.sending import throttle
from ledger.states import State
from reconciliation.comparisons import daily
from reconciliation.decisions import approvals
from reconciliation.models import Evidence

ROWS_AT_ONCE = 1000
WHY = "The database was restored. This may have been sent after the backup was made."


def nothing_was_lost(*, actor: Actor, reason: str) -> None:
    """Someone vouches that every commit survived, so sending goes on where it stopped."""
    for channel in Channel.objects.order_by("id"):
        with transaction.atomic():
            throttle.mark_recovered(
                throttle.lock(channel.id), actor=actor, reason=reason, is_whole=True
            )


def commits_were_lost(*, actor: Actor, reason: str) -> int:
    """Pause every channel, and put in doubt whatever could have left. Returns how many rows."""
    channels = list(Channel.objects.order_by("id"))
    daily.after_a_restore(channels)
    for channel in channels:
        with transaction.atomic():
            throttle.require_recovery(throttle.lock(channel.id))
    return sum(_recover(channel, actor, reason) for channel in channels)


@transaction.atomic
def _recover(channel: Channel, actor: Actor, reason: str) -> int:
    channel_flow, now, count = throttle.lock(channel.id), db.now(), 0
    unsent = Intent.objects.filter(channel=channel, holds_key=True, erased_at=None)
    # These cannot go by themselves, and whoever answers them is told of the restore.
    unsent.filter(state=State.QUEUED).exclude(awaits="").update(restored_at=Now())
    unsent = (
        unsent.filter(awaits="").exclude(state__in=[State.ACCEPTED, State.CLOSED]).order_by("id")
    )
    ids = iter(list(unsent.values_list("id", flat=True)))
    while chunk := list(islice(ids, ROWS_AT_ONCE)):
        rows = [
            intent
            for intent in transitions.lock_all(chunk)
            # A failed row may have been retried since, and must not be retried again unchecked.
            if intent.state not in (State.ACCEPTED, State.CLOSED)
            and not (intent.state == State.FAILED and intent.window_has_passed(now))
        ]
        _put_in_doubt(channel, rows)
        count += len(rows)
    throttle.mark_recovered(channel_flow, actor=actor, reason=reason, is_whole=False)
    return count


def _put_in_doubt(channel: Channel, intents: Sequence[Intent]) -> None:
    ids = [intent.id for intent in intents]
    failed = [intent for intent in intents if intent.state == State.FAILED]
    transitions.move(failed, State.QUEUED, Event.PRESUMED, RESTORE, WHY, lambda _: {})
    _open_presumed_attempt(
        channel, [i for i in intents if i.state == State.QUEUED and not i.in_doubt]
    )
    Attempt.objects.filter(intent__in=ids, ended_at=None).update(
        ended_at=Now(), outcome=Outcome.UNKNOWN, stage=Stage.UNREPORTED, error=WHY
    )
    transitions.void_permits(ids)
    Intent.objects.filter(id__in=ids).update(restored_at=Now())
    rows = transitions.lock_all(ids)
    already = [intent for intent in rows if intent.state == State.UNKNOWN]
    others = [intent for intent in rows if intent.state != State.UNKNOWN]
    transitions.back_to_unknown(others, event=Event.RESTORED, actor=RESTORE, reason=WHY)
    transitions.raise_version(already)
    history.write(history.entry(i, Event.RESTORED, RESTORE, WHY) for i in already)
    # Whatever was checked or asked for may have been acted on since.
    approvals.lapse(ids, actor=RESTORE, reason=WHY)
    latest = Evidence.objects.filter(intent=OuterRef("pk")).order_by().values("intent")
    Intent.objects.filter(id__in=ids).update(
        disregard_evidence_through=Coalesce(Subquery(latest.annotate(n=Max("id")).values("n")), 0)
    )


def _open_presumed_attempt(channel: Channel, intents: Sequence[Intent]) -> None:
    account, address = channel.destination()
    db.run(
        "open_presumed_attempt",
        size=len(intents),
        ids=db.array(intent.id for intent in intents),
        actor=RESTORE.name,
        account=account,
        address=address,
        # Nobody knows when it left, or under which settings, so no replay is covered.
        guarantee=Terms().model_dump_json(),
    )
