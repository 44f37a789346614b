"""The part of a channel's policy that its service's owners may change."""

from django.db import transaction

from ledger import history
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden
from ledger.models import Channel, Event, LookAlikes


def may_set(actor: Actor, channel: Channel) -> bool:
    person = roles.require_person(actor)
    return person.is_superuser or roles.is_owner(person, channel.service_id)


def require_owner(actor: Actor, channel: Channel) -> None:
    if not may_set(actor, channel):
        raise Forbidden("Only one of the service's owners, or an admin, can change this.")


@transaction.atomic
def set_look_alikes(channel: Channel, to: LookAlikes, *, actor: Actor, reason: str) -> None:
    require_owner(actor, channel)
    reason, channel.look_alikes = history.validate_text(reason), to
    channel.save(update_fields=["look_alikes"])
    history.record_for_channel(channel, Event.POLICY, actor, reason, look_alikes=to)
