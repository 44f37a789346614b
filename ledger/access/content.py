"""Reading payloads and providers' replies is a permission, and is logged."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from ledger import history
from ledger.access import roles
from ledger.actors import Actor
from ledger.db.compiled import Compiled, param
from ledger.errors import Forbidden
from ledger.formats import links
from ledger.models import Event, History, Intent, Service

# Reading the same row again within this time is the same reading.
LOGGED_EVERY = timedelta(minutes=10)
_READINGS = Compiled(
    History.objects.filter(
        intent=param("id"), event=Event.READ, actor=param("actor"), at__gte=Now() - LOGGED_EVERY
    ).values_list("id")
)


def may_read(actor: Actor, service: Service) -> bool:
    if actor.person is None:
        return actor.service_id == service.id
    needed = () if service.members_read_content else (roles.READER,)
    return service.id in roles.services_of(actor.person, *needed)


def readable_services(actor: Actor) -> list[int]:
    """`may_read`, for all of an actor's services at once."""
    if actor.person is None:
        return roles.visible_services(actor)
    members = Q(members_read_content=True, id__in=roles.services_of(actor.person))
    readers = Q(members_read_content=False, id__in=roles.services_of(actor.person, roles.READER))
    return list(Service.objects.filter(members | readers).values_list("id", flat=True))


def blank_unreadable(actor: Actor, intents: Iterable[Intent]) -> None:
    """Blank, in memory, each summary and amount that would show content to one who may not read."""
    if derived := [intent for intent in intents if intent.gist_is_content]:
        readable = readable_services(actor)
        for intent in derived:
            # An earlier release stored a subject with its links.
            intent.summary = links.hosts_only(intent.summary)
            intent.is_screened = True
            if intent.service_id not in readable or (actor.person and intent.channel.sensitive):
                intent.summary, intent.amount, intent.currency = "", None, ""


def reply_for(actor: Actor, intent: Intent, reply: str) -> str:
    """A mail server or a mail API may quote the message, whose links are for its recipient."""
    is_mail = intent.channel.adapter.payload_kind == "email"
    return links.hosts_only(reply) if actor.person and is_mail else reply


def is_shown(actor: Actor, intent: Intent) -> bool:
    """`read`, for where content is left out instead of refused."""
    try:
        read(actor, intent)
    except Forbidden:
        return False
    return True


def read(actor: Actor, intent: Intent) -> None:
    """Call before showing content to a person."""
    if not may_read(actor, intent.service):
        raise Forbidden("You do not have permission to read this service's content.")
    if actor.person and (intent.is_sensitive or intent.channel.sensitive):
        raise Forbidden("This channel is sensitive, so nobody reads its content.")
    if actor.person and not _READINGS(id=intent.id, actor=actor.name):
        history.record(intent, Event.READ, actor)
