"""Assigning cases round-robin among those who may take them, and notifying the new owners."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from django.contrib.auth.models import User

from ledger import history
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.models import Event
from reconciliation import inbox
from reconciliation.models import Case, CaseKind, Rota
from reconciliation.standing import steps

ROTA = Actor.system("rota")


def share_out(service_id: int, cases: Sequence[Case]) -> None:
    """Give each its next owner, unsaved. What only an owner can answer goes to one."""
    for role, theirs in groupby(sorted(cases, key=_role), _role):
        share = list(theirs)
        for case, owner in zip(share, _next_in_rota(service_id, role, len(share)), strict=True):
            case.owner = owner
            if (
                role == roles.OWNER
                and owner
                and case.intent
                and owner.username == case.intent.caller
            ):
                others = [person for person in roles.people(service_id, role) if person != owner]
                case.owner = others[0] if others else owner


def _role(case: Case) -> str:
    waiting = case.intent if case.kind == CaseKind.APPROVAL else None
    is_an_owners = waiting and steps.why_an_owner_answers(waiting)
    return roles.OWNER if is_an_owners else roles.SUPPORT


def _next_in_rota(service_id: int, role: str, count: int) -> Sequence[User | None]:
    team = roles.people(service_id, role) or roles.people(service_id)
    if not team:
        return [None] * count
    rota, _ = Rota.objects.select_for_update().get_or_create(service_id=service_id)
    first, rota.turns = rota.turns, rota.turns + count
    rota.save()
    return [team[turn % len(team)] for turn in range(first, rota.turns)]


def member(service_id: int, username: str) -> User:
    for person in roles.people(service_id):
        if person.username == username:
            return person
    raise Invalid.about("owner", "must be one of the service's support staff or owners")


def by_service(cases: Sequence[Case]) -> list[tuple[int, list[Case]]]:
    """In one order for everyone, since each service's rota is a lock."""
    grouped: defaultdict[int, list[Case]] = defaultdict(list)
    for case in cases:
        grouped[case.service_id].append(case)
    return sorted(grouped.items())


def announce(
    cases: Sequence[Case], event: Event, actor: Actor, reason: str, *, tell: bool = True
) -> None:
    """Record who has one service's cases, and give each owner one entry for their share."""
    shares: defaultdict[User | None, list[Case]] = defaultdict(list)
    for case in cases:
        shares[case.owner].append(case)
    history.write(
        entry(
            case,
            event,
            actor,
            reason,
            owner=case.owner and case.owner.username,
            due_at=case.due_at.isoformat(),
        )
        for case in cases
    )
    kind = inbox.Kind.ESCALATED if event == Event.ESCALATED else inbox.Kind.ASSIGNED
    for owner, share in shares.items() if tell else ():
        inbox.notify([owner], kind=kind, by=actor, text=reason, cases=share)


def entry(case: Case, event: Event, actor: Actor, reason: str, **detail: Any) -> history.Entry:
    if case.intent:
        return history.entry(case.intent, event, actor, reason, kind=case.kind, **detail)
    detail |= {"kind": case.kind, "discrepancy": case.discrepancy_id}
    return history.channel_entry(case.channel, event, actor, reason, **detail)
