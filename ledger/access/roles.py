"""Who may see and do what, per service, on guardian's object permissions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from django.contrib.auth.models import Group, User
from guardian.shortcuts import assign_perm

from ledger.actors import Actor
from ledger.db.compiled import Compiled, param
from ledger.errors import Forbidden
from ledger.models import Channel, Service, ServiceRole

SUPPORT = "support"
OWNER = "owner"
READER = "reader"
MEMBERS = (SUPPORT, OWNER)
AUDITORS = "auditors"

# A role's name and its service, for each that a person holds.
Held = list[tuple[str, int]]
Fact = TypeVar("Fact")
_cache: ContextVar[dict[tuple[str, int], Any] | None] = ContextVar("roles", default=None)
# Not guardian's shortcut, which gives an admin every role.
_HELD = Compiled(
    ServiceRole.objects.filter(user=param("person")).values_list(
        "permission__codename", "content_object_id"
    )
)
_AUDITING = Compiled(Group.objects.filter(name=AUDITORS, user=param("person")).values_list("id"))


@contextmanager
def cached() -> Iterator[None]:
    """Reads each person's roles once. Only for work that changes nothing, such as a page."""
    token = _cache.set({})
    try:
        yield
    finally:
        _cache.reset(token)


def _read(name: str, person: User, query: Callable[[], Fact]) -> Fact:
    if (known := _cache.get()) is None:
        return query()
    if (name, person.id) not in known:
        known[name, person.id] = query()
    return cast(Fact, known[name, person.id])


def _held_by(person: User) -> Held:
    return _read("roles", person, lambda: _HELD(person=person.id))


def services_of(person: User, *roles: str) -> list[int]:
    """The services in which a person holds any of these roles. By default, is a member."""
    if not person.is_active:
        return []
    return sorted({service for role, service in _held_by(person) if role in (roles or MEMBERS)})


def visible_services(actor: Actor) -> list[int]:
    if actor.person is None:
        return [] if actor.service_id is None else [actor.service_id]
    if sees_everything(actor.person):
        return list(Service.objects.values_list("id", flat=True))
    return services_of(actor.person)


def can_see(actor: Actor, channel: Channel) -> bool:
    return channel.service_id in visible_services(actor) and actor.may_use(channel.id)


def sees_everything(person: User) -> bool:
    return person.is_superuser or is_auditor(person)


def is_auditor(person: User) -> bool:
    return _read("auditor", person, lambda: bool(_AUDITING(person=person.id)))


def is_member(person: User, service_id: int) -> bool:
    return service_id in services_of(person)


def is_owner(person: User, service_id: int) -> bool:
    return service_id in services_of(person, OWNER)


def people(service_id: int, *roles: str) -> list[User]:
    """Active holders of these roles, in the order they were listed."""
    held = ServiceRole.objects.filter(
        content_object_id=service_id,
        permission__codename__in=roles or MEMBERS,
        user__is_active=True,
    )
    return list(dict.fromkeys(role.user for role in held.select_related("user").order_by("id")))


def set_people(service: Service, role: str, holders: Sequence[User]) -> None:
    held = service.roles.filter(permission__codename=role)
    held.exclude(user__in=holders).delete()
    for person in holders:
        assign_perm(role, person, service)


def require_person(actor: Actor) -> User:
    if actor.person is None:
        raise Forbidden("Only people can do this. A service token submits, reads and cancels.")
    return actor.person


def require_admin(actor: Actor) -> None:
    if not require_person(actor).is_superuser:
        raise Forbidden("Only admins can do this.")


def require_auditor(actor: Actor) -> None:
    if not sees_everything(require_person(actor)):
        raise Forbidden("Only admins and auditors can do this.")


def require_member(actor: Actor, service_id: int, *, or_admin: bool = False) -> User:
    person = require_person(actor)
    if not (or_admin and person.is_superuser) and not is_member(person, service_id):
        raise Forbidden("Only the service's support staff and owners can do this.")
    return person


def require_caller(actor: Actor, service_id: int) -> None:
    """The service's own token, or one of its people."""
    if actor.service_id != service_id:
        require_member(actor, service_id)


def refuse_reserved(channel: Channel) -> None:
    """Refuse a callback channel: whatever goes on one is signed as Onceward's own."""
    if channel.is_reserved:
        raise Forbidden(f"channel: '{channel}' carries Onceward's callbacks, and nothing else.")
