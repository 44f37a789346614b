"""Each person's time zone: their browser's at first, and then whichever they choose."""

import zoneinfo
from functools import cache

from django.conf import settings
from django.contrib.auth.models import User

from console.models import Preference
from ledger.db.compiled import Compiled, param
from ledger.errors import Invalid

_CHOSEN = Compiled(
    Preference.objects.filter(person=param("person")).values_list("time_zone", flat=True)
)


@cache
def names() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones() - {"localtime", "Factory"})


def of(person: User, browsers: str = "") -> str:
    chosen = _CHOSEN.first(person=person.id)
    if chosen is None and browsers in names():
        chosen = Preference.objects.get_or_create(person=person, defaults={"time_zone": browsers})[
            0
        ].time_zone
    return chosen if chosen and chosen in names() else settings.TIME_ZONE


def choose(person: User, name: str) -> None:
    if name not in names():
        raise Invalid.about("time_zone", "must be a name such as Europe/London")
    Preference.objects.update_or_create(person=person, defaults={"time_zone": name})
