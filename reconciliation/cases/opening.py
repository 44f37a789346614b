"""Giving each row the one open case that it needs, and ending it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import CharField, Exists, Func, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import RESTORE, Actor, names_a_person
from ledger.models import Attempt, Channel, Event, Intent, OwedAnswer
from ledger.providers.kit.verdict import Stage
from ledger.states import State
from reconciliation.cases import rota
from reconciliation.errors import NotFailed
from reconciliation.models import Action, Case, CaseKind, Cause, Decision, Discrepancy, Status
from reconciliation.standing import steps
from reconciliation.standing.known import Standing

# `reconciliation_case_kind`, in the database, has the same figure.
CALLER_IS_AWAITED_AFTER = timedelta(minutes=10)
ROWS_AT_ONCE = 500

_WHY: dict[str, str] = {
    CaseKind.UNKNOWN: "Nobody knows whether the provider took it.",
    CaseKind.FAILED: "The row failed.",
    CaseKind.APPROVAL: "It waits for a person before it is sent.",
    CaseKind.DISPUTED: "It stands as accepted, and evidence says otherwise.",
    CaseKind.UNDONE: "The provider took it, and later failed it.",
    CaseKind.PARTLY_REFUSED: "It reached only some of its recipients.",
    CaseKind.AWAITING_CALLER: "Its caller must come back to perform it.",
    CaseKind.DISCREPANCY: "The ledger and the provider's records differ.",
}
_AFRESH = [
    *("owner", "due_at", "escalated_at", "escalate_after", "closed_at"),
    *("opened_at", "dismissed_at", "dismissed_by", "dismissal_reason"),
]


def sync(intent_ids: Sequence[UUID], *, by: str = "") -> None:
    """Call under the rows' locks, after any change to them. `by` names whoever made it."""
    if not intent_ids:
        return
    needs: dict[UUID | None, str] = dict(
        _with_kind(Intent.objects.filter(id__in=intent_ids)).values_list("id", "kind")
    )
    known = {(c.intent_id, c.kind): c for c in Case.objects.filter(intent__in=intent_ids)}
    current = {key: case for key, case in known.items() if not case.closed_at}
    _close([case for case in current.values() if case.kind != needs[case.intent_id]])
    missing = [row for row, kind in needs.items() if row and kind and (row, kind) not in current]
    if not missing:
        return
    now, opened = db.now(), []
    for intent in Intent.objects.filter(id__in=missing).prefetch_related("channel").order_by("id"):
        case = Case(kind=needs[intent.id], intent=intent, opened_at=now)
        case.service_id, case.channel_id = intent.service_id, intent.channel_id
        case.due_at = now + intent.channel.review_within
        if earlier := known.get((intent.id, case.kind)):
            # Time to reconcile runs from the first doubt, and a second failure has the same owner.
            case.opened_at = earlier.opened_at if case.kind == CaseKind.UNKNOWN else now
            case.owner_id = earlier.owner_id if case.kind == CaseKind.FAILED else None
        opened.append(case)
    _find_causes([case for case in opened if case.kind == CaseKind.UNKNOWN])
    for service_id, cases in rota.by_service(opened):
        _open(service_id, cases, by)


def sync_discrepancies(discrepancies: Sequence[Discrepancy]) -> None:
    """For some of one channel's, after they were found or retracted."""
    sync([i.id for i in transitions.lock_all(d.intent_id for d in discrepancies if d.intent_id)])
    rowless = [each for each in discrepancies if not each.intent_id]
    _close(list(Case.objects.open().filter(discrepancy__in=[d for d in rowless if d.is_retracted])))
    if needed := [each for each in rowless if each.is_unexplained]:
        channel, now = needed[0].channel, db.now()
        alike = {"kind": CaseKind.DISCREPANCY, "channel": channel, "service_id": channel.service_id}
        due_at = now + channel.review_within
        cases = [Case(discrepancy=each, opened_at=now, due_at=due_at, **alike) for each in needed]
        _open(channel.service_id, cases, "")


def restart(intents: Sequence[Intent]) -> None:
    """For rows that still need their kind of case, but for another reason and another person."""
    _close(list(Case.objects.open().filter(intent__in=intents)))
    sync([intent.id for intent in intents])


def open_missed() -> None:
    """For what only time shows: a caller that has not come back, or a door that never answered."""
    callers = list(Channel.objects.filter(provider="caller").values_list("id", flat=True))
    waiting = Q(
        channel__in=callers, state=State.QUEUED, due_at__lte=Now() - CALLER_IS_AWAITED_AFTER
    )
    untold = Q(
        id__in=OwedAnswer.objects.exclude(awaited_until=None).values("intent"), state=State.FAILED
    )
    has_a_case = Exists(Case.objects.open().filter(intent=OuterRef("pk")))
    for suspects in (waiting, untold & Q(refusal_was_handed=False)):
        rows = _with_kind(Intent.objects.filter(suspects, ~has_a_case)).filter(kind__isnull=False)
        if ids := list(rows.values_list("id", flat=True)[:ROWS_AT_ONCE]):
            with transaction.atomic():
                sync([intent.id for intent in transitions.lock_all(ids)])


@transaction.atomic
def dismiss(intent: Intent, *, actor: Actor, reason: str, version: int | None = None) -> Case:
    """End a case by saying why nothing more is needed. A second dismissal changes nothing."""
    roles.require_member(actor, intent.service_id)
    known = Standing(transitions.lock(intent.id))
    if known.dismissal and not known.case:
        return known.dismissal
    steps.require(known, steps.Step.DISMISS, steps.Role.of(actor, intent.service))
    if version is not None:
        transitions.require_version(known.intent, version)
    dismiss_all([intent.id], actor=actor, reason=reason)
    assert known.case is not None
    return Case.objects.get(id=known.case.id)


@transaction.atomic
def dismiss_all(intent_ids: Sequence[UUID], *, actor: Actor, reason: str) -> int:
    """Returns how many could be. A hold or a rejection outlasts the case."""
    reason, rows = history.validate_text(reason), Standing.of_many(transitions.lock_all(intent_ids))
    role = {}
    for known in {known.intent.service_id: known for known in rows}.values():
        roles.require_member(actor, known.intent.service_id)
        role[known.intent.service_id] = steps.Role.of(actor, known.intent.service)
    ended = [
        known.case
        for known in rows
        if known.case and steps.is_open(known, steps.Step.DISMISS, role[known.intent.service_id])
    ]
    _dismiss(ended, actor, reason)
    return len(ended)


@transaction.atomic
def explain(cases: QuerySet[Case], *, actor: Actor, reason: str) -> int:
    """End those that are open discrepancies, with or without a row. Returns how many."""
    reason = history.validate_text(reason)
    for service_id in cases.values_list("service", flat=True).distinct():
        roles.require_member(actor, service_id)
    ended = lock(cases.filter(kind=CaseKind.DISCREPANCY, closed_at=None))
    _dismiss(ended, actor, reason)
    return len(ended)


def explain_one(case: Case, *, actor: Actor, reason: str) -> Case:
    own = Case.objects.filter(id=case.id)
    explain(own, actor=actor, reason=reason)
    if explained := own.filter(kind=CaseKind.DISCREPANCY, dismissed_at__isnull=False).first():
        return explained
    raise NotFailed("This is not the open case of a discrepancy.")


def lock(wanted: QuerySet[Case]) -> list[Case]:
    """Those that are still wanted once their rows' locks, or their own, are held."""
    found = dict(wanted.values_list("id", "intent"))
    intents = {intent.id: intent for intent in transitions.lock_all(filter(None, found.values()))}
    own = Case.objects.filter(id__in=found, intent=None).order_by("id")
    list(own.select_for_update(no_key=True).values_list("id"))
    still = Case.objects.filter(id__in=wanted.values("id")).filter(id__in=found)
    cases = list(still.prefetch_related("channel", "owner").order_by("intent", "id"))
    for case in cases:
        case.intent = intents[case.intent_id] if case.intent_id else None
    return cases


def _dismiss(cases: Sequence[Case], actor: Actor, reason: str) -> None:
    history.write(rota.entry(case, Event.DISMISSED, actor, reason) for case in cases)
    ended = Case.objects.filter(id__in=[case.id for case in cases])
    ended.update(
        closed_at=Now(), dismissed_at=Now(), dismissed_by=actor.name, dismissal_reason=reason
    )
    explained = ended.filter(kind=CaseKind.DISCREPANCY)
    for about in (
        Q(intent__in=explained.values("intent")),
        Q(id__in=explained.values("discrepancy")),
    ):
        Discrepancy.objects.unexplained().filter(about).update(
            explained_at=Now(), explained_by=actor.name, explanation=reason
        )
    sync([case.intent_id for case in cases if case.intent_id])


def lift_holds(intents: Sequence[Intent]) -> None:
    """Someone who may overrule these rows' holds and rejections has chosen to send them."""
    barred = Case.objects.filter(intent__in=intents).exclude(held_until=None, rejected_by="")
    barred.update(held_until=None, rejected_by="")


def _with_kind(rows: QuerySet[Intent]) -> QuerySet[Any]:
    kind = Func("id", function="reconciliation_case_kind", output_field=CharField())
    return rows.annotate(kind=kind)


def _open(service_id: int, cases: Sequence[Case], by: str) -> None:
    team = roles.people(service_id)
    by_id, actor = {p.id: p for p in team}, next((p for p in team if p.username == by), None)
    # Whoever marked it failed, or released it, has it. History says so, and they need no telling.
    own = (CaseKind.FAILED, CaseKind.AWAITING_CALLER) if actor else ()
    for case in cases:
        case.owner = actor if case.kind in own else by_id.get(case.owner_id or 0)
    rota.share_out(service_id, [case for case in cases if case.owner is None])
    subject = ["intent", "kind"] if cases[0].intent_id else ["discrepancy"]
    Case.objects.bulk_create(
        cases, update_conflicts=True, unique_fields=subject, update_fields=_AFRESH
    )
    for kind in sorted({case.kind for case in cases} - {*own}):
        alike = [case for case in cases if case.kind == kind]
        rota.announce(alike, Event.CASE_OPENED, rota.ROTA, _WHY[kind])


def _close(cases: Sequence[Case]) -> None:
    if not cases:
        return
    decided = Decision.objects.filter(intent=OuterRef("intent"), status=Status.APPLIED)
    by_a_person = decided.filter(names_a_person("decided_by")).exclude(action=Action.HOLD)
    Case.objects.filter(id__in=[case.id for case in cases]).update(
        closed_at=Now(), held_until=None, rejected_by="", needed_a_person=Exists(by_a_person)
    )


def _find_causes(cases: Sequence[Case]) -> None:
    attempts = Attempt.objects.filter(intent__in=[case.intent_id for case in cases])
    latest: dict[UUID | None, Attempt] = {
        attempt.intent_id: attempt
        for attempt in attempts.only("intent", "status", "stage", "worker", "claim_sha256")
    }
    for case in cases:
        case.cause = _cause(latest[case.intent_id])


def _cause(attempt: Attempt) -> Cause:
    if attempt.worker == RESTORE.name:
        return Cause.RESTORED
    if attempt.stage == Stage.OWN_ERROR:
        return Cause.OWN_ERROR
    if attempt.claim_sha256:
        return Cause.LOST_CALLER
    if attempt.stage == Stage.UNREPORTED:
        return Cause.LOST_WORKER
    return Cause.NO_ANSWER if attempt.status is None else Cause.UNCLEAR_ANSWER
