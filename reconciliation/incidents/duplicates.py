"""Noticing that an action happened twice, or happened although it was marked failed."""

from ledger import history
from ledger.actors import Actor
from ledger.models import Event, Intent, Route
from ledger.providers.kit.verdict import Outcome
from ledger.states import State
from reconciliation.models import Action, Decision, Finding, Incident, Origin, Status


def after_acceptance(intent: Intent, *, actor: Actor, previous_state: str) -> None:
    """Call under the row lock, once a further proof of acceptance has been saved."""
    if _distinct_acceptances(intent) > 1:
        open_incident(intent, actor=actor)
    elif previous_state != State.ACCEPTED and (
        previous_state == State.FAILED or 0 < intent.cleared_through == intent.attempt_count
    ):
        summary = "It was reported as failed, so the caller may have sent it another way."
        cause = _latest(intent, Action.MARK_FAILED)
        _open(intent, Incident.Kind.WRONGLY_FAILED, summary, cause, actor)


def open_incident(intent: Intent, *, actor: Actor) -> None:
    cause = _latest(intent, Action.RESEND_AT_RISK, Action.MARK_FAILED, Action.REPLAY)
    _open(intent, Incident.Kind.DUPLICATE, "The provider accepted it twice.", cause, actor)


def _distinct_acceptances(intent: Intent) -> int:
    """The fewest effects that the provider's own answers and records can be explained by."""
    attempts = list(intent.attempts.select_related("permit"))
    accepted = [attempt for attempt in attempts if attempt.outcome == Outcome.ACCEPTED]
    proven = intent.evidence.filter(finding=Finding.ACCEPTED, origin__in=Origin.of_the_provider())
    found = proven.values_list("provider_id", flat=True)
    ids = {*found, *(attempt.provider_id for attempt in accepted)} - {""}
    # Two answers without ids are two effects, unless one came from a replay.
    fresh = {
        attempt.provider_id or attempt.number
        for attempt in accepted
        if not (attempt.permit and attempt.permit.route == Route.REPLAY)
    }
    return max(len(ids), len(fresh))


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
    if is_new:
        history.record(intent, Event.INCIDENT, actor, summary, incident=incident.id)
