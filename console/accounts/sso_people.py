"""Which person the identity provider means, and the roles that their groups give them."""

import logging

import pydantic
from auditlog.context import disable_auditlog, set_actor
from auditlog.models import LogEntry
from django.conf import settings
from django.contrib.auth.models import User
from guardian.shortcuts import assign_perm

from console.accounts.sso_claims import Claims
from console.config import save, staffing
from console.config.specs import PersonSpec
from console.models import Identity
from ledger.access import roles
from ledger.actors import ACCOUNTS
from ledger.errors import Forbidden
from ledger.models import Service

logger = logging.getLogger(__name__)

_NO_ACCOUNT = "No active account has that verified email address. Ask an admin."


def admit(claims: Claims) -> User:
    """By verified email the first time, and after that by the provider's own lasting id."""
    known = Identity.objects.filter(issuer=claims.issuer, subject=claims.subject)
    # These may call the provider, so they come before the lock.
    groups, email = claims.groups(), "" if known.exists() else claims.verified_email()
    # The identity provider has the last word on who has left, even for a last owner.
    with staffing.change(ACCOUNTS, may_remove_last_owner=True) as stranded:
        identity = known.first()
        person = identity.person if identity else _link(claims, email, groups)
        if not person.is_active:
            raise Forbidden(_NO_ACCOUNT)
        with set_actor(person):
            _set_roles(person, groups)
    for words in stranded:
        logger.warning("Single sign-on changed the roles of %s. %s", person, words)
    person.refresh_from_db()
    return person


def _link(claims: Claims, email: str, groups: set[str]) -> User:
    if not email:
        raise Forbidden(
            "The identity provider did not say that your email address is verified. Ask an admin."
        )
    namesakes = User.objects.filter(email__iexact=email)
    # A deactivated person counts, so that a leaver does not come back as someone new.
    if settings.OIDC.creates_people and groups and not namesakes.exists():
        _create(email)
    people = list(namesakes.filter(is_active=True)[:2])
    if len(people) != 1 or people[0].identities.filter(issuer=claims.issuer).exists():
        raise Forbidden(_NO_ACCOUNT)
    with set_actor(people[0]):
        people[0].identities.create(issuer=claims.issuer, subject=claims.subject)
    return people[0]


def _create(email: str) -> None:
    try:
        spec = PersonSpec(username=email.lower(), email=email)
    except pydantic.ValidationError:
        raise Forbidden("Your address cannot be a username. Ask an admin to add you.") from None
    if User.objects.filter(username__iexact=spec.username).exists():
        raise Forbidden(_NO_ACCOUNT)
    # Logged afterwards, because an entry with no actor reads as the command line's.
    with disable_auditlog():
        person = save.person(spec, password=None)
    changes = {"username": ["None", person.username], "email": ["None", person.email]}
    LogEntry.objects.log_create(
        person, action=LogEntry.Action.CREATE, changes=changes, actor=person
    )


def _set_roles(person: User, groups: set[str]) -> None:
    """Only roles that some group stands for are touched."""
    mapped = settings.OIDC.roles_by_group
    wanted = {role: False for each in mapped.values() for role in each}
    wanted |= {role: True for group in groups for role in mapped[group]}
    held = {"admin": person.is_superuser, "auditor": roles.is_auditor(person)}
    if (due := {role: wanted.pop(role, held[role]) for role in held}) != held:
        spec = PersonSpec.model_validate({"username": person.username, "email": person.email} | due)
        save.person(spec, password=None)
    for name, is_wanted in wanted.items():
        service_name, _, role = name.partition(":")
        service = Service.objects.filter(name=service_name).first()
        if service is None:
            logger.warning("ONCEWARD_OIDC_ROLES: there is no service named %s", service_name)
        elif is_wanted:
            assign_perm(role, person, service)
        else:
            service.roles.filter(user=person, permission__codename=role).delete()
