"""One audit trail from two records: the ledger's history, and django-auditlog's changes."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from auditlog.models import LogEntry
from django.db.models import Q, QuerySet, TextField, Value, prefetch_related_objects
from django.db.models.functions import Cast, Concat

from console.audit.entries import (
    ACCOUNTS,
    CHANGES,
    COMMAND_LINE,
    LEDGER,
    Entry,
    from_changes,
    from_history,
)
from console.config import secrets
from console.models import Token
from console.queries import paging, searching
from ledger.access import roles
from ledger.actors import Actor
from ledger.intake.submissions import normalise, recipient_pattern
from ledger.models import Channel, Event, History, Intent, Service
from ledger.models.history import BY_A_PERSON, ROUTINE, AnyEntry
from reconciliation.cases.rota import ROTA
from reconciliation.models import Case

# Kinds of entry that people look for.
KINDS = {
    "decisions": [
        Event.DECIDED,
        Event.APPROVAL_REQUESTED,
        Event.APPROVED,
        Event.REJECTED,
        Event.WITHDRAWN,
        Event.LAPSED,
        Event.RETRIED,
        Event.CANCELLED,
        Event.DISMISSED,
        Event.PLAN,
        Event.PERMIT_LAPSED,
        Event.RETRY_STOPPED,
    ],
    "evidence": [
        Event.EVIDENCE,
        Event.LATE_ANSWER,
        Event.UNDONE,
        Event.BOUNCED,
        Event.IMPORTED,
        Event.EVIDENCE_WITHDRAWN,
        Event.PROOF_WITHDRAWN,
        Event.IMPORT_WITHDRAWN,
    ],
    "refusals": [Event.RETRY_REFUSED, Event.DECISION_REFUSED],
    "cases": [
        Event.PRESUMED,
        Event.RESTORED,
        Event.CASE_OPENED,
        Event.ASSIGNED,
        Event.ESCALATED,
        Event.INCIDENT,
        Event.ACKNOWLEDGED,
        Event.NOTE,
        Event.COMMENTED,
        Event.ATTACHED,
        Event.DISMISSED,
    ],
    "content": [
        Event.READ,
        Event.ERASURE_ASKED,
        Event.ERASED,
        Event.TEXT_ERASED,
        Event.PAYLOAD_REMOVED,
    ],
    "channels": [Event.PAUSED, Event.RESUMED, Event.RECOVERED],
}
PEOPLE, SIGN_INS = "people", "sign_ins"
_OF_A_CASE, _OF_ACCESS = Q(content_type__model="case"), Q(action=LogEntry.Action.ACCESS)
_OF_A_CHANNEL = Q(content_type__model="channel")
# Which of auditlog's entries each kind holds. What a person does to a case is in history too.
_CHANGES_OF_KIND = {"": Q(), PEOPLE: ~_OF_A_CASE, CHANGES: ~_OF_ACCESS, SIGN_INS: _OF_ACCESS}


@dataclass(frozen=True)
class Filters:
    kind: str = ""
    service: str = ""
    actor: str = ""
    intent: UUID | None = None
    since: datetime | None = None
    until: datetime | None = None
    reference: str = ""
    customer: str = ""
    channel: str = ""


def read(actor: Actor, filters: Filters, cursor: str | None, limit: int) -> paging.Page[Entry]:
    """Newest first. Members read their own services' history; admins read everything."""
    intents = _intents(filters)
    wanted, logged = _in_history(actor, filters, intents), _changes(actor, filters, intents)
    if cursor:
        try:
            text, source, last_id = paging.decode(cursor, 3)
            position = (datetime.fromisoformat(text).astimezone(UTC), str(source), int(last_id))
        except (ValueError, TypeError, OverflowError):
            raise paging.bad_cursor() from None
        wanted &= _before(position, "at", LEDGER)
        logged = logged.filter(_before(position, "timestamp", CHANGES))
    may_be_routine = not (filters.kind or _is_of_people(filters))
    entries = [
        *map(from_history, _latest(wanted, limit + 1, may_be_routine=may_be_routine)),
        *from_changes(list(logged.order_by("-timestamp", "-id")[: limit + 1])),
    ]
    entries.sort(key=lambda entry: entry.position, reverse=True)
    more = len(entries) > limit
    return paging.Page(
        entries[:limit], paging.encode(list(entries[limit - 1].position)) if more else None
    )


def _before(position: tuple[datetime, str, int], column: str, source: str) -> Q:
    at, last_source, last_id = position
    earlier, no_later = Q(**{f"{column}__lt": at}), Q(**{f"{column}__lte": at})
    if source == last_source:
        return no_later & (earlier | Q(id__lt=last_id))
    return no_later if source < last_source else earlier


def _intents(filters: Filters) -> QuerySet[Intent] | None:
    """The search's index narrows them down, since no other ignores letter case."""
    wanted = Q()
    if reference := filters.reference:
        wanted &= searching.anything(reference) & Q(reference__iexact=reference)
    for customer in normalise([filters.customer]):
        wanted &= searching.anything(customer) & Q(recipient__iregex=recipient_pattern(customer))
    return Intent.objects.filter(wanted) if wanted else None


def _latest(wanted: Q, most: int, *, may_be_routine: bool) -> list[AnyEntry]:
    found: list[AnyEntry] = []
    for model in (History, *ROUTINE) if may_be_routine else (History,):
        # Without this, a view would read past every row that has stored entries instead.
        bound = Q(at__gte=found[-1].at) if len(found) == most else Q()
        found += model.objects.filter(wanted, bound).order_by("-at", "-id")[:most]
        found = sorted(found, key=lambda entry: (entry.at, entry.id), reverse=True)[:most]
    for model in {type(entry) for entry in found}:
        alike = [entry for entry in found if isinstance(entry, model)]
        prefetch_related_objects(alike, "service", "channel", "intent")
    return found


def _is_of_people(filters: Filters) -> bool:
    return filters.kind == PEOPLE or bool(filters.actor and Actor.parse(filters.actor).is_a_person)


def _in_history(actor: Actor, filters: Filters, intents: QuerySet[Intent] | None) -> Q:
    conditions = {
        "service__in": roles.visible_services(actor),
        "event__in": None if filters.kind in ("", PEOPLE) else KINDS.get(filters.kind, []),
        "service__name__iexact": filters.service or None,
        "channel__name__iexact": filters.channel or None,
        "actor__iexact": filters.actor or None,
        "intent__in": intents,
        "intent": filters.intent,
        "at__gte": filters.since,
        "at__lt": filters.until,
    }
    wanted = Q(**{name: value for name, value in conditions.items() if value is not None})
    return wanted & BY_A_PERSON if _is_of_people(filters) else wanted


def _changes(actor: Actor, filters: Filters, intents: QuerySet[Intent] | None) -> Any:
    may_read = actor.person and roles.sees_everything(actor.person)
    if not may_read or filters.kind not in _CHANGES_OF_KIND:
        return LogEntry.objects.none()
    conditions = {
        "object_pk": filters.intent and str(filters.intent),
        "timestamp__gte": filters.since,
        "timestamp__lt": filters.until,
    }
    rows = LogEntry.objects.filter(**{name: value for name, value in conditions.items() if value})
    rows = rows.filter(_CHANGES_OF_KIND[filters.kind])
    unsigned = {
        ROTA.name: _OF_A_CASE,
        ACCOUNTS: _OF_ACCESS,
        COMMAND_LINE: ~_OF_A_CASE & ~_OF_ACCESS,
    }
    if filters.actor.lower() in unsigned:
        rows = rows.filter(unsigned[filters.actor.lower()], actor=None)
    elif filters.actor:
        rows = rows.filter(actor__username__iexact=filters.actor)
    if filters.service:
        named = Service.objects.filter(name__iexact=filters.service).values_list("name", flat=True)
        rows = rows.filter(Q(Q(pk__in=[]), *map(about, named), _connector=Q.OR))
    if filters.channel:
        channels = Channel.objects.filter(name__iexact=filters.channel)
        cases = Case.objects.filter(intent__channel__in=channels)
        deleted = _OF_A_CHANNEL & Q(object_repr__iexact=filters.channel)
        rows = rows.filter(_of_channels(channels) | _of_cases(cases) | deleted)
    if intents is not None:
        rows = rows.filter(_of_cases(Case.objects.filter(intent__in=intents)))
    return rows.select_related("actor", "content_type")


def _of_cases(cases: QuerySet[Case]) -> Q:
    return _OF_A_CASE & Q(
        object_repr__in=cases.values(
            text=Concat(Value("Case "), Cast("intent", TextField()), output_field=TextField())
        )
    )


def _of_channels(channels: QuerySet[Channel]) -> Q:
    """With the secrets that they name today."""
    ids, named = [channel.id for channel in channels], list(secrets.users(channels))
    return Q(content_type__model="channel", object_id__in=ids) | Q(
        content_type__model="secret", object_repr__in=named
    )


def about(service: str) -> Q:
    services = Service.objects.filter(name=service)
    channels = Channel.objects.filter(service__name=service)
    cases = Case.objects.filter(service__name=service)
    tokens = Token.objects.filter(service__name=service)
    # A deleted channel is known as the service's only by the entry that created it.
    ever = LogEntry.objects.filter(_OF_A_CHANNEL, changes__service__1=service).values("object_id")
    return (
        Q(content_type__model__in=["service", "alerting"], object_id__in=services.values("id"))
        | _of_cases(cases)
        | _of_channels(channels)
        | _OF_A_CHANNEL & Q(object_id__in=ever)
        | Q(content_type__model="servicerole", object_repr__endswith=f" of {service}")
        | Q(content_type__model="token", object_id__in=tokens.values("id"))
    )
