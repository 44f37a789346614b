"""Telling a service when a row settles or becomes unknown. Each callback is an intent itself."""

from django.db import transaction

from ledger.actors import ALERTS, Actor
from ledger.intake import recording, submissions
from ledger.models import History
from reconciliation.models import Callback, PendingCallback

CALLBACKS = Actor("system:callbacks")
AT_ONCE = 500


def has_work() -> bool:
    return PendingCallback.objects.exists()


def record(rounds: int = 20) -> None:
    for _ in range(rounds):
        if not has_work() or _record_some() < AT_ONCE:
            return


@transaction.atomic
def _record_some() -> int:
    pending = PendingCallback.objects.select_for_update(skip_locked=True).order_by("pk")
    ids = list(pending.values_list("pk", flat=True)[:AT_ONCE])
    channels = {c.service_id: c.channel for c in Callback.objects.select_related("channel")}
    entries = History.objects.filter(id__in=ids, service__in=channels).exclude(
        intent__caller=ALERTS.name
    )
    told = []
    for entry in entries.select_related("intent__channel").order_by("id"):
        intent, channel = entry.intent, channels[entry.service_id]
        assert intent is not None
        data = {
            name: str(getattr(intent, name))
            for name in ("id", "key", "channel", "reference", "purpose")
        }
        payload = {
            "type": f"intent.{entry.to_state}",
            "timestamp": entry.at.isoformat(),
            "data": {**data, "state": entry.to_state, "version": entry.version},
        }
        sent = submissions.SubmissionBody(channel=channel.name, payload=payload, purpose="callback")
        told.append(submissions.prepare(sent, channel=channel, key=f"{intent.id}:{entry.version}"))
    recording.record(told, actor=CALLBACKS)
    PendingCallback.objects.filter(pk__in=ids).delete()
    return len(ids)
