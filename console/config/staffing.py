"""Who a service needs: an active owner, and two people in all if it has a critical channel.

Every change to people, roles, services and channels is made within `change`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import connection, transaction

from console.accounts import leaving
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.models import Channel, Criticality, Intent, Service, ServiceRole
from ledger.states import State


class Understaffed(Invalid):
    def __init__(self, subject: Service | Channel, field: str, message: str) -> None:
        super().__init__(message, field=field)
        self.subject = subject


@dataclass
class Team:
    """A service's active people, by username."""

    service: Service
    owners: set[str] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    critical: list[Channel] = field(default_factory=list)

    @property
    def lacks_an_owner(self) -> bool:
        return not self.owners and (not self.service.retired or _has_open_rows(self.service))

    @property
    def shortfall(self) -> str:
        """What it lacks and what that stops, or nothing."""
        if self.lacks_an_owner:
            return (
                f"{self.service} has no active owner, so nobody can approve its requests or take "
                "its escalated cases. Give it one."
            )
        for channel in self.critical if len(self.members) < 2 else []:
            if not (channel.retired or self.service.retired) or _has_open_rows(channel):
                return (
                    f"{self.service} has only one active person, so nobody can approve a request "
                    f"on its critical channel {channel}. Add a second person."
                )
        return ""

    @property
    def unanswerable(self) -> str:
        return leaving.unanswerable(self.service)


def lock() -> None:
    """Serialise changes to people, services and channels, from a file or from the browser."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('onceward apply'))")


@contextmanager
def change(actor: Actor, *, may_remove_last_owner: bool = False) -> Iterator[list[str]]:
    """One transaction. Once it ends, the list says what the change has stranded.

    Only what this change does is judged, so a service that is already short can still be edited.
    """
    stranded: list[str] = []
    with transaction.atomic():
        lock()
        before = _teams()
        yield stranded
        for service_id, team in _teams().items():
            was = before.get(service_id)
            _check(was, team, may_remove_last_owner)
            if was and (was.members, was.owners) != (team.members, team.owners):
                stranded += leaving.release_work(team.service, staying=was.members & team.members)
                stranded += filter(None, [team.shortfall, team.unanswerable])
        leaving.share_out_cases(actor)


def short() -> list[Team]:
    return [team for team in _teams().values() if team.shortfall]


def _check(was: Team | None, team: Team, may_remove_last_owner: bool) -> None:
    """Anyone but a last owner may go, whatever that strands, because access must end at once."""
    service, needs = team.service, "A service needs at least one active owner"
    if was is None and not team.owners:
        raise Understaffed(service, "owners", f"{needs}.")
    if was and was.owners and team.lacks_an_owner and not may_remove_last_owner:
        last = " and ".join(sorted(was.owners))
        message = f"{needs}, and this removes the last owner of {service}: {last}. Add another."
        raise Understaffed(service, "owners", message)
    for channel in team.critical if len(team.members) < 2 else []:
        if was is None or channel not in was.critical:
            message = f"A critical channel needs two people among support and owners of {service}."
            raise Understaffed(channel, "criticality", message)


def _teams() -> dict[int, Team]:
    held = ServiceRole.objects.filter(user__is_active=True, permission__codename__in=roles.MEMBERS)
    people = list(held.values_list("content_object", "permission__codename", "user__username"))
    critical = list(Channel.objects.filter(criticality=Criticality.CRITICAL))
    teams = {service.id: Team(service) for service in Service.objects.all()}
    # Pages read without the lock, so a service may have been deleted meanwhile.
    for service_id, role, username in people:
        if team := teams.get(service_id):
            team.members.add(username)
            if role == roles.OWNER:
                team.owners.add(username)
    for channel in critical:
        if team := teams.get(channel.service_id):
            team.critical.append(channel)
    return teams


def _has_open_rows(subject: Service | Channel) -> bool:
    channels = subject.channels.all() if isinstance(subject, Service) else [subject]
    states = [State.QUEUED, State.IN_FLIGHT, State.UNKNOWN]
    return Intent.objects.filter(channel__in=channels, state__in=states).exists()
