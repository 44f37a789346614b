"""The browsers in which a person is signed in.

They are read from Django's own table, so no session can exist without being listed here.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.contrib.auth import HASH_SESSION_KEY, SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models.functions import Now
from django.http import HttpRequest
from django.utils import timezone

from console.audit import access

_FACTS = "signed_in"
# In this order, since each also claims to be those after it.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrom": "Chrome", "Safari": "Safari"}
_SYSTEMS = {
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Android": "Android",
    "Windows": "Windows",
    "Mac OS": "macOS",
    "Linux": "Linux",
}


@dataclass(frozen=True)
class SignedIn:
    key: str
    expires_at: datetime
    by_sso: bool
    # Empty for a session that began under an earlier release.
    at: str = ""
    address: str = ""
    browser: str = ""

    @property
    def id(self) -> str:
        """For pages. The key itself would sign in whoever read it."""
        return hashlib.sha256(self.key.encode()).hexdigest()[:32]


def describe(request: HttpRequest) -> None:
    """Call it on signing in."""
    agent = request.headers.get("User-Agent", "")
    names = (
        next((name for word, name in known.items() if word in agent), "")
        for known in (_BROWSERS, _SYSTEMS)
    )
    request.session[_FACTS] = {
        "at": timezone.now().isoformat(),
        "address": request.META.get("REMOTE_ADDR", ""),
        "browser": " on ".join(filter(None, names)),
    }


def of(person: User) -> list[SignedIn]:
    """Newest first. Django refuses one from before a change of password, so it is left out."""
    live = [
        SignedIn(row.session_key, row.expire_date, "by_sso" in data, **data.get(_FACTS, {}))
        for row, data in _stored(person)
        if data.get(HASH_SESSION_KEY) == person.get_session_auth_hash()
    ]
    return sorted(live, key=lambda session: session.at, reverse=True)


def end(person: User, *, keep: str | None = None, only: str | None = None) -> int:
    """All but the session whose key is `keep`, or `only` the one with that key."""
    keys = {row.session_key for row, _ in _stored(person)} - {keep}
    count, _ = Session.objects.filter(pk__in=keys & {only} if only else keys).delete()
    if count:
        access.record(person, "sessions_ended", sessions=count)
    return count


def end_others(request: HttpRequest, person: User) -> int:
    """This session gets a new key too, since another browser may hold a copy of its cookie."""
    request.session.cycle_key()
    return end(person, keep=request.session.session_key)


def _stored(person: User) -> Iterator[tuple[Session, dict[str, Any]]]:
    for row in Session.objects.filter(expire_date__gt=Now()):
        if (data := row.get_decoded()).get(SESSION_KEY) == str(person.id):
            yield row, data
