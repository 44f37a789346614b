"""A failed row is somebody's work until it leaves that state or a person dismisses it.

A failure changes only under its intent's row lock.
"""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation import inbox, rota
from reconciliation.models import Failure, FailureRota

ROWS_AT_ONCE = 1000


class NotFailed(Conflict):
    code = "not_failed"


def waiting() -> QuerySet[Failure]:
    return Failure.objects.filter(closed_at=None)


def open_for(intent_ids: Sequence[UUID], *, by: str = "") -> None:
    """A row goes to the member who marked it failed, else to its last owner, else by rota."""
    now = db.now()
    last_owners = dict(Failure.objects.filter(pk__in=intent_ids).values_list("pk", "owner"))
    for service_id, intents in _by_service(list(Intent.objects.filter(id__in=intent_ids))):
        Failure.objects.bulk_create(
            [
                Failure(intent=i, service_id=service_id, channel_id=i.channel_id, opened_at=now)
                for i in intents
            ],
            update_conflicts=True,
            unique_fields=["intent"],
            update_fields=[
                *("owner", "opened_at", "closed_at"),
                *("dismissed_at", "dismissed_by", "reason"),
            ],
        )
        team = {person.id: person for person in roles.people(service_id)}
        if marker := next((person for person in team.values() if person.username == by), None):
            # History already says who marked them, and that person needs no telling.
            Failure.objects.filter(intent__in=intents).update(owner=marker)
            continue
        kept = {i.id: team[owner] for i in intents if (owner := last_owners.get(i.id)) in team}
        turns = iter(rota.take_turns(FailureRota, service_id, len(intents) - len(kept)))
        owners = [kept.get(intent.id) or next(turns) for intent in intents]
        _give(intents, owners, rota.ROTA, "The row failed.")


def close(intent_ids: Sequence[UUID]) -> None:
    waiting().filter(pk__in=intent_ids).update(closed_at=Now())


@transaction.atomic
def reassign(intent: Intent, *, actor: Actor, owner: str, reason: str) -> None:
    roles.require_member(actor, intent.service_id, or_admin=True)
    require_waiting(transitions.lock(intent.id))
    hand_over([intent.id], actor=actor, owner=owner, reason=reason)


@transaction.atomic
def hand_over(intent_ids: Sequence[UUID], *, actor: Actor, owner: str, reason: str) -> int:
    """Reassign many with one note. Returns how many were still work."""
    reason, found = history.words(reason), _lock(intent_ids)
    for service_id, intents in _by_service(found):
        roles.require_member(actor, service_id, or_admin=True)
        person = rota.member(service_id, owner)
        _give(intents, [person] * len(intents), actor, reason)
    return len(found)


@transaction.atomic
def dismiss(intent: Intent, *, actor: Actor, reason: str, version: int | None = None) -> Failure:
    """The row stays failed, and can still be retried. A second dismissal changes nothing."""
    roles.require_member(actor, intent.service_id)
    intent = transitions.lock(intent.id)
    _require_failed(intent)
    if version is not None:
        transitions.require_version(intent, version)
    dismiss_all([intent.id], actor=actor, reason=reason)
    return Failure.objects.get(pk=intent.id)


@transaction.atomic
def dismiss_all(intent_ids: Sequence[UUID], *, actor: Actor, reason: str) -> int:
    """Returns how many were still work."""
    reason, intents = history.words(reason), _lock(intent_ids)
    for service_id, _ in _by_service(intents):
        roles.require_member(actor, service_id)
    Failure.objects.filter(intent__in=intents).update(
        closed_at=Now(), dismissed_at=Now(), dismissed_by=actor.name, reason=reason
    )
    history.write(history.entry(intent, Event.DISMISSED, actor, reason) for intent in intents)
    return len(intents)


def hand_back(*, actor: Actor) -> None:
    """Share out the failed rows of anyone who has left their service or been deactivated."""
    for service_id, owner_id in rota.off_the_team(waiting()):
        stranded = waiting().filter(service=service_id, owner=owner_id).values_list("pk", flat=True)
        ids = sorted(stranded)
        for start in range(0, len(ids), ROWS_AT_ONCE):
            with transaction.atomic():
                locked = _lock(ids[start : start + ROWS_AT_ONCE])
                still = set(stranded.filter(intent__in=locked))
                intents = [intent for intent in locked if intent.id in still]
                owners = rota.take_turns(FailureRota, service_id, len(intents))
                _give(intents, owners, actor, "It had no owner on the team.")


def require_waiting(intent: Intent) -> Failure:
    _require_failed(intent)
    failure = Failure.objects.select_related("owner").get(pk=intent.id)
    if failure.closed_at:
        raise Conflict(f"{failure.dismissed_by} has dismissed this row.")
    return failure


def _require_failed(intent: Intent) -> None:
    if intent.state != State.FAILED:
        raise NotFailed(f"This row is {intent.get_state_display().lower()}, not failed.")


def _give(
    intents: Sequence[Intent], owners: Sequence[User | None], actor: Actor, reason: str
) -> None:
    """Every way in which a failed row gets an owner, except by that person marking it failed."""
    shares: defaultdict[User | None, list[Intent]] = defaultdict(list)
    for intent, owner in zip(intents, owners, strict=True):
        shares[owner].append(intent)
    for owner, share in shares.items():
        Failure.objects.filter(intent__in=share).update(owner=owner)
        name = owner.username if owner else None
        history.write(history.entry(i, Event.ASSIGNED, actor, reason, owner=name) for i in share)
        inbox.tell(
            [owner],
            kind=inbox.Kind.ASSIGNED,
            by=actor,
            text=reason,
            intents=share,
            noun="failed row",
        )


def _lock(intent_ids: Sequence[UUID]) -> list[Intent]:
    """Those that are work once their locks are held."""
    intents = transitions.lock_all(intent_ids)
    still = set(waiting().filter(pk__in=intent_ids).values_list("pk", flat=True))
    return [intent for intent in intents if intent.id in still]


def _by_service(intents: Sequence[Intent]) -> list[tuple[int, list[Intent]]]:
    grouped: defaultdict[int, list[Intent]] = defaultdict(list)
    for intent in sorted(intents, key=lambda intent: intent.id):
        grouped[intent.service_id].append(intent)
    return sorted(grouped.items())
