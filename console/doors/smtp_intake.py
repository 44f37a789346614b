"""Turning a mail that came over SMTP into a submission. All of it blocks on the database."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from console import tokens
from console.queries import visible
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden, Invalid, NotFound
from ledger.formats import documents
from ledger.intake import names, recording, submissions
from ledger.intake.receipts import Receipt
from ledger.models import Channel
from ledger.providers.kit.email import headers, words
from ledger.providers.kit.email.mail import MailProvider

# These speak to Onceward, and are not sent on.
_KEYS = ("Onceward-Key", "Idempotency-Key")
_LABELS = {"reference": "Onceward-Reference", "purpose": "Onceward-Purpose"}


@dataclass(frozen=True)
class Login:
    channel: str
    token: str = field(repr=False)


class NoLiveToken(Exception):
    pass


def most_recipients(login: Login) -> int:
    """How many one mail may have. Raises unless this login may send mail now."""
    return _admit(login)[2].max_recipients


def record(login: Login, sender: str, recipients: Sequence[str], mail: bytes) -> Receipt:
    """Once its row is committed."""
    actor, channel, _ = _admit(login)
    fields = headers.read(mail)
    labels = {label: _only(fields, name) for label, name in _LABELS.items()}
    key_header = next((name for name in _KEYS if _only(fields, name) is not None), _KEYS[0])
    mail = headers.without(mail, *_KEYS, *_LABELS.values())
    payload = {"raw": base64.b64encode(mail).decode(), "from": sender, "to": list(recipients)}
    message_id = next((value for name, value in fields if name.lower() == "message-id"), "")
    name = {"by": "message_id", "value": documents.storable(message_id)}
    sent = submissions.read({"channel": channel.name, "payload": payload, "name": name, **labels})
    key = None if (given := _only(fields, key_header)) is None else names.unquote_key(given)
    submission = submissions.prepare(sent, channel=channel, key=key, key_field=key_header)
    return recording.submit(replace(submission, may_continue=True), actor=actor, wait=False)[0]


def _admit(login: Login) -> tuple[Actor, Channel, MailProvider]:
    if not (actor := tokens.actor_for(login.token)):
        raise NoLiveToken
    try:
        channel = visible.channel_to_submit_to(actor, login.channel.replace("\x00", "?"))
    except NotFound:
        # Not quoted, since a token is sometimes typed as the username.
        raise NotFound("The username must be the name of one of this token's channels.") from None
    roles.require_caller(actor, channel.service_id)
    roles.refuse_reserved(channel)
    if not isinstance(adapter := channel.adapter, MailProvider):
        raise Forbidden(f"The channel '{channel}' does not send email.")
    return actor, channel, adapter


def _only(fields: list[tuple[str, str]], name: str) -> str | None:
    values = {words.decode(value).strip() for own, value in fields if own.lower() == name.lower()}
    if len(values) > 1:
        raise Invalid.about(name, "is given twice, with different values")
    return values.pop() if values else None
