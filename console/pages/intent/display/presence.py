"""Who else has a row open, as far as their pages' polls for updates show."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models.functions import Now

from console.models import Viewer
from ledger.models import Intent

# A page asks every three seconds, and not at all from a hidden tab.
GONE_AFTER = timedelta(seconds=15)


def others(intent: Intent, person: User) -> list[str]:
    """Notes that this person is here too."""
    Viewer.objects.filter(person=person, at__lt=Now() - GONE_AFTER).delete()
    Viewer.objects.bulk_create(
        [Viewer(person=person, intent_id=intent.id)],
        update_conflicts=True,
        unique_fields=["intent_id", "person"],
        update_fields=["at"],
    )
    here = Viewer.objects.filter(intent_id=intent.id, at__gte=Now() - GONE_AFTER)
    return sorted(here.exclude(person=person).values_list("person__username", flat=True))
