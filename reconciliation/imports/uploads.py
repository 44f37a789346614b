"""Taking a file in, and recording its dry run as evidence."""

import hashlib

from django.db import transaction

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.formats import documents
from ledger.models import Channel, Event, Intent
from ledger.states import State
from reconciliation.evidence import findings
from reconciliation.imports import matching, readings, tables
from reconciliation.models import Evidence, Finding, Import, Origin


def receive(channel: Channel, filename: str, raw: bytes, *, actor: Actor) -> Import:
    """An unsaved import of a file that could be read."""
    roles.require_member(actor, channel.service_id)
    return Import(
        channel=channel,
        filename=documents.storable(filename)[:200],
        sha256=hashlib.sha256(raw).hexdigest(),
        content=raw,
        uploaded_by=actor.name,
        uploaded_at=db.now(),
    )


def table(file: Import) -> tables.Table:
    return tables.read(_require_content(file))


def record(file: Import, reading: readings.Reading, *, actor: Actor) -> dict[str, int]:
    """Make the dry run again, and record it."""
    file.refresh_from_db()
    run = matching.dry_run(file.channel, table(file), reading, as_of=file.uploaded_at)
    return record_run(file, run, actor=actor)


@transaction.atomic
def record_run(file: Import, run: matching.DryRun, *, actor: Actor) -> dict[str, int]:
    """All of it or none. Returns how many rows got each finding."""
    roles.require_member(actor, file.channel.service_id)
    file = Import.objects.select_for_update().get(id=file.id)
    _require_content(file)
    source = f"{file.filename} (SHA-256 {file.sha256})"
    counts = dict.fromkeys(Finding.values, 0)
    for start in range(0, len(run.results), matching.ROWS_AT_ONCE):
        some = run.results[start : start + matching.ROWS_AT_ONCE]
        results = {result.intent.id: result for result in some}
        steps = []
        for intent in transitions.lock_all(results):
            result = results[intent.id]
            if _still_holds(result, intent):
                step = Evidence(
                    intent=intent, origin=Origin.IMPORT, source=source, note=result.note
                )
                step.finding, step.provider_id = result.finding, result.provider_id
                step.several_matches = result.several_matches
                steps.append(step)
                counts[result.finding] += 1
        findings.add(steps, actor=actor)
    file.content, file.applied_at = None, db.now()
    file.save()
    summary = ", ".join(
        f"{count:,} {Finding(name).label.lower()}" for name, count in counts.items()
    )
    period = [moment.isoformat() for moment in run.period or ()]
    history.record_for_channel(
        file.channel,
        Event.IMPORTED,
        actor,
        f"{file.filename}: {summary}.",
        sha256=file.sha256,
        period=period,
    )
    return counts


def _require_content(file: Import) -> bytes:
    if file.content is None:
        raise Conflict("This file was already recorded, or has been discarded.")
    return bytes(file.content)


def _still_holds(result: matching.Result, intent: Intent) -> bool:
    if result.finding == Finding.NOT_ACCEPTED:
        # It opens the way to a retry, so it must have been weighed against all the evidence.
        return intent.version == result.intent.version
    return intent.state == State.UNKNOWN and intent.attempt_count == result.intent.attempt_count
