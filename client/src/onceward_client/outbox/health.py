"""Whether the outbox is being emptied: for system checks, and for a project's own metrics."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.core import checks
from django.db import connections
from django.db.models import Min
from django.utils import timezone

from onceward_client.errors import OncewardError
from onceward_client.outbox import relaying
from onceward_client.outbox.models import Row

TOO_LONG = timedelta(minutes=10)


class Status(NamedTuple):
    waiting: int
    refused: int
    oldest_seconds: float


def status(using: str = "default") -> Status:
    rows = Row.objects.using(using)
    waiting = rows.filter(state=Row.State.WAITING)
    oldest = waiting.aggregate(at=Min("created_at"))["at"]
    age = (timezone.now() - oldest).total_seconds() if oldest else 0
    return Status(waiting.count(), rows.filter(state=Row.State.REFUSED).count(), age)


def check_settings(**_: Any) -> list[checks.CheckMessage]:
    try:
        relaying.client()
    except OncewardError as error:
        return [checks.Warning(f"The outbox cannot hand rows over. {error}", id="onceward.W001")]
    return []


def check_rows(databases: Sequence[str] | None = None, **_: Any) -> list[checks.CheckMessage]:
    found: list[checks.CheckMessage] = []
    for alias in databases or ():
        # This check also runs before the first migration.
        if Row._meta.db_table not in connections[alias].introspection.table_names():
            continue
        now = status(alias)
        if now.refused:
            words = f"Onceward refused rows of the outbox in {alias!r}: {now.refused}."
            hint = (
                "See why in the admin, mend the cause, and run `onceward_relay --once --refused`."
            )
            found.append(checks.Warning(words, hint, id="onceward.W002"))
        if now.oldest_seconds > TOO_LONG.total_seconds():
            words = f"Rows have waited over ten minutes in the outbox in {alias!r}."
            found.append(checks.Warning(words, "Is `onceward_relay` running?", id="onceward.W003"))
    return found
