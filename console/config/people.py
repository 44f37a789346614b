"""An admin's edit of one person, from their page or from `onceward admin`.

Callers are within `staffing.change`.
"""

from dataclasses import dataclass

import axes.utils
from django.contrib.auth.models import User
from guardian.shortcuts import assign_perm

from console import tokens
from console.accounts import lending, sessions, strength, two_factor
from console.config import save
from console.config.specs import PersonSpec
from console.models import LentPassword
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.models import Service


@dataclass(frozen=True)
class Credentials:
    """What to do to the ways in which they sign in."""

    password: str = ""
    unlock: bool = False
    reset_two_factor: bool = False
    unlink_single_sign_on: bool = False
    sign_out: bool = False


def add(spec: PersonSpec, *, password: str, role: str = "") -> User:
    """`role` is a role and a service, such as "support quotes"."""
    if User.objects.filter(username=spec.username).exists():
        raise Invalid.about("username", "is taken")
    _require_strong(password)
    person = save.person(spec, password=password)
    if role:
        codename, service = role.split()
        assign_perm(codename, person, Service.objects.get(name=service))
    return person


def edit(
    spec: PersonSpec, asked: Credentials, *, actor: Actor, own_session: str | None = None
) -> User:
    """`own_session` is the key of the admin's session, which stays if they edit themselves."""
    is_own = spec.username == actor.name
    if is_own and not (spec.admin and spec.active):
        raise Invalid("You cannot remove your own access. Ask another admin.")
    _require_strong(asked.password)
    saved = save.person(spec, password=asked.password)
    if asked.password and actor.person and not is_own:
        lender = lending.maker(actor, saved)
        LentPassword.objects.update_or_create(person=saved, defaults={"made_by": lender})
    if asked.unlock:
        axes.utils.reset(username=saved.username)
    if asked.reset_two_factor:
        two_factor.remove(saved)
    if asked.unlink_single_sign_on:
        saved.identities.all().delete()
    # A lost phone is still signed in, and may have made a token.
    if asked.sign_out or asked.reset_two_factor or asked.unlink_single_sign_on:
        sessions.end(saved, keep=own_session)
        tokens.revoke_all(saved)
    return saved


def _require_strong(password: str) -> None:
    if password and (weakness := strength.weakness(password)):
        raise Invalid.about("password", weakness)
