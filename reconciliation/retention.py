"""What a change to a service's retention would erase, said before it is saved."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now

from ledger.formats import durations
from ledger.models import Intent, Service


@dataclass(frozen=True)
class Shortening:
    service: str
    before: timedelta | None
    after: timedelta
    rows: int
    is_held: bool
    lifts_hold: bool

    @property
    def words(self) -> str:
        kept = f"{self.service} will keep content for {_in_words(self.after)} after a row settles"
        if self.before != self.after:
            kept += (
                f", instead of {_in_words(self.before) if self.before is not None else 'for ever'}"
            )
        if self.lifts_hold:
            kept += ", and its legal hold ends"
        if not self.rows:
            return f"{kept}. No row is that old yet."
        rows = "1 row is" if self.rows == 1 else f"{self.rows:,} rows are"
        when = "when the legal hold ends" if self.is_held else "within a minute"
        return f"{kept}. {rows} older than that. Erasing starts {when}, and cannot be undone."


def expired(service: Service, kept_for: timedelta) -> QuerySet[Intent]:
    """Rows in doubt never expire."""
    return Intent.objects.filter(
        service=service,
        erased_at=None,
        in_doubt=False,
        settled_at__lte=Now() - kept_for,
    )


def shortening(name: str, after: timedelta | None, legal_hold: bool | None) -> Shortening | None:
    """None if content is kept as long as before. A `legal_hold` of None leaves it as it is."""
    service = Service.objects.filter(name=name).first() or Service(name=name)
    before = service.content_retention
    is_held = service.legal_hold if legal_hold is None else legal_hold
    lifts_hold = service.legal_hold and not is_held
    if after is None or not (before is None or after < before or lifts_hold):
        return None
    rows = expired(service, after).count() if service.id else 0
    return Shortening(name, before, after, rows, is_held, lifts_hold)


def _in_words(duration: timedelta) -> str:
    years, rest = divmod(duration, durations.YEAR)
    if years and not rest:
        return "1 year" if years == 1 else f"{years} years"
    return durations.in_words(duration)
