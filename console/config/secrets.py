"""Which channels use which secrets, and storing those that are typed into a form."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from django.db import transaction

from console.config import staffing
from ledger import secret_store
from ledger.errors import Conflict, Invalid, NotFound
from ledger.models import Channel, Secret
from ledger.providers.kit import environment, fields


def users(among: Iterable[Channel] | None = None) -> defaultdict[str, list[Channel]]:
    """The channels that name each secret."""
    found = defaultdict(list)
    for channel in Channel.objects.all() if among is None else among:
        names = {*channel.adapter.secret_names().values(), channel.settings.get("event_secret_env")}
        for name in filter(None, names):
            found[name].append(channel)
    return found


@transaction.atomic
def remove(name: str) -> list[Channel]:
    """Returns the channels that still name it."""
    staffing.lock()
    if not Secret.objects.filter(name=name).delete()[0]:
        raise NotFound("There is no stored secret of that name.")
    return users()[name]


def refuse_if_hidden(name: str) -> None:
    if environment.variable_for(name):
        raise Conflict.about(
            "name", "is also a variable or a file here, which would be used in place of this value"
        )


class Typed:
    """The secrets typed into one channel's form. The caller holds the configuration's lock."""

    def __init__(self, channel_name: str) -> None:
        self._channel_name = channel_name
        self._values: dict[str, str] = {}

    def name(self, field: str, value: str, *, setting: str, now: str = "") -> str:
        """What the setting should name. With no value, what it names `now`."""
        if not value:
            return now
        try:
            value = environment.usable("", value)
        except environment.BadSecret as error:
            raise Invalid.about(field, error.problem) from None
        named = users()
        shared = any(channel.name != self._channel_name for channel in named[now])
        is_new = environment.looks_like_a_name(now) and not named[now]
        may_keep = is_new or Secret.objects.filter(name=now).exists()
        # Replacing one that others use would move them to another account too.
        if shared or not (may_keep and self._is_ours_to_set(now)):
            words = re.findall(r"[A-Z0-9]{1,20}", f"{self._channel_name} {setting}".upper())
            stem = re.sub(r"^(?=\d)", "CHANNEL_", "_".join(words))[:120].rstrip("_")
            taken = {
                *Secret.objects.values_list("name", flat=True),
                *(n for n in named if named[n]),
            }
            offers = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
            now = next(name for name in offers if name not in taken and self._is_ours_to_set(name))
        self._values[now] = value
        return now

    @contextmanager
    def stored(self) -> Iterator[None]:
        """The channel is checked against the new values, which are stored only if it passes."""
        with environment.cached(dict(self._values)):
            yield
        for name, value in self._values.items():
            secret_store.put(name, value)

    def _is_ours_to_set(self, name: str) -> bool:
        return not (
            name in self._values or name in fields.OWN_VARIABLES or environment.variable_for(name)
        )
