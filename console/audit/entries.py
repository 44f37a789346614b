"""One shape, in an auditor's words, for a line of history and for a logged change."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from auditlog.models import LogEntry

from console.audit import access, changes
from ledger import actors
from ledger.models import Intent, Service
from ledger.models.history import AnyEntry
from reconciliation.cases.rota import ROTA

LEDGER, CHANGES = "ledger", "changes"
COMMAND_LINE, ACCOUNTS = actors.COMMAND_LINE.name, actors.ACCOUNTS.name
_THINGS = {"user": "person", "servicerole": "role", "totpdevice": "second factor"}
_LABELS = {
    **access.LABELS,
    "role_created": "Role given",
    "role_removed": "Role taken away",
    "alerting_created": "Alerts set",
    "alerting_changed": "Alerts changed",
    # History has the same change, with its reason.
    "case_changed": "Case: before and after",
    "invitation_created": "Invitation link made",
    "invitation_removed": "Invitation link used or cancelled",
    "identity_created": "Single sign-on linked",
    "identity_removed": "Single sign-on unlinked",
}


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
    changed: list[changes.Change] = field(default_factory=list)

    @property
    def position(self) -> tuple[datetime, str, int]:
        return self.at, self.source, self.id


def from_history(row: AnyEntry) -> Entry:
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


def from_changes(rows: list[Any]) -> list[Entry]:
    cases = [_row_of_case(row) for row in rows if row.content_type.model == "case"]
    titles = {f"Case {intent.id}": intent.title for intent in Intent.objects.filter(id__in=cases)}
    alerting = [row.object_id for row in rows if row.content_type.model == "alerting"]
    services = Service.objects.in_bulk(alerting)
    return [
        _from_change(row, str(services.get(row.object_id, row.object_repr)))
        if row.content_type.model == "alerting"
        else _from_change(row, titles.get(row.object_repr, row.object_repr))
        for row in rows
    ]


def _row_of_case(change: Any) -> UUID:
    return UUID(change.object_repr.removeprefix("Case "))


def _from_change(row: Any, subject: str) -> Entry:
    model = row.content_type.model
    thing = _THINGS.get(model, model)
    verb = {0: "created", 1: "changed", 2: "removed"}.get(row.action, "read")
    event, unsigned = f"{thing} {verb}", ROTA.name if model == "case" else COMMAND_LINE
    values = {} if thing == "role" else changes.stored(row)
    detail: dict[str, Any] = {"changes": values}
    if row.action == LogEntry.Action.ACCESS:
        detail, unsigned = dict(row.additional_data or {}), ACCOUNTS
        event = detail.pop("event", event)
    label = _LABELS.get(event.replace(" ", "_"), event.capitalize())
    # An earlier release logged a device that was only offered.
    if model == "totpdevice" and values.get("confirmed") == ["None", "False"]:
        label = "Second factor offered"
    return Entry(
        source=CHANGES,
        id=row.id,
        at=row.timestamp,
        actor=row.actor.username if row.actor else unsigned,
        event=event.replace(" ", "_"),
        label=label,
        subject=subject,
        intent=_row_of_case(row) if model == "case" else None,
        detail=detail,
        changed=changes.in_words(row, values),
    )
