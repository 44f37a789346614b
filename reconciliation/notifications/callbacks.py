"""Telling a service when a row settles, becomes unknown, is undone or waits for its caller.

Each callback is an intent itself.
"""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from ledger import transitions
from ledger.actors import ALERTS, Actor
from ledger.intake import recording, submissions
from ledger.models import History, Intent
from ledger.models.history import AcceptedEntry, AnyEntry
from ledger.states import ClosedReason, State
from reconciliation.models import Callback, PendingCallback

CALLBACKS = Actor.system("callbacks")
AT_ONCE = 500


def has_work() -> bool:
    return PendingCallback.objects.exists()


def record(rounds: int = 20) -> None:
    for _ in range(rounds):
        if not has_work() or _record_some() < AT_ONCE:
            return


def take_back_failures(intent_ids: Sequence[UUID]) -> None:
    """Cancel the callbacks that would still tell a caller that these rows failed."""
    channels = list(Callback.objects.values_list("channel", flat=True))
    if not channels:
        return
    failures = History.objects.filter(intent__in=intent_ids, to_state=State.FAILED)
    unsent = Intent.objects.filter(
        channel__in=channels, key__in=list(map(_key, failures)), holds_key=True
    )
    rows = [
        row for row in transitions.lock_all(unsent.values_list("id", flat=True)) if row.has_not_left
    ]
    reason = "The row that it tells of is no longer failed."
    transitions.close(rows, why=ClosedReason.CANCELLED, actor=CALLBACKS, reason=reason)


@transaction.atomic
def _record_some() -> int:
    pending = PendingCallback.objects.select_for_update(skip_locked=True).order_by("pk")
    rows = dict(pending.values_list("pk", "intent_id")[:AT_ONCE])
    ids = list(rows)
    channels = {c.service_id: c.channel for c in Callback.objects.select_related("channel")}
    wanted = Q(id__in=ids, service__in=channels) & ~Q(intent__caller=ALERTS.name)
    stored = History.objects.filter(wanted).select_related("intent__channel")
    routine = AcceptedEntry.objects.filter(wanted, intent__in=list(filter(None, rows.values())))
    entries: list[AnyEntry] = [
        *stored.exclude(id__in=_failures_that_no_longer_hold(stored)),
        *routine.select_related("intent__channel"),
    ]
    told = []
    for entry in sorted(entries, key=lambda each: each.id):
        intent, channel = entry.intent, channels[entry.service_id]
        assert intent is not None
        data = {
            name: str(getattr(intent, name))
            for name in ("id", "key", "channel", "reference", "purpose")
        }
        if entry.to_state == State.CLOSED:
            data["closed_reason"] = intent.closed_reason
        payload = {
            "type": f"intent.{entry.to_state or entry.event}",
            "timestamp": entry.at.isoformat(),
            # Only an accepted row is undone or bounces, and neither changes its state.
            "data": {**data, "state": entry.to_state or State.ACCEPTED, "version": entry.version},
        }
        sent = submissions.SubmissionBody(channel=channel.name, payload=payload, purpose="callback")
        told.append(submissions.prepare(sent, channel=channel, key=_key(entry)))
    recording.record(told, actor=CALLBACKS)
    PendingCallback.objects.filter(pk__in=ids).delete()
    return len(ids)


def _failures_that_no_longer_hold(entries: QuerySet[History]) -> list[int]:
    """Under the rows' locks, so that a retry either shows here or finds the callback to cancel."""
    failures = entries.filter(to_state=State.FAILED)
    transitions.lock_all(failures.values_list("intent", flat=True))
    since = History.objects.filter(
        intent=OuterRef("intent"), from_state=State.FAILED, id__gt=OuterRef("id")
    )
    untrue = failures.filter(
        Exists(since.exclude(to_state=State.CLOSED)) | Q(intent__bars_twins=True)
    )
    return list(untrue.values_list("id", flat=True))


def _key(entry: AnyEntry) -> str:
    return f"{entry.intent_id}:{entry.version}"
