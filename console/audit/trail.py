"""One audit trail from two records: the ledger's history, and django-auditlog's changes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from auditlog.models import LogEntry
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from console import paging
from console.models import Token
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Channel, Event, History, Service
from ledger.models.history import BY_A_PERSON
from reconciliation.cases import ROTA
from reconciliation.models import Case

LEDGER, CHANGES = "ledger", "changes"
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
        Event.PLAN,
        Event.PERMIT_LAPSED,
        Event.RETRY_STOPPED,
    ],
    "evidence": [
        Event.EVIDENCE,
        Event.LATE_ANSWER,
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
    ],
    "content": [Event.READ, Event.ERASED, Event.PAYLOAD_REMOVED],
    "channels": [Event.PAUSED, Event.RESUMED, Event.RECOVERED],
}
COMMAND_LINE = "system:command"


@dataclass(frozen=True)
class Filters:
    kind: str = ""
    service: str = ""
    actor: str = ""
    intent: UUID | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Entry:
    source: str
    id: int
    at: datetime
    actor: str
    event: str
    label: str
    subject: str
    service: str | None = None
    intent: UUID | None = None
    reason: str = ""
    from_state: str = ""
    to_state: str = ""
    detail: dict[str, Any] = field(default_factory=dict)

    @property
    def position(self) -> tuple[datetime, str, int]:
        return self.at, self.source, self.id


def read(actor: Actor, filters: Filters, cursor: str | None, limit: int) -> paging.Page[Entry]:
    """Newest first. Members read their own services' history; admins read everything."""
    history, changes = _history(actor, filters), _changes(actor, filters)
    if cursor:
        try:
            text, source, last_id = paging.decode(cursor, 3)
            position = (datetime.fromisoformat(text).astimezone(UTC), str(source), int(last_id))
        except (ValueError, TypeError, OverflowError):
            raise paging.bad_cursor() from None
        history = history.filter(_before(position, "at", LEDGER))
        changes = changes.filter(_before(position, "timestamp", CHANGES))
    entries = [
        *map(_from_history, history.order_by("-at", "-id")[: limit + 1]),
        *map(_from_change, changes.order_by("-timestamp", "-id")[: limit + 1]),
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


def _history(actor: Actor, filters: Filters) -> QuerySet[History]:
    rows = History.objects.filter(service__in=roles.visible_services(actor))
    conditions = {
        "event__in": KINDS.get(filters.kind, []) if filters.kind else None,
        "service__name": filters.service or None,
        "actor": filters.actor or None,
        "intent": filters.intent,
        "at__gte": filters.since,
        "at__lt": filters.until,
    }
    rows = rows.filter(**{name: value for name, value in conditions.items() if value is not None})
    if filters.actor and ":" not in filters.actor:
        rows = rows.filter(BY_A_PERSON)
    return rows.prefetch_related("service", "channel", "intent")


def _changes(actor: Actor, filters: Filters) -> Any:
    if not (actor.person and roles.sees_everything(actor.person)) or filters.kind not in (
        "",
        CHANGES,
    ):
        return LogEntry.objects.none()
    conditions = {
        "object_pk": filters.intent and str(filters.intent),
        "timestamp__gte": filters.since,
        "timestamp__lt": filters.until,
    }
    rows = LogEntry.objects.filter(**{name: value for name, value in conditions.items() if value})
    of_a_case = Q(content_type__model="case")
    unsigned = {ROTA.name: of_a_case, COMMAND_LINE: ~of_a_case}
    if filters.actor in unsigned:
        rows = rows.filter(unsigned[filters.actor], actor=None)
    elif filters.actor:
        rows = rows.filter(actor__username=filters.actor)
    if filters.service:
        rows = rows.filter(about(filters.service))
    return rows.select_related("actor", "content_type")


def about(service: str) -> Q:
    services = Service.objects.filter(name=service)
    channels = Channel.objects.filter(service__name=service)
    cases = Case.objects.filter(service__name=service)
    tokens = Token.objects.filter(service__name=service)
    return (
        Q(content_type__model__in=["service", "alerting"], object_id__in=services.values("id"))
        | Q(content_type__model="case", object_pk__in=cases.values(text=Cast("pk", TextField())))
        | Q(content_type__model="channel", object_id__in=channels.values("id"))
        | Q(content_type__model="servicerole", object_repr__endswith=f" of {service}")
        | Q(content_type__model="token", object_id__in=tokens.values("id"))
    )


def _from_history(row: History) -> Entry:
    return Entry(
        source=LEDGER,
        id=row.id,
        at=row.at,
        actor=row.actor,
        event=row.event,
        label=row.label,
        subject=row.intent.title if row.intent else str(row.channel or row.service),
        service=row.service.name,
        intent=row.intent_id,
        reason=row.reason,
        from_state=row.from_state,
        to_state=row.to_state,
        detail=row.detail,
    )


def _from_change(row: Any) -> Entry:
    model = row.content_type.model
    thing = {"user": "person", "servicerole": "role", "totpdevice": "second factor"}.get(
        model, model
    )
    verb = {0: "created", 1: "changed", 2: "removed"}.get(row.action, "read")
    unsigned = ROTA.name if model == "case" else COMMAND_LINE
    return Entry(
        source=CHANGES,
        id=row.id,
        at=row.timestamp,
        actor=row.actor.username if row.actor else unsigned,
        event=f"{thing} {verb}".replace(" ", "_"),
        label=f"{thing.capitalize()} {verb}",
        subject=row.object_repr,
        intent=UUID(row.object_pk) if model == "case" else None,
        detail={"changes": {} if thing == "role" else _before_and_after(row.changes_dict)},
    )


def _before_and_after(changes: dict[str, Any]) -> dict[str, Any]:
    """auditlog words a change of groups differently from any other."""
    return {
        name: ["None", f"{c['operation']} {', '.join(c['objects'])}"] if isinstance(c, dict) else c
        for name, c in changes.items()
    }
