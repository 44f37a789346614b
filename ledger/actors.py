"""Who did something, as history names them."""

from dataclasses import dataclass, field

from django.contrib.auth.models import User


@dataclass(frozen=True)
class Actor:
    """A person, a service's token, or a part of Onceward.

    Only people's names lack a colon, so neither of the others can pass for a person.
    """

    name: str
    person: User | None = None
    service_id: int | None = None
    # What a person acted with, for the record: the `token`, and who else it was `made_by`.
    credential: dict[str, str] = field(default_factory=dict, compare=False)
    # For a token that is limited to some of its service's channels.
    channel_ids: frozenset[int] | None = None

    def may_use(self, channel_id: int) -> bool:
        return self.channel_ids is None or channel_id in self.channel_ids

    @classmethod
    def of(cls, person: User, **credential: str | None) -> "Actor":
        known = {name: value for name, value in credential.items() if value}
        return cls(person.username, person=person, credential=known)

    @property
    def is_a_person(self) -> bool:
        return ":" not in self.name

    @property
    def is_routine(self) -> bool:
        """Whether its name is all that history has to say of it, and no person is behind it."""
        return not (self.is_a_person or self.credential)

    @property
    def hands(self) -> set[str]:
        """Everyone who could have done this. Whoever made a credential has seen it."""
        return {self.name, self.credential.get("made_by", self.name)}


SWEEP = Actor("system:sweep")
WORKER = Actor("system:worker")
ALERTS = Actor("system:alerts")
RESTORE = Actor("system:restore")
