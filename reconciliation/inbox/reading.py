"""What a person finds in their inbox, and marking it read."""

from datetime import datetime

from django.db.models import QuerySet
from django.db.models.functions import Now

from ledger.access import roles
from ledger.actors import Actor
from reconciliation.models import InboxEntry

NEWEST_FIRST = ["-at", "-id"]


def entries(actor: Actor) -> QuerySet[InboxEntry]:
    """Only those of services that the person can still see."""
    seen = roles.visible_services(actor)
    return InboxEntry.objects.filter(person=roles.require_person(actor), service__in=seen)


def unread(actor: Actor) -> QuerySet[InboxEntry]:
    return entries(actor).filter(read_at=None)


def mark_read(actor: Actor, *, through: datetime | None, entry_id: int | None = None) -> None:
    """`through` is the newest that the person was shown. What came or grew since stays unread."""
    chosen = unread(actor).filter(at__lte=through or Now())
    if entry_id is not None:
        chosen = chosen.filter(id=entry_id)
    chosen.update(read_at=Now())
