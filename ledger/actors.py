"""Who did something, as history names them.

A person is stored by their username, and any other actor as `kind:name`. A username cannot hold a
colon, so nothing else can pass for a person. Only this module reads or writes that form.
"""

import enum
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q


class Kind(enum.StrEnum):
    PERSON = enum.auto()
    # A service's token. A person's own token acts as that person.
    TOKEN = enum.auto()
    SYSTEM = enum.auto()
    POLICY = enum.auto()
    PROVIDER = enum.auto()
    # Stored text with any other prefix.
    OTHER = enum.auto()


_PREFIXES = {str(kind): kind for kind in (Kind.TOKEN, Kind.SYSTEM, Kind.POLICY, Kind.PROVIDER)}


@dataclass(frozen=True)
class Actor:
    kind: Kind
    # As it is stored.
    name: str
    person: User | None = None
    service_id: int | None = None
    # What a person acted with, for the record: the `token`, and who else it was `made_by`.
    credential: dict[str, str] = field(default_factory=dict, compare=False)
    # For a token that is limited to some of its service's channels.
    channel_ids: frozenset[int] | None = None

    @classmethod
    def of(cls, person: User, **credential: str | None) -> "Actor":
        known = {name: value for name, value in credential.items() if value}
        return cls(Kind.PERSON, person.username, person=person, credential=known)

    @classmethod
    def token(cls, service: str, name: str, **fields: Any) -> "Actor":
        return cls(Kind.TOKEN, f"token:{service}/{name}", **fields)

    @classmethod
    def system(cls, part: str) -> "Actor":
        return cls(Kind.SYSTEM, f"system:{part}")

    @classmethod
    def policy(cls, name: str) -> "Actor":
        return cls(Kind.POLICY, f"policy:{name}")

    @classmethod
    def provider(cls, name: str) -> "Actor":
        return cls(Kind.PROVIDER, f"provider:{name}")

    @classmethod
    def parse(cls, stored: str, **fields: Any) -> "Actor":
        """From a stored name. It has no `person`, and so none of their roles."""
        prefix, colon, _ = stored.partition(":")
        return cls(_PREFIXES.get(prefix, Kind.OTHER) if colon else Kind.PERSON, stored, **fields)

    @property
    def is_a_person(self) -> bool:
        return self.kind == Kind.PERSON

    @property
    def token_name(self) -> str:
        """For a service's token: its name without its service's."""
        return self.name.removeprefix("token:").rpartition("/")[2]

    @property
    def is_routine(self) -> bool:
        """Whether no person or credential is behind it, so that its history can be derived."""
        return not (self.is_a_person or self.credential)

    @property
    def possible_people(self) -> set[str]:
        """Everyone who could have done this. Whoever made a credential has seen it."""
        return {self.name, self.credential.get("made_by", self.name)}

    def may_use(self, channel_id: int) -> bool:
        return self.channel_ids is None or channel_id in self.channel_ids


def names_a_person(column: str) -> Q:
    """A filter on a column of stored names."""
    return ~Q(**{f"{column}__contains": ":"})


def names_the_system(column: str) -> Q:
    """A filter on a column of stored names. In the gate it is `ledger_is_system`."""
    return Q(**{f"{column}__startswith": "system:"})


SWEEP = Actor.system("sweep")
WORKER = Actor.system("worker")
ALERTS = Actor.system("alerts")
RESTORE = Actor.system("restore")
ACCOUNTS = Actor.system("accounts")
COMMAND_LINE = Actor.system("command")
