"""Where a person's address, number or id stands in a text or a payload."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote
from uuid import UUID

import orjson

from ledger.access import payloads
from ledger.models import Attempt, Channel, Intent, Payload
from ledger.providers.kit.email import headers, view, words
from ledger.providers.kit.email.raw import from_base64

ERASED = "[erased]"
# Each can be 256 KiB.
REPLIES_AT_ONCE = 200

# An address, a phone number with its country, or an id such as cus_9s6XKzkN.
_DISTINCTIVE = re.compile(r".+@.+|\+\d{7,}|(?=.*\d)(?=.*[^\W\d_]).{8,}")
_PHONE = re.compile(r"\+\d{7,}")
# What may come before a name, also in JSON and in a URL. It is not within a longer one.
_BEFORE = r"^|[^\w.+-]|\\[nrtbf]|%(?:25)?(?:0[9AD]|2[02678CF]|3[A-F]|5B)"
# A sentence or a file's name may end with it.
_AFTER = r"$|[^\w.-]|\.(?:\W|$|(?:csv|xlsx|txt|pdf|png|jpe?g)\b)"
# Go writes `<` so in JSON, and .NET `+`.
_ESCAPE = re.compile(r"\\+u([\da-fA-F]{4})")
_OF_THE_SENDER = ("from", "sender", "return-path", "received", "dkim-signature")


class Names:
    """One person's name, and the references that have it built in."""

    def __init__(self, name: str, references: Iterable[str] = ()) -> None:
        self.name = name
        # Otherwise it could be anything's, such as an order's number, outside their own rows.
        self.is_distinctive = bool(_DISTINCTIVE.fullmatch(name))
        # Every spelling has this, so most texts need no other test.
        self._part = "" if _PHONE.fullmatch(name) else max(re.split(r"[^a-zA-Z\d]", name), key=len)
        self._part = self._part.lower()
        spelled = "|".join(map(_spelled, [*sorted(references, key=len, reverse=True), name]))
        # In a form's encoding, a plus is a space.
        before = rf"{_BEFORE}|\+(?={re.escape(quote(name, safe=''))})" if "@" in name else _BEFORE
        self._pattern = re.compile(rf"({before})(?:{spelled})(?={_AFTER})", re.IGNORECASE)

    def are_in(self, text: str) -> bool:
        return self._part in text.lower() and bool(self._pattern.search(text))

    def removed_from(self, value: Any) -> Any:
        """A text, or each text of a JSON value."""
        if isinstance(value, dict):
            return {name: self.removed_from(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self.removed_from, value))
        is_named = isinstance(value, str) and self.are_in(value)
        return self._pattern.sub(rf"\1{ERASED}", value) if is_named else value


def in_payloads(names: Names) -> Iterator[UUID]:
    """Rows whose payload has a name, other than only as a mail's sender."""
    mailers = {c.id for c in Channel.objects.all() if c.adapter.payload_kind == "email"}
    for intent_id, body, channel_id in payloads.scan(
        Payload.objects.exclude(body=""), "intent__channel"
    ):
        if channel_id not in mailers:
            is_named = names.are_in(body)
        else:
            might_be = '"raw":' in body or '"attachments":' in body or names.are_in(body)
            is_named = might_be and names.are_in(_without_its_sender(body))
        if is_named:
            yield intent_id


def in_replies(names: Names) -> Iterator[UUID]:
    """A provider may answer with an address that the request gave only as an id."""
    results = Intent.objects.filter(result__isnull=False).values_list("id", "result")
    attempts = Attempt.objects.order_by().values_list(
        "intent", "stored_reply", "error", "refused_recipients"
    )
    for rows in (results, attempts):
        for intent_id, *said in rows.iterator(REPLIES_AT_ONCE):
            if names.are_in(_ESCAPE.sub(_unescaped, orjson.dumps(said).decode())):
                yield intent_id


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16))


def _spelled(name: str) -> str:
    # People type a phone number in groups.
    return (r"[ ().-]{0,2}" if _PHONE.fullmatch(name) else "").join(map(_spellings, name))


def _spellings(character: str) -> str:
    """As it is, in a URL, in a URL within a URL, or in HTML."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%(?:25)?{byte:02X}" for byte in character.encode())
    return f"(?:{re.escape(character)}|{encoded}|&#0*{ord(character)};)"


def _without_its_sender(body: str) -> str:
    mail, fields = view.read(body.encode()), orjson.loads(body)
    files = "\n".join(file.data.decode(errors="replace") for file in mail.attachments)
    if not mail.is_raw:
        own = {n: v for n, v in (fields.get("headers") or {}).items() if n.lower() != "from"}
        return orjson.dumps({**fields, "from": "", "headers": own}).decode() + files
    people = (address.mailbox for address in (*mail.to, *mail.cc, *mail.reply_to))
    others = (
        words.decode(value)
        for name, value in headers.read(from_base64(fields["raw"]))
        if name.lower() not in _OF_THE_SENDER
    )
    return "\n".join([*mail.recipients, *people, *others, mail.text or "", mail.html or "", files])
