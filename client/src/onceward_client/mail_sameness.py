"""Telling a mail that is built again from another mail."""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from email import message_from_bytes
from email.message import Message
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from onceward_client.mail_fields import CHANGING, LABELS

_IGNORED = {*CHANGING, *LABELS, "dkim-signature", "mime-version", "content-transfer-encoding"}
_ENCRYPTED = re.compile(r"multipart/encrypted|application/(x-)?pkcs7-mime")
# A signature holds the time at which it was made.
_SIGNATURE = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")
_ARMOUR = re.compile(rb"-----BEGIN PGP SIGNATURE-----[\w\s+/=:.()]*-----END PGP SIGNATURE-----")
# Names the attributes that building a message left on it, which a first try did not have.
LEFT_BY_BUILDING = "_onceward_left_by_building"
_NOT_CONTENT = ("connection", "_connection", "onceward_receipt", LEFT_BY_BUILDING)
_VALUES = (int, float, bytes, Decimal, UUID, date, time, timedelta, PurePath, Enum)
_DEEPEST = 8


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def of_bytes(mail: bytes) -> str:
    """Of what its reader is given, whatever the Date, Message-ID, boundaries and signatures."""
    return digest(_part(message_from_bytes(mail)))


def is_encrypted(mail: bytes) -> bool:
    kinds = (part.get_content_type() for part in message_from_bytes(mail).walk())
    return b"-----BEGIN PGP MESSAGE-----" in mail or any(map(_ENCRYPTED.fullmatch, kinds))


def of_attributes(message: Any) -> str:
    """For a message whose bytes differ each time: of what it builds them from."""
    skipped = {*_NOT_CONTENT, *vars(message).get(LEFT_BY_BUILDING, ())}
    own = {name: value for name, value in vars(message).items() if name not in skipped}
    given = own.get("extra_headers", {})
    own["extra_headers"] = {n: str(v) for n, v in given.items() if n.lower() not in _IGNORED}
    return digest(type(message).__qualname__, _value(own, _DEEPEST))


def _part(part: Message) -> list[Any]:
    boundary = part.get_boundary() or ""
    headers = [
        (name.lower(), re.sub(r"\r?\n", "", str(value)))
        for name, value in part.raw_items()
        if name.lower() not in _IGNORED and name.lower() != "content-type"
    ]
    kind = [pair for pair in part.get_params() or () if pair != ("boundary", boundary)]
    content: Any
    if part.is_multipart():
        content = [_part(inner) for inner in part.get_payload() if isinstance(inner, Message)]
    elif _SIGNATURE.fullmatch(part.get_content_type()):
        content = None
    else:
        data = part.get_payload(decode=True)
        data = _ARMOUR.sub(b"", data) if isinstance(data, bytes) else b""
        content = hashlib.sha256(data).hexdigest()
    return [sorted(headers), kind, part.preamble, content]


def _value(value: Any, depth: int) -> Any:
    """Never an object's default repr, which holds its address in memory."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, _VALUES):
        return repr(value)
    if isinstance(value, Message):
        return of_bytes(value.as_bytes())
    if not depth:
        return type(value).__qualname__
    if isinstance(value, Mapping):
        return sorted(digest(_value(pair, depth)) for pair in value.items())
    if isinstance(value, list | tuple):
        return [_value(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(_value(item, depth - 1)) for item in value)
    if hasattr(value, "recipients") and hasattr(value, "extra_headers"):
        return of_attributes(value)
    if hasattr(value, "_meta") and getattr(value, "pk", None) is not None:
        return [str(value._meta), str(value.pk)]
    if hasattr(value, "__name__"):
        return str(value.__name__)
    if hasattr(value, "__dict__") and type(value).__name__ != "__proxy__":
        public = {name: item for name, item in vars(value).items() if not name.startswith("_")}
        return [type(value).__qualname__, _value(public, depth - 1)]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
