"""What applying a file changes, and which of those changes undo an edit made in the browser.

Both are read from the audit log, in which only the browser's entries name a person.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from auditlog.cid import correlation_id
from auditlog.models import LogEntry
from django.db.models import Max

from console.audit import changes, entries
from console.config import save
from console.config.specs import Configuration
from console.models import Applied
from console.templatetags.onceward import in_zone

_KINDS = {
    "user": "person",
    "service": "service",
    "servicerole": "service",
    "alerting": "service",
    "channel": "channel",
}
# What a file may leave as it is by omitting it: the audit log's label, and the file's field.
_KEPT = {
    "Password": "password_env",
    "Active": "active",
    "Legal hold": "legal_hold",
    "Sensitive": "sensitive",
    "Retired": "retired",
}
# The label of a record's being made, removed or renamed.
_EXISTS = "Name"


@dataclass(frozen=True)
class Difference:
    words: str
    # Who made the edit that this undoes, and when.
    undoes: str = ""

    def __str__(self) -> str:
        return f"{self.words}. This undoes {self.undoes}." if self.undoes else f"{self.words}."


@contextmanager
def watching(configuration: Configuration) -> Iterator[list[Difference]]:
    """Once it ends, the list has each change made within it. The caller holds the lock."""
    found: list[Difference] = []
    token = correlation_id.set(run := uuid4().hex)
    try:
        yield found
    finally:
        correlation_id.reset(token)
    logged = LogEntry.objects.filter(content_type__model__in=_KINDS).exclude(
        action=LogEntry.Action.ACCESS
    )
    logged = logged.select_related("actor", "content_type").order_by("id")
    if made := list(logged.filter(cid=run)):
        past = _Past(list(logged.exclude(cid=run)))
        for entry, shown in zip(made, entries.from_changes(made), strict=True):
            found += _differences(entry, shown.subject, past)
    through = logged.aggregate(last=Max("id"))["last"] or 0
    Applied.objects.bulk_create(
        [Applied(part=part, through=through) for part in set(_stated(configuration))],
        update_conflicts=True,
        unique_fields=["part"],
        update_fields=["through"],
    )


class _Past:
    """Earlier entries, by each id and name that their record has had."""

    def __init__(self, logged: list[Any]) -> None:
        self._applied = dict(Applied.objects.values_list("part", "through"))
        self._entries: defaultdict[tuple[int, object], list[Any]] = defaultdict(list)
        for entry in logged:
            for name in {entry.object_id, entry.object_repr, *entry.changes_dict.get("name", ())}:
                self._entries[entry.content_type_id, name].append(entry)

    def edit_undone(self, entry: Any, subject: str, label: str) -> str:
        """The last change to this field, if a person made it and no file has agreed with it."""
        names = (entry.object_id, entry.object_repr)
        earlier = [e for name in names for e in self._entries[entry.content_type_id, name]]
        agreed = self._applied.get(_part(subject, label), 0)
        for last in sorted(earlier, key=lambda each: -each.id):
            if last.id <= agreed:
                break
            if label in _labels(last):
                return f"{last.actor}'s edit of {in_zone(last.timestamp)}" if last.actor else ""
        return ""


def _differences(entry: Any, name: str, past: _Past) -> Iterator[Difference]:
    model, is_new = entry.content_type.model, entry.action == LogEntry.Action.CREATE
    if model == "servicerole":
        role, _, service = name.rpartition(" of ")
        subject = f"service {service}"
        words = f"{subject}: {'add' if is_new else 'remove'} {role}"
        yield Difference(words, past.edit_undone(entry, subject, _EXISTS))
        return
    subject = f"{_KINDS[model]} {name}"
    if not is_new:
        for change in changes.in_words(entry, changes.stored(entry)):
            values = f"from {change.old} to {change.new}" if change.old else change.new
            words = f"{subject}: {change.label} {values}"
            yield Difference(words, past.edit_undone(entry, subject, _label(change)))
    elif model != "alerting":
        yield Difference(f"{subject}: add it", past.edit_undone(entry, subject, _EXISTS))


def _labels(entry: Any) -> set[str]:
    if entry.content_type.model == "servicerole":
        return {_EXISTS}
    values = changes.stored(entry)
    # The trail does not mention the password of a new person.
    unworded = {"Password"} if "password" in values else set()
    return unworded | set(map(_label, changes.in_words(entry, values)))


def _label(change: changes.Change) -> str:
    return "Auditor" if change.label in ("Added to", "Removed from") else change.label


def _part(subject: str, label: str) -> str:
    return f"{subject}: {label}" if label in _KEPT else subject


def _stated(configuration: Configuration) -> Iterator[str]:
    """The parts of the configuration that now are as the file says."""
    specs = {
        **{f"person {spec.username}": spec for spec in configuration.people},
        **{f"service {spec.name}": spec for spec in configuration.services},
        **{f"channel {spec.name}": spec for spec in configuration.channels},
    }
    for subject, spec in specs.items():
        yield subject
        for label, field in _KEPT.items():
            if getattr(spec, field, None) is not None:
                yield _part(subject, label)
    for service in configuration.services:
        callbacks = f"channel {save.callback_channel_name(service.name)}"
        yield from (callbacks, _part(callbacks, "Retired"))
