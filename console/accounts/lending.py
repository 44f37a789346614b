"""Who made a credential. They have seen it, so they cannot be its holder's second person."""

from django.contrib.auth.models import User

from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden
from ledger.models import Service


def maker(actor: Actor, holder: Service | User | None) -> User:
    """Who a new password, link or token is on record as made by.

    A lent password passes its lender on. The record has room for one name beside the holder's.
    """
    person = roles.require_person(actor)
    if not isinstance(holder, User):
        return person
    others = actor.possible_people - {holder.username}
    if len(others) > 1:
        raise Forbidden(
            f"Change your own password first. {actor.credential['made_by']} could know it, "
            "so it cannot be used to let someone else in."
        )
    return User.objects.get(username=others.pop()) if others else person
