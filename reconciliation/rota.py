"""Whom a case or a failed row may go to, and whose turn it is."""

from collections.abc import Iterator, Sequence

from django.contrib.auth.models import User
from django.db.models import QuerySet

from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Invalid
from reconciliation.models import Case, Failure, FailureRota, Rota

ROTA = Actor("system:rota")


def take_turns(
    kind: type[Rota] | type[FailureRota], service_id: int, count: int
) -> Sequence[User | None]:
    """The next owners, from among the support staff, or else the service's owners."""
    team = roles.people(service_id, roles.SUPPORT) or roles.people(service_id, roles.OWNER)
    if not (team and count):
        return [None] * count
    rota, _ = kind.objects.select_for_update().get_or_create(service_id=service_id)
    first, rota.turns = rota.turns, rota.turns + count
    rota.save()
    return [team[turn % len(team)] for turn in range(first, rota.turns)]


def member(service_id: int, username: str) -> User:
    for person in roles.people(service_id):
        if person.username == username:
            return person
    raise Invalid.about("owner", "must be one of the service's support staff or owners")


def off_the_team(work: QuerySet[Case] | QuerySet[Failure]) -> Iterator[tuple[int, int | None]]:
    """Each service and owner whose share of this work must be given out again."""
    for service_id, owner_id in work.values_list("service", "owner").distinct():
        team = [person.id for person in roles.people(service_id)]
        if owner_id not in team and (team or owner_id):
            yield service_id, owner_id
