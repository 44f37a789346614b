"""Forgetting entries that were read long ago. History keeps what they told of."""

from datetime import timedelta

from django.db.models.functions import Now

from reconciliation.models import InboxEntry

KEPT_AFTER_READING = timedelta(days=90)
ROWS_AT_ONCE = 1000


def prune() -> None:
    """An unread entry stays, however old it is."""
    old = InboxEntry.objects.filter(read_at__lt=Now() - KEPT_AFTER_READING)
    while ids := list(old.values_list("id", flat=True)[:ROWS_AT_ONCE]):
        InboxEntry.objects.filter(id__in=ids).delete()
