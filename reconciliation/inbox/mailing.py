"""Passing unread entries on by email, through the ledger, on a service's email alert route.

A mail holds headlines and a link: nothing that a caller sent, and nothing that a person typed.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now
from django.urls import reverse

from ledger.actors import Actor
from ledger.models import Service
from reconciliation.inbox import reading
from reconciliation.models import InboxByEmail, InboxEntry, UnmailedEntry
from reconciliation.notifications import routes

# The first goes at once. Whatever follows within this time shares the next.
BETWEEN_MAILS = timedelta(minutes=5)
MOST_LINES = 20


def is_wanted(person: User) -> bool:
    return InboxByEmail.objects.filter(person=person).exists()


@transaction.atomic
def choose(person: User, *, by_email: bool) -> None:
    if by_email:
        InboxByEmail.objects.get_or_create(person=person)
    else:
        InboxByEmail.objects.filter(person=person).delete()
        UnmailedEntry.objects.filter(wish=person.id).delete()


def email_routes(service: Service) -> list[routes.Route]:
    return [route for route in routes.of(service.id) if route["format"] == "email"]


def due() -> QuerySet[InboxByEmail]:
    unmailed = UnmailedEntry.objects.filter(wish=OuterRef("pk"))
    return InboxByEmail.objects.filter(Exists(unmailed), next_mail_at__lte=Now())


def send_due() -> None:
    for person_id in due().values_list("pk", flat=True):
        with transaction.atomic():
            if wish := due().filter(pk=person_id).select_for_update(skip_locked=True).first():
                _send(wish)


def _send(wish: InboxByEmail) -> None:
    person = wish.person
    pending = dict(UnmailedEntry.objects.filter(wish=wish).values_list("id", "entry"))
    news = reading.unread(Actor.of(person)).filter(id__in=pending.values())
    by_service: dict[Service, list[InboxEntry]] = {}
    if person.is_active and person.email:
        for entry in news.select_related("service").order_by(*reading.NEWEST_FIRST):
            by_service.setdefault(entry.service, []).append(entry)
    for service, entries in by_service.items():
        key = f"inbox:{person.id}:{service.id}:{max(pending)}"
        if not _record(person, service, entries, key):
            # No route can take it now. They go later, if they are still unread.
            kept = {entry.id for entry in entries}
            pending = {id_: entry for id_, entry in pending.items() if entry not in kept}
    UnmailedEntry.objects.filter(id__in=pending).delete()
    if by_service:
        InboxByEmail.objects.filter(pk=wish.pk).update(next_mail_at=Now() + BETWEEN_MAILS)


def _record(person: User, service: Service, entries: Sequence[InboxEntry], key: str) -> bool:
    """Returns False if it is worth trying again."""
    own, mail = email_routes(service), {"to": [person.email], **_words(service, entries)}
    sent = routes.send(
        service.id, own, lambda route: {"from": route["from"], **mail}, name=key, purpose="inbox"
    )
    return bool(sent or not own)


def _words(service: Service, entries: Sequence[InboxEntry]) -> dict[str, str]:
    counts = Counter(entry.headline for entry in entries)
    lines = [f"{line}{f' ({n:,} times)' if n > 1 else ''}." for line, n in counts.items()]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = ["There is more in your inbox."]
    subject = entries[0].headline if len(entries) == 1 else f"{len(entries):,} new in your inbox"
    inbox, account = (settings.PUBLIC_URL + reverse(name) for name in ("inbox", "account"))
    return {
        "subject": f"[Onceward] {service}: {subject}",
        "text": "\n".join([*lines, "", inbox, "", f"To stop these emails: {account}", ""]),
    }
