"""Erasing the content of whole rows."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from ledger import db, transitions
from ledger.actors import Actor
from ledger.formats import durations
from ledger.models import Attempt, Intent, Service
from reconciliation import retention
from reconciliation.evidence import attachments
from reconciliation.models import Decision, ReceivedEvent

RETENTION = Actor.policy("content_retention")
AT_ONCE = 500


def apply_retention(rounds: int = 200) -> int:
    """Returns how many rows lost their content by their age."""
    erased = 0
    for service in Service.objects.filter(legal_hold=False).exclude(content_retention=None):
        assert service.content_retention is not None
        old = retention.expired(service, service.content_retention)
        reason = f"Content is kept for {durations.in_words(service.content_retention)}."
        for _ in range(rounds):
            ids = list(old.order_by("settled_at").values_list("id", flat=True)[:AT_ONCE])
            if not (count := len(erase(ids, old, RETENTION, reason))):
                break
            erased += count
    return erased


@transaction.atomic
def erase(ids: Iterable[UUID], allowed: QuerySet[Intent], actor: Actor, reason: str) -> list[UUID]:
    locked = [intent.id for intent in transitions.lock_all(ids)]
    calling = Attempt.objects.filter(intent__in=locked, ended_at=None).values("intent")
    rows = allowed.filter(id__in=locked, erased_at=None, service__legal_hold=False)
    still = list(rows.exclude(id__in=calling).values_list("id", flat=True))
    db.run("erase", size=len(still), ids=db.array(still), actor=actor.name, reason=reason)
    db.run("erase_payloads", size=len(still), ids=db.array(still))
    attachments.erase(still)
    ReceivedEvent.objects.filter(intent__in=still).exclude(recipient="").update(recipient="")
    concerned = Q(intent__in=still) | Q(replacement__intent__in=still)
    Decision.objects.filter(concerned, action="replace").exclude(replace_to="").update(
        replace_to=""
    )
    return still
