"""Making, checking and revoking API tokens."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from console.models import Token
from ledger.actors import Actor
from ledger.errors import Conflict, Invalid
from ledger.intake.caching import row_cache
from ledger.models import Channel, Service

GRACE = timedelta(hours=24)
# Writing every use would make each request wait for the disk.
_USE_NOTED_EVERY = timedelta(minutes=5)
_LIVE = """
    SELECT t.id, t.name, expires_at, last_used_at, person_id, service_id, s.name AS service,
           maker.username AS made_by, channel_ids
    FROM console_token t LEFT JOIN ledger_service s ON s.id = service_id
    LEFT JOIN auth_user maker ON maker.id = made_by_id AND maker.id <> person_id
    WHERE digest = %(key)s AND revoked_at IS NULL
"""


def create(
    holder: Service | User,
    *,
    name: str = "",
    expires_at: datetime | None = None,
    secret: str | None = None,
    made_by: User | None = None,
    channels: Sequence[Channel] = (),
) -> str:
    """Returns the token itself, which cannot be read again."""
    secret = secret or f"ow_{secrets.token_urlsafe(32)}"
    if name and not re.fullmatch(r"[\w.-]{1,64}", name):
        raise Invalid.about("name", "must be up to 64 letters, digits, dots, dashes or underscores")
    if expires_at and expires_at <= timezone.now():
        raise Invalid.about("expires_at", "must be in the future")
    if any(not isinstance(holder, Service) or c.service_id != holder.id for c in channels):
        raise Invalid.about("channels", "can limit only a service's token, to that service's own")
    Token.objects.create(
        channel_ids=sorted({channel.id for channel in channels}) or None,
        name=name or _digest(secret)[:6],
        digest=_digest(secret),
        expires_at=expires_at,
        made_by=made_by,
        service=holder if isinstance(holder, Service) else None,
        person=holder if isinstance(holder, User) else None,
    )
    return secret


@transaction.atomic
def rotate(token: Token, grace: timedelta = GRACE, *, made_by: User | None = None) -> str:
    """A successor with the same name and lifetime. The old one works until the grace is over."""
    now, holder = timezone.now(), token.service or token.person
    if token.revoked_at or holder is None:
        raise Conflict("A revoked token cannot be rotated.")
    namesakes = Token.objects.filter(name=token.name, service=token.service, person=token.person)
    if token.expires_at and namesakes.filter(id__gt=token.id, revoked_at=None).exists():
        raise Conflict("This token has a successor. Rotate that one, or revoke it first.")
    expires_at = token.expires_at and now + (token.expires_at - token.created_at)
    token.expires_at = min(token.expires_at or now + grace, now + grace)
    token.save(update_fields=["expires_at"])
    return create(
        holder,
        name=token.name,
        expires_at=expires_at,
        made_by=made_by or token.made_by,
        channels=list(channels_of(token)),
    )


def channels_of(token: Token) -> QuerySet[Channel]:
    """Those that it is limited to."""
    return Channel.objects.filter(id__in=token.channel_ids or [])


def revoke(token: Token) -> None:
    token.revoked_at = token.revoked_at or timezone.now()
    token.save(update_fields=["revoked_at"])


def revoke_all(person: User) -> None:
    for token in person.tokens.filter(revoked_at=None):
        revoke(token)


def actor_for(secret: str) -> Actor | None:
    token, now = row_cache.row(_LIVE, _digest(secret)), timezone.now()
    if not token or (token["expires_at"] and token["expires_at"] <= now):
        return None
    if token["last_used_at"] is None or now - token["last_used_at"] > _USE_NOTED_EVERY:
        Token.objects.filter(id=token["id"]).update(last_used_at=now)
    if token["person_id"]:
        person = User.objects.get(id=token["person_id"])
        actor = Actor.of(person, token=token["name"], made_by=token["made_by"])
        return actor if person.is_active else None
    return Actor.token(
        token["service"],
        token["name"],
        service_id=token["service_id"],
        channel_ids=token["channel_ids"] and frozenset(token["channel_ids"]),
    )


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
