"""Taking a file in, recording its dry run as evidence, and withdrawing it."""

import hashlib
from operator import attrgetter

from django.db import transaction

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.formats import documents
from ledger.models import Channel, Event, Intent
from ledger.states import State
from reconciliation.comparisons import recording
from reconciliation.errors import NotWithdrawable
from reconciliation.evidence import findings, withdrawing
from reconciliation.files import readings, tables
from reconciliation.imports import index, judging, matching
from reconciliation.models import Evidence, Finding, Import, Origin
from reconciliation.models.evidence import Resemblance
from reconciliation.standing.known import Standing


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
    counts = dict.fromkeys(Finding.values, 0)
    for start in range(0, len(run.results), index.ROWS_AT_ONCE):
        some = run.results[start : start + index.ROWS_AT_ONCE]
        results = {result.intent.id: result for result in some}
        news: dict[bool, list[Evidence]] = {True: [], False: []}
        for known in Standing.of_many(transitions.lock_all(results)):
            intent, result = known.intent, results[known.intent.id]
            if _still_holds(result, intent):
                step = Evidence(
                    intent=intent,
                    origin=Origin.IMPORT,
                    file=file,
                    source=file.source,
                    note=result.note,
                )
                step.finding, step.provider_id = result.finding, result.provider_id
                step.several_matches = result.several_matches
                step.resemblance, step.probable_id = result.resemblance, result.probable_id
                step.lines = result.lines
                news[_adds_evidence(step, known)].append(step)
                counts[result.finding] += 1
        findings.add(news[True], actor=actor)
        findings.save(news[False], actor=actor, is_news=False)
    recording.record(file, run.comparison, actor=actor)
    file.content, file.applied_at = None, db.now()
    file.save()
    summary = ", ".join(
        f"{count:,} {Finding(name).label.lower()}" for name, count in counts.items()
    )
    if run.probable:
        summary += f", of which {run.probable:,} with a probable match"
    period = [moment.isoformat() for moment in run.period or ()]
    history.record_for_channel(
        file.channel,
        Event.IMPORTED,
        actor,
        f"{file.filename}: {recording.summary(run.comparison)}. Rows in doubt: {summary}.",
        sha256=file.sha256,
        period=period,
        file=file.id,
    )
    return counts


def recorded_before(file: Import) -> Import | None:
    """The very same bytes, still standing as evidence on this channel."""
    same = Import.objects.filter(channel=file.channel, sha256=file.sha256, withdrawn_at=None)
    return same.exclude(applied_at=None).defer("content").order_by("id").last()


@transaction.atomic
def withdraw(file: Import, *, actor: Actor, reason: str) -> int:
    """With its confirmed matches, all or none. Returns how many rows are in doubt again."""
    roles.require_member(actor, file.channel.service_id)
    reason = history.validate_text(reason)
    file = Import.objects.select_for_update().get(id=file.id)
    if file.is_listed:
        raise NotWithdrawable("This is the provider's own word, so nobody can withdraw it.")
    if file.applied_at is None or file.withdrawn_at:
        raise NotWithdrawable("This file was never recorded, or is withdrawn already.")
    steps, in_doubt = list(file.evidence.filter(origin=Origin.IMPORT).order_by("intent")), 0
    confirmations = file.evidence.filter(origin=Origin.PERSON, withdrawal=None)
    for start in range(0, len(steps), index.ROWS_AT_ONCE):
        some = steps[start : start + index.ROWS_AT_ONCE]
        in_doubt += withdrawing.withdraw_all(some, actor=actor, reason=reason)
        if confirmed := list(confirmations.filter(intent__in=[step.intent_id for step in some])):
            in_doubt += withdrawing.withdraw_all(confirmed, actor=actor, reason=reason)
    file.withdrawn_at, file.withdrawn_by, file.withdrawal_reason = db.now(), actor.name, reason
    file.save()
    recording.retract(file)
    history.record_for_channel(
        file.channel, Event.IMPORT_WITHDRAWN, actor, reason, sha256=file.sha256, file=file.id
    )
    return in_doubt


def _require_content(file: Import) -> bytes:
    if file.content is None:
        raise Conflict("This file was already recorded, or has been discarded.")
    return bytes(file.content)


def _still_holds(result: judging.Result, intent: Intent) -> bool:
    if result.finding == Finding.NOT_ACCEPTED:
        # It opens the way to a retry, so it must have been weighed against all the evidence.
        return intent.version == result.intent.version
    return intent.attempt_count == result.intent.attempt_count and (
        intent.state == State.UNKNOWN or intent.version == result.intent.version
    )


def _adds_evidence(step: Evidence, known: Standing) -> bool:
    """A file that says nothing, or what is known already, must not void a request or a plan."""
    said = attrgetter("finding", "provider_id", "several_matches", "resemblance", "probable_id")
    if step.is_conclusive:
        return known.evidence is None or said(known.evidence) != said(step)
    if step.resemblance == Resemblance.OUT_OF_SIGHT:
        return False
    if step.finding == Finding.NOTHING_FOUND:
        return not known.findings
    return said(step) not in map(said, known.findings)
