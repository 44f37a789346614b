"""What people say to each other about a row. A comment is history: it is never edited."""

import re

from django.contrib.auth.models import User
from django.db import transaction

from ledger import history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Event, History, Intent
from reconciliation import inbox

# Not the middle of an email address.
_MENTION = re.compile(r"(?<![\w.@+-])@([\w.@+-]*\w)")


@transaction.atomic
def add(intent: Intent, *, actor: Actor, text: str) -> History:
    roles.require_member(actor, intent.service_id, or_admin=True)
    text = history.validate_text(text, "text")
    # So that a decision made without reading it is stale.
    intent = transitions.lock(intent.id)
    transitions.raise_version([intent])
    people = [person for person in mentioned(intent, text).values() if person]
    names = sorted({person.username for person in people})
    inbox.notify(people, kind=inbox.Kind.MENTIONED, by=actor, text=text, intent=intent)
    entry = history.entry(intent, Event.COMMENTED, actor, text, mentioned=names)
    return History.objects.create(**entry)


def mentioned(intent: Intent, text: str) -> dict[str, User | None]:
    """By each name as it was typed. None for one who is not among the service's people."""
    people = roles.people(intent.service_id)
    loosely = {person.username.casefold(): person for person in people}
    exactly = {person.username: person for person in people}
    return {n: exactly.get(n) or loosely.get(n.casefold()) for n in _MENTION.findall(text)}
