"""Noticing that an action happened twice, or happened although it was marked failed."""

import re
from collections.abc import Iterable, Sequence
from uuid import UUID

from django.db.models import F, Q
from django.db.models.functions import Now

from ledger import history, replay_cover, twins
from ledger.actors import Actor
from ledger.models import Event, Intent, Route
from ledger.providers.kit.verdict import Outcome
from ledger.states import State
from reconciliation.models import Action, Decision, Evidence, Finding, Incident, Origin, Status


def after_acceptance(intent: Intent, *, actor: Actor, previous_state: str) -> None:
    """Call under the row lock, once a further proof of acceptance has been saved."""
    if _distinct_acceptances(intent) > 1:
        open_incident(intent, actor=actor)
    elif previous_state != State.ACCEPTED:
        is_failed = (
            previous_state == State.FAILED or 0 < intent.cleared_through == intent.attempt_count
        )
        # Its caller may have acted on a failure that was taken back since.
        cause = _latest(intent, Action.MARK_FAILED)
        if (is_failed or cause) and (twin := _accepted_in_its_place(intent)):
            summary = f"It was reported as failed, and the provider also accepted its twin {twin}."
            _open(intent, Incident.Kind.DUPLICATE, summary, cause, actor)
        elif is_failed:
            summary = "It was reported as failed, so the caller may have sent it another way."
            _open(intent, Incident.Kind.WRONGLY_FAILED, summary, cause, actor)


def after_finding(step: Evidence, *, actor: Actor) -> None:
    """A look-up, a file and a person can each be the first to see a second copy."""
    intent = step.intent
    may_show_a_copy = step.finding == Finding.ACCEPTED and _may_have_left_twice(intent)
    if step.several_matches or (may_show_a_copy and _distinct_acceptances(intent) > 1):
        open_incident(intent, actor=actor)


def retract_unfounded(intents: Sequence[Intent], *, actor: Actor) -> None:
    """After a withdrawal, for incidents that rested on what was withdrawn."""
    by_id = {intent.id: intent for intent in intents}
    for incident in Incident.objects.filter(intent__in=by_id, is_retracted=False):
        intent = by_id[incident.intent_id]  # type: ignore[index]
        if not _is_founded(incident, intent):
            Incident.objects.filter(id=incident.id).update(is_retracted=True, resolved_at=Now())
            reason = "The evidence for this was withdrawn."
            history.record(intent, Event.NOTE, actor, reason, incident=incident.id)


def _is_founded(incident: Incident, intent: Intent) -> bool:
    if incident.kind == Incident.Kind.WRONGLY_FAILED:
        return intent.state == State.ACCEPTED
    return (
        intent.evidence.filter(several_matches=True, withdrawal=None).exists()
        or _distinct_acceptances(intent) > 1
        or (intent.state == State.ACCEPTED and _accepted_in_its_place(intent) is not None)
    )


def _accepted_in_its_place(intent: Intent) -> UUID | None:
    later = twins.of(intent).filter(id__gt=intent.id, state=State.ACCEPTED, follows=None)
    return later.values_list("id", flat=True).first()


def _may_have_left_twice(intent: Intent) -> bool:
    return intent.attempt_count > 1 or intent.restored_at is not None


def open_incident(intent: Intent, *, actor: Actor) -> None:
    cause = _latest(intent, Action.RESEND_AT_RISK, Action.MARK_FAILED, Action.REPLAY)
    _open(intent, Incident.Kind.DUPLICATE, "The provider accepted it twice.", cause, actor)


def _distinct_acceptances(intent: Intent) -> int:
    """The fewest effects that the answers and the evidence can be explained by."""
    attempts = list(intent.attempts.select_related("permit").exclude(outcome=Outcome.REFUSED))
    accepted = [attempt for attempt in attempts if replay_cover.proves_acceptance(intent, attempt)]
    found = intent.evidence.filter(finding=Finding.ACCEPTED, withdrawal=None)
    # A late answer is among the attempts already.
    found = found.exclude(origin=Origin.LATE_ANSWER)
    if len(attempts) < 2 and not intent.restored_at:
        # One request cannot be two effects on a person's word alone.
        found = found.filter(origin__in=Origin.of_the_provider())
    taken_back = Q(
        origin__in=[Origin.PERSON, Origin.IMPORT],
        id__lte=F("intent__disregard_evidence_through"),
    )
    ids = [*found.exclude(taken_back).values_list("provider_id", flat=True)]
    # Two answers without ids are two effects, unless one came from a replay.
    fresh = {
        attempt.provider_id or attempt.number
        for attempt in accepted
        if not (attempt.permit and attempt.permit.route == Route.REPLAY)
    }
    return max(count_ids([*ids, *(attempt.provider_id for attempt in accepted)]), len(fresh))


def count_ids(provider_ids: Iterable[str]) -> int:
    """How many things these name. A log may write an id in brackets, or with a dotted suffix."""
    ids = {provider_id.strip("<> ") for provider_id in provider_ids} - {""}
    return sum(
        ids.isdisjoint(each[: dot.start()] for dot in re.finditer(r"\.", each)) for each in ids
    )


def _latest(intent: Intent, *actions: Action) -> Decision | None:
    return intent.decisions.filter(action__in=actions, status=Status.APPLIED).last()


def _open(
    intent: Intent, kind: Incident.Kind, summary: str, cause: Decision | None, actor: Actor
) -> None:
    incident, is_new = Incident.objects.get_or_create(
        intent=intent,
        kind=kind,
        defaults={
            "service_id": intent.service_id,
            "channel_id": intent.channel_id,
            "summary": summary,
            "decision": cause,
        },
    )
    if incident.is_retracted:
        again = {"is_retracted": False, "resolved_at": None, "acknowledged_at": None}
        Incident.objects.filter(id=incident.id).update(**again, acknowledged_by="")
    if is_new or incident.is_retracted:
        history.record(intent, Event.INCIDENT, actor, summary, incident=incident.id)
