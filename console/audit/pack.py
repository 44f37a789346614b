"""The evidence pack: a report, the records behind it, and what is needed to check them."""

import hashlib
import zipfile
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, Any

import orjson
from auditlog.models import LogEntry
from django.contrib.postgres.aggregates import ArrayAgg
from django.db import connection
from django.db.models import (
    Count,
    Exists,
    F,
    Max,
    Min,
    OuterRef,
    Q,
    QuerySet,
    Sum,
    TextField,
    Value,
)
from django.db.models.functions import Coalesce, Greatest, NullIf
from django.template.loader import render_to_string
from django.utils import timezone

from console.audit import (
    changes,
    erasures,
    keys,
    logged_settings,
    pack_check,
    records,
    sealing,
    seals,
    trail,
    verifying,
)
from console.audit.records import Kind
from console.models import Checkpoint, Erasure
from ledger import db
from ledger.access import channel_settings, roles
from ledger.errors import Conflict, Invalid
from ledger.formats import urls
from ledger.models import Attempt, Channel, History, Intent, Service, Suppression
from reconciliation.incidents import figures
from reconciliation.models import Decision, Discrepancy, Evidence, Import, Incident, Listing

DECISIONS_IN_THE_REPORT = 500
_OF_A_COMPARISON = (
    *("id", "channel_id", "filename", "sha256", "uploaded_by", "applied_at", "withdrawn_at"),
    "comparison",
)


@dataclass(frozen=True)
class Scope:
    service: Service | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise Invalid.about("since", "must not be after the last day")

    @property
    def file_name(self) -> str:
        first = timezone.localdate(self.since) if self.since else "start"
        last = timezone.localdate(self.until - timedelta.resolution if self.until else db.now())
        return f"onceward-evidence-{self.service or 'all-services'}-{first}-to-{last}.zip"

    def within(self, rows: QuerySet[Any], time: str, service: str = "service") -> QuerySet[Any]:
        conditions = {f"{time}__gte": self.since, f"{time}__lt": self.until, service: self.service}
        return rows.filter(**{name: value for name, value in conditions.items() if name and value})

    def entries(self) -> dict[Kind, QuerySet[Any]]:
        decisions = Decision.objects.alias(ended_at=Greatest("reviewed_at", "decided_at"))
        logged = LogEntry.objects.filter(trail.about(self.service.name) if self.service else Q())
        return {
            Kind.HISTORY: self.within(History.objects.all(), "at"),
            Kind.EVIDENCE: self.within(Evidence.objects.all(), "recorded_at", "intent__service"),
            Kind.DECISION: self.within(decisions, "decided_at", "intent__service"),
            Kind.REVIEW: self.within(decisions, "ended_at", "intent__service"),
            Kind.SUPPRESSION: self.within(Suppression.objects.all(), "at"),
            Kind.CHANGE: self.within(logged, "timestamp", ""),
            Kind.INTENT: self.within(Intent.objects.all(), "created_at"),
            Kind.ATTEMPT: self.within(Attempt.objects.all(), "ended_at", "intent__service"),
            Kind.LATE_ANSWER: self.within(Attempt.objects.all(), "answered_at", "intent__service"),
        }


def write(out: IO[bytes], scope: Scope, *, by: str) -> None:
    verification = verifying.verify(by=by)
    if verification.problem:
        raise Conflict(
            f"No pack is signed while the history does not verify: {verification.problem}"
        )
    digests = {}
    with verifying.snapshot(), zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as pack:
        start, end = _span(scope)
        withheld = _withheld(scope)
        remains: list[str] = []
        files: dict[str, Iterable[bytes]] = {
            "report.html": [_report(scope, by, end).encode()],
            "records.jsonl": _records(scope, start, end, withheld, remains),
            # Lazy, since writing the records fills it.
            "remains.jsonl": (f"{text}\n".encode() for text in remains),
            "erasures.jsonl": (
                orjson.dumps(erasures.describe(each)) + b"\n"
                for each in Erasure.objects.order_by("id").iterator(chunk_size=20)
            ),
            "withheld.jsonl": (orjson.dumps(summary) + b"\n" for summary in withheld.values()),
            "intents.jsonl": _lines(_intents(scope)),
            "incidents.jsonl": _lines(scope.within(Incident.objects.values(), "opened_at")),
            "comparisons.jsonl": _lines(_comparisons(scope).values(*_OF_A_COMPARISON)),
            "discrepancies.jsonl": _lines(_discrepancies(scope)),
            "policies.json": [
                orjson.dumps(_policies(scope), default=str, option=orjson.OPT_INDENT_2)
            ],
            "verify.py": [Path(pack_check.__file__).read_bytes()],
        }
        for name, chunks in files.items():
            digest = hashlib.sha256()
            with pack.open(name, "w", force_zip64=True) as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
            digests[name] = digest.hexdigest()
        manifest = {
            "format": pack_check.FORMAT,
            "made_at": db.now(),
            "made_by": by,
            **{name: value and str(value) for name, value in vars(scope).items()},
            "key": keys.public(),
            "trusted_keys": sorted(keys.trusted()),
            "from_checkpoint": start and sealing.describe(start),
            "to_checkpoint": end and sealing.describe(end),
            "files": digests,
        }
        pack.writestr("manifest.json", raw := orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
        pack.writestr("manifest.sig", keys.sign(raw))


def _span(scope: Scope) -> tuple[Checkpoint | None, Checkpoint | None]:
    """The checkpoints on either side of every entry in scope."""
    ends: list[int] = []
    for kind, rows in scope.entries().items():
        ids, params = rows.order_by().values("id").query.sql_with_params()
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT min(position), max(position) FROM {seals.EVERY_ONE} sealed "
                f"WHERE kind = {kind.value} AND entry_id IN (SELECT id::text FROM ({ids}) wanted)",
                params,
            )
            ends += filter(None, cursor.fetchone())
    checkpoints = Checkpoint.objects.order_by("position")
    if not ends:
        return checkpoints.last(), checkpoints.last()
    before, after = Q(position__lt=min(ends)), Q(position__gte=max(ends))
    return checkpoints.filter(before).last(), checkpoints.filter(after).first()


def _withheld(scope: Scope) -> dict[int, dict[str, Any]]:
    """Changes that an earlier release sealed with a secret in them, by id, and without it.

    The chain gets only their digests, as it does for entries outside the scope.
    """
    logged = scope.entries()[Kind.CHANGE].filter(content_type__model="channel")
    return {
        entry.id: {
            "id": entry.id,
            # Not exact, so that a guessed secret cannot be tried against the digest at once.
            "at": entry.timestamp.replace(microsecond=0),
            "actor": entry.actor and entry.actor.username,
            "channel": entry.object_repr,
            "changes": changes.stored(entry),
        }
        for entry in logged.select_related("actor", "content_type").order_by("id")
        if logged_settings.hold_a_secret(entry.changes_dict)
    }


def _records(
    scope: Scope,
    start: Checkpoint | None,
    end: Checkpoint | None,
    withheld: Container[int],
    remains: list[str],
) -> Iterator[bytes]:
    """An entry that has lost text is given by its digest, and what is left goes to `remains`."""
    for chunk in seals.read(start.position if start else 0, end.position if end else 0):
        wanted = [(seal.kind, seal.entry_id) for seal in chunk]
        if scope != Scope():
            wanted = [
                (kind.value, str(entry_id))
                for kind, rows in scope.entries().items()
                for entry_id in rows.filter(
                    id__in=[entry_id for of, entry_id in wanted if of == kind]
                ).values_list("id", flat=True)
            ]
        found = records.fetch_mixed(
            [(kind, id_) for kind, id_ in wanted if kind != Kind.CHANGE or int(id_) not in withheld]
        )
        lines = []
        for seal in chunk:
            record = found.get((seal.kind, seal.entry_id))
            is_whole = record and record.digest == seal.digest
            lines.append(record.text if record and is_whole else f'"{seal.digest.hex()}"')
            if record and not is_whole:
                remains.append(record.text)
        yield "".join(f"{line}\n" for line in lines).encode()


def _lines(rows: QuerySet[Any]) -> Iterator[bytes]:
    return (
        orjson.dumps(row, default=str) + b"\n"
        for row in rows.order_by("id").iterator(chunk_size=2000)
    )


def _intents(scope: Scope) -> QuerySet[Any]:
    """The references, keys and hashes of the rows that the records name."""
    entries = scope.entries()
    named = Q(id__in=entries[Kind.INTENT].values("id"))
    for kind in (Kind.HISTORY, Kind.SUPPRESSION, Kind.ATTEMPT):
        named |= Q(Exists(entries[kind].filter(intent=OuterRef("id"))))
    fields = ("id", "channel_id", "key", "fingerprint", "payload_sha256", "state", "attempt_count")
    rows: QuerySet[Any] = Intent.objects.filter(named).values(*fields, "reference")
    return rows


def _comparisons(scope: Scope) -> QuerySet[Import]:
    recorded = Import.objects.exclude(comparison=None).defer("content")
    return scope.within(recorded, "applied_at", "channel__service")


def _discrepancies(scope: Scope) -> QuerySet[Any]:
    own = [field.attname for field in Discrepancy._meta.fields if field.name != "id"]
    listings = Listing.objects.filter(file__in=_comparisons(scope).values("id"))
    named = {name: F(f"discrepancy__{name}") for name in own}
    rows: QuerySet[Any] = listings.values("file_id", "line", "discrepancy_id", **named)
    return rows


def _channels(scope: Scope) -> QuerySet[Channel]:
    return Channel.objects.filter(Q(service=scope.service) if scope.service else Q())


def _policies(scope: Scope) -> dict[str, Any]:
    """As they stand now. The `change` records show each earlier value, and who changed it."""
    services = [scope.service] if scope.service else list(Service.objects.all())
    attempts = scope.within(Attempt.objects.all(), "claimed_at", "channel__service")
    where_to = {name: F(f"destination__{name}") for name in ("account", "address", "guarantee")}
    in_force = attempts.values("channel_id", **where_to).annotate(
        attempts=Count("*"), first=Min("claimed_at"), last=Max("claimed_at")
    )
    return {
        "services": [
            Service.objects.values().get(id=service.id)
            | {
                role: list(map(str, roles.people(service.id, role)))
                for role in (roles.SUPPORT, roles.OWNER)
            }
            for service in services
        ],
        "channels": [
            Channel.objects.values().get(id=channel.id)
            | {
                "settings": channel_settings.concealed(channel.settings),
                "guarantee": channel.guarantee.facts,
            }
            for channel in _channels(scope)
        ],
        "guarantees_in_force": [
            row | {"address": urls.host_only(row["address"])} for row in in_force.order_by("first")
        ],
    }


def _report(scope: Scope, by: str, end: Checkpoint | None) -> str:
    entries = scope.entries()
    decisions = entries[Kind.DECISION]
    applied = decisions.filter(status="applied", needs_approval=True)
    title = Coalesce(
        NullIf("intent__reference", Value("")), "intent__key", output_field=TextField()
    )
    context = {
        "scope": scope,
        "by": by,
        "now": db.now(),
        "key": keys.public(),
        "checkpoint": end,
        "states": figures.tally(scope.within(Intent.objects.all(), "created_at"), "state").items(),
        "repeats": entries[Kind.SUPPRESSION]
        .values("caller", "channel__name", "outcome")
        .annotate(rows=Sum("count"))
        .order_by("-rows"),
        "refusals": entries[Kind.HISTORY].filter(event__in=trail.KINDS["refusals"]).count(),
        "decision_count": decisions.count(),
        "approved": applied.count(),
        "unauthorised": applied.filter(Q(reviewed_by="") | Q(reviewed_by=F("decided_by"))).count(),
        "decisions": decisions.values(
            "action",
            "status",
            "decided_by",
            "reason",
            "reviewed_by",
            "evidence__finding",
            "evidence__source",
        )
        .annotate(rows=Count("*"), first=Min("decided_at"), titles=ArrayAgg(title, order_by="id"))
        .order_by("first")[:DECISIONS_IN_THE_REPORT],
        "incidents": scope.within(
            Incident.objects.select_related("channel", "decision"), "opened_at"
        ),
        "comparisons": _comparisons(scope).select_related("channel").order_by("id"),
        "channels": _channels(scope).select_related("service"),
    }
    return render_to_string("audit/report.html", context)
