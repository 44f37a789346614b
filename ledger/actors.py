"""Who did something, as history names them."""

from dataclasses import dataclass

from django.contrib.auth.models import User


@dataclass(frozen=True)
class Actor:
    """A person, a service's token, or a part of Onceward.

    Only people's names lack a colon, so neither of the others can pass for a person.
    """

    name: str
    person: User | None = None
    service_id: int | None = None

    @classmethod
    def of(cls, person: User) -> "Actor":
        return cls(person.username, person=person)


SWEEP = Actor("system:sweep")
WORKER = Actor("system:worker")
ALERTS = Actor("system:alerts")
RESTORE = Actor("system:restore")
