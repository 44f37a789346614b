"""Recording reconciliation steps. A person's changes no state; a provider's proof settles."""

from collections.abc import Sequence

from django.db import transaction

from ledger import db, history, permits, replay_cover, transitions
from ledger.access import roles
from ledger.actors import WORKER, Actor
from ledger.errors import StaleVersion
from ledger.models import Attempt, Event, Intent
from ledger.providers.kit.verdict import Outcome
from ledger.states import State
from reconciliation.cases import opening
from reconciliation.decisions import approvals
from reconciliation.incidents import duplicates
from reconciliation.models import Evidence, Finding, Origin
from reconciliation.standing import preconditions
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, Step, require

_NEWS = "New evidence was recorded."


@transaction.atomic
def record(
    intent: Intent,
    *,
    actor: Actor,
    finding: Finding,
    source: str,
    note: str,
    provider_id: str = "",
    after_attempt: int | None = None,
) -> Evidence:
    """Record what a person checked. `after_attempt` is the latest attempt that they knew of."""
    roles.require_member(actor, intent.service_id)
    source = history.validate_text(source, "source")
    note = history.validate_text(note, "note", required=False)
    intent = transitions.lock(intent.id)
    if after_attempt not in (None, intent.attempt_count):
        raise StaleVersion(
            f"The latest attempt is number {intent.attempt_count}, and what you checked says "
            "nothing about it. Check again.",
            version=intent.version,
        )
    known = Standing(intent, db.now())
    require(known, Step.RECORD_EVIDENCE, Role.of(actor, intent.service))
    if finding == Finding.NOT_ACCEPTED:
        preconditions.denial(known)
    step = Evidence(intent=intent, finding=finding, origin=Origin.PERSON, source=source, note=note)
    step.provider_id = history.validate_text(provider_id, "provider_id", required=False)[:255]
    add([step], actor=actor)
    return step


def record_late_answer(attempt: Attempt, *, previous_state: str) -> None:
    intent = transitions.lock(attempt.intent_id)
    if attempt.answered_late and attempt.outcome != Outcome.UNKNOWN:
        finding = Finding.ACCEPTED
        if attempt.outcome == Outcome.REFUSED:
            # A refusal speaks for its own attempt, and so for the row only if no other is in doubt.
            others = replay_cover.doubtful_attempts(intent) or replay_cover.may_lack_attempts(
                intent
            )
            speaks_for_all = intent.state != State.ACCEPTED and not others
            finding = Finding.NOT_ACCEPTED if speaks_for_all else Finding.INCONCLUSIVE
        whose = "The caller's report on" if attempt.claim_sha256 else "The provider's own reply to"
        step = Evidence(
            intent=intent,
            finding=finding,
            origin=Origin.LATE_ANSWER,
            source=f"{whose} attempt {attempt.number}",
            note=attempt.error,
            provider_id=attempt.provider_id,
        )
        add([step], actor=WORKER)
    if attempt.outcome == Outcome.ACCEPTED:
        duplicates.after_acceptance(intent, actor=WORKER, previous_state=previous_state)


def add_look_up(intent: Intent, step: Evidence, *, actor: Actor, is_empty: bool = False) -> None:
    """`is_empty` says that the look-up saw no record at all, or could not be made."""
    step.intent, step.recorded_by = intent, actor.name
    earlier = list(intent.evidence.filter(origin=Origin.LOOK_UP, after_attempt=step.after_attempt))
    found_before = [(e.finding, e.note) == (step.finding, step.note) for e in earlier]
    if Standing(intent).evidence is None:
        add([step], actor=actor)
    elif found_before and found_before[-1]:
        step.save()
    elif is_empty or any(found_before):
        save([step], actor=actor, is_news=False)
    else:
        add([step], actor=actor)


def add(steps: Sequence[Evidence], *, actor: Actor) -> None:
    """Save steps under their rows' locks. Whatever was decided without them no longer stands."""
    save(steps, actor=actor)
    void_pending_decisions([step.intent for step in steps], actor=actor, reason=_NEWS)
    for step in steps:
        if step.finding == Finding.ACCEPTED or step.several_matches:
            transitions.stop_retry(step.intent, actor=actor, reason=_NEWS)
        if step.intent.state == State.FAILED:
            bar_twins_if_found_accepted(step.intent)
        duplicates.after_finding(step, actor=actor)
    opening.sync([step.intent_id for step in steps if step.intent.state == State.ACCEPTED])


def void_pending_decisions(intents: Sequence[Intent], *, actor: Actor, reason: str) -> None:
    """After new evidence: requests for approval lapse, and resends that are waiting stop."""
    approvals.lapse([intent.id for intent in intents], actor=actor, reason=reason)
    for intent in intents:
        permits.revoke(intent, actor=actor, reason=reason)


def bar_twins_if_found_accepted(failed: Intent) -> None:
    found = Standing(Intent.objects.get(id=failed.id)).is_found_accepted
    transitions.bar_twins(failed, barred=found)


def save(steps: Sequence[Evidence], *, actor: Actor, is_news: bool = True) -> None:
    for step in steps:
        step.recorded_by = actor.name
        if step.after_attempt is None:
            step.after_attempt = step.intent.attempt_count - (step.intent.state == State.IN_FLIGHT)
    Evidence.objects.bulk_create(steps)
    if is_news:
        transitions.raise_version([step.intent for step in steps])
    history.write(
        history.entry(
            s.intent,
            Event.EVIDENCE,
            actor,
            s.note,
            evidence=s.id,
            finding=s.finding,
            source=s.source,
        )
        for s in steps
    )
