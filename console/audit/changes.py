"""django-auditlog's record of a change, field by field, in words."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.utils.dateparse import parse_duration
from django.utils.text import capfirst

from console.audit import logged_settings
from console.templatetags.onceward import in_zone
from ledger.formats import durations
from ledger.models import Channel

_LABELS = {
    "is_active": "Active",
    "is_superuser": "Admin",
    "is_reserved": "For Onceward's own use",
    "content_retention": "Keep content for",
    "record_retention_years": "Years to keep records",
    "members_read_content": "All its people read content",
    "channel_ids": "Channels",
    "url": "URL",
    "base_url": "Base URL",
}
_NOTHING = {"content_retention": "for ever", "duplicate_window": "for ever", "channel_ids": "all"}
# What auditlog writes for a column that was left to the database.
_DEFAULT = re.compile(r"<django\.db\.models\.expressions\.DatabaseDefault|DatabaseDefault\(")


class Change(NamedTuple):
    label: str
    # Empty for something that was just created, as `new` is for something removed.
    old: str
    new: str


def stored(entry: Any) -> dict[str, Any]:
    """Each field's two values. auditlog also lists what points at a record, which says nothing."""
    model = entry.content_type.model_class()
    pointing = {field.name for field in model._meta.related_objects} if model else set()
    values = {
        # auditlog words a change of groups differently from any other.
        name: ["None", f"{c['operation']} {', '.join(c['objects'])}"] if isinstance(c, dict) else c
        for name, c in entry.changes_dict.items()
        if name not in pointing
    }
    if "settings" in values:
        values["settings"] = logged_settings.concealed(values)
    return values


def in_words(entry: Any, values: dict[str, Any]) -> list[Change]:
    model = entry.content_type.model_class()
    types = {f.name: f.get_internal_type() for f in model._meta.fields} if model else {}
    changes = []
    for name, (old, new) in values.items():
        if name == "password":
            if entry.action == entry.Action.UPDATE:
                changes.append(Change("Password", "", "changed"))
        elif name == "groups":
            verb, _, groups = new.partition(" ")
            changes.append(Change("Added to" if verb == "add" else "Removed from", "", groups))
        else:
            before, after = (dict(_leaves(name, _read(v, types.get(name)))) for v in (old, new))
            changes += _differences(entry, before, after)
    return changes


def _differences(entry: Any, before: dict[str, Any], after: dict[str, Any]) -> Iterator[Change]:
    for name in before | after:
        old, new = _words(name, before.get(name)), _words(name, after.get(name))
        if old != new:
            yield Change(
                _LABELS.get(name) or capfirst(name.replace("_", " ")),
                "" if entry.action == entry.Action.CREATE else old,
                "" if entry.action == entry.Action.DELETE else new,
            )


def _read(text: Any, field_type: str | None) -> Any:
    if text in (None, "None") or _DEFAULT.match(str(text)):
        return None
    with suppress(ValueError, TypeError):
        if field_type in ("JSONField", "ArrayField"):
            return json.loads(text)
        if field_type == "DecimalField":
            return f"{Decimal(text).normalize():,f}"
        if field_type == "BooleanField":
            return text == "True"
        if field_type == "DurationField" and (duration := parse_duration(text)) is not None:
            return durations.in_words(duration)
        if field_type == "DateTimeField":
            moment = datetime.fromisoformat(text)
            return in_zone(moment.replace(tzinfo=moment.tzinfo or UTC))
    return text


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(key if name == "settings" else f"{name}, {key}", inner)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for number, item in enumerate(value, 1):
            yield from _leaves(f"{name.removesuffix('s')} {number}", item)
    else:
        yield name, value


def _words(name: str, value: Any) -> str:
    if value in (None, "", []):
        return _NOTHING.get(name, "none")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name == "channel_ids" and isinstance(value, list):
        names = dict(Channel.objects.filter(id__in=value).values_list("id", "name"))
        return ", ".join(names.get(each, f"number {each}") for each in value)
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
