"""Finding things by name for an actor. What belongs to another service is simply not there."""

from datetime import datetime
from functools import cache
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from ledger.access import roles
from ledger.actors import Actor
from ledger.db.compiled import Compiled, param
from ledger.errors import NotFound
from ledger.intake.caching import channel_cache
from ledger.models import Batch, BatchItem, Channel, Intent, Suppression
from reconciliation.models import Case, Decision, Discrepancy, Evidence, Import, Incident, Plan
from reconciliation.models.case import Cases


def intents(actor: Actor) -> QuerySet[Intent]:
    return Intent.objects.filter(_within(actor, "channel"))


def channels(actor: Actor) -> QuerySet[Channel]:
    return Channel.objects.filter(_within(actor, "id"))


def cases(actor: Actor) -> Cases:
    return Case.objects.filter(_within(actor, "channel"))


def decisions(actor: Actor) -> QuerySet[Decision]:
    return Decision.objects.filter(intent__service__in=roles.visible_services(actor))


def incidents(actor: Actor) -> QuerySet[Incident]:
    return Incident.objects.filter(service__in=roles.visible_services(actor))


def intent(actor: Actor, intent_id: str | UUID, *joined: str) -> Intent:
    found = _intent_with(*joined).first(id=id_of_intent(intent_id))
    is_theirs = found and found.service_id in roles.visible_services(actor)
    if not (found and is_theirs and actor.may_use(found.channel_id)):
        raise NotFound.intent()
    return found


@cache
def _intent_with(*joined: str) -> Compiled[Intent]:
    return Compiled(Intent.objects.filter(id=param("id")).select_related("channel", *joined))


def id_of_intent(given: str | UUID) -> UUID:
    try:
        return UUID(str(given))
    except ValueError:
        raise NotFound.intent() from None


def channel(actor: Actor, name: str) -> Channel:
    if found := channels(actor).filter(name=name).first():
        return found
    raise NotFound.channel(name)


def channel_to_submit_to(actor: Actor, name: str) -> Channel:
    found = channel_cache.named(name, roles.visible_services(actor))
    if found and actor.may_use(found.id):
        return found
    raise NotFound.channel(name)


def decision(actor: Actor, decision_id: str | int) -> Decision:
    try:
        return decisions(actor).select_related("intent__channel").get(id=int(decision_id))
    except (ValueError, Decision.DoesNotExist):
        raise NotFound("There is no such decision.") from None


def evidence(intent: Intent, evidence_id: str | int) -> Evidence:
    try:
        return intent.evidence.get(id=int(evidence_id))
    except (ValueError, Evidence.DoesNotExist):
        raise NotFound("This row has no such evidence.") from None


def imported(actor: Actor, import_id: int) -> Import:
    if found := Import.objects.filter(id=import_id, channel__in=channels(actor)).first():
        return found
    raise NotFound("There is no such import.")


def discrepancy(actor: Actor, discrepancy_id: int) -> Discrepancy:
    if found := Discrepancy.objects.filter(id=discrepancy_id, channel__in=channels(actor)).first():
        return found
    raise NotFound("There is no such discrepancy.")


def case(actor: Actor, case_id: str) -> Case:
    try:
        return cases(actor).get(id=int(case_id))
    except (ValueError, Case.DoesNotExist):
        raise NotFound("There is no such case.") from None


def plans(actor: Actor) -> QuerySet[Plan]:
    return Plan.objects.filter(service__in=roles.visible_services(actor))


def incident(actor: Actor, incident_id: int) -> Incident:
    if found := incidents(actor).filter(id=incident_id).select_related("channel").first():
        return found
    raise NotFound("There is no such incident.")


def plan(actor: Actor, plan_id: int) -> Plan:
    if found := plans(actor).filter(id=plan_id).first():
        return found
    raise NotFound("There is no such plan.")


def batches(actor: Actor) -> QuerySet[Batch]:
    rows = Batch.objects.filter(service__in=roles.visible_services(actor))
    if actor.channel_ids is None:
        return rows
    others = BatchItem.objects.filter(batch=OuterRef("id"), intent__isnull=False)
    others = others.exclude(intent__channel__in=actor.channel_ids)
    return rows.filter(~Exists(others), caller=actor.name)


def suppressions(
    actor: Actor,
    caller: str = "",
    channel: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[Suppression]:
    conditions = {"caller": caller, "channel__name": channel, "at__gte": since, "at__lt": until}
    rows = Suppression.objects.filter(_within(actor, "channel"))
    rows = rows.filter(**{name: value for name, value in conditions.items() if value})
    return rows.prefetch_related("intent__channel", "channel")


def suppression(actor: Actor, suppression_id: str | int) -> Suppression:
    try:
        return suppressions(actor).get(id=int(suppression_id))
    except (ValueError, Suppression.DoesNotExist):
        raise NotFound("There is no such suppression.") from None


def _within(actor: Actor, channel_field: str) -> Q:
    limit = {} if actor.channel_ids is None else {f"{channel_field}__in": actor.channel_ids}
    return Q(service__in=roles.visible_services(actor), **limit)
