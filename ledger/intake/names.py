"""What a caller says identifies an action, as the key of its row.

Ledgers hold these keys, so no recipe here changes.
"""

import enum
import hashlib
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field

from ledger.errors import InvalidKey, InvalidPayload
from ledger.formats import documents, form_bodies

MAX_KEY = 255
UNNAMED = "unnamed:"

_HASHED = re.compile(r"content\d:")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,60})(\.\d{1,60})?([eE][+-]?\d{1,3})?")
_MISSING: tuple[object, ...] = (None, "", [], {})


class By(enum.StrEnum):
    """Where a name came from, which decides how far it is trusted."""

    # The caller's own: a new one means a new action.
    KEY = enum.auto()
    KEY_FROM = enum.auto()
    CALL = enum.auto()
    # Its own too, but one client hashes these itself and another leaves that to the server.
    TASK = enum.auto()
    CLIENTS_HASH = enum.auto()
    # These tie a request to its own retries, and a new one proves nothing.
    INVENTED = enum.auto()
    MESSAGE_ID = enum.auto()
    NOTHING = enum.auto()


class SubmittedName(BaseModel):
    """What names an action that has no key of the caller's own."""

    model_config = ConfigDict(extra="forbid", strict=True)

    by: Literal["call", "arguments", "task", "invented", "message_id", "nothing"]
    value: Any = Field(None, description="The arguments, the task's id, the key or the Message-ID.")
    is_second: bool = Field(
        False, description="A task's first run has sent these recipients this subject already."
    )


class Name(NamedTuple):
    by: By
    key: str
    # For when `key` leaves something out, and another action already has it.
    longer_key: str = ""


def of_key(key: str, field: str) -> Name:
    return Name(By.CLIENTS_HASH if is_hashed(key) else By.KEY, check_key(key, field))


def of_reference(identity: str) -> Name:
    return Name(By.KEY, f"v1:{identity}")


def of_values(payload: Any, pointers: Sequence[str]) -> Name:
    found = values(payload, pointers)
    key, exact = (_sha256(_canonical(found, texts_too)) for texts_too in (True, False))
    return Name(By.KEY_FROM, f"v2:{key}", "" if exact == key else f"v2:{exact}")


def of_call(call: Any, content_hash: str) -> Name:
    return Name(By.CALL, f"content1:{_by_value(call)}", f"call1:{content_hash}")


def of_arguments(arguments: Any) -> Name:
    return Name(By.KEY, f"tool1:{_by_value(arguments)}")


def of_task(task: Any, outline: Any, content_hash: str) -> Name:
    """`outline` is what stays the same when the task builds its content afresh."""
    key, exact = (f"task1:{_sha256([task, part])}" for part in (outline, content_hash))
    return Name(By.TASK, key, "" if exact == key else exact)


def of_message(message_id: Any, envelope: list[list[str]], content: str) -> Name:
    key, exact = (_sha256([message_id, envelope, *more]) for more in ([], [content]))
    return Name(By.MESSAGE_ID, f"message1:{key}", f"message1:{exact}")


def of_invented(value: Any) -> Name:
    return Name(By.INVENTED, f"invented1:{_sha256(value)}")


def of_nothing() -> Name:
    return Name(By.NOTHING, f"{UNNAMED}{uuid4()}")


def of_part(key: str, number: int) -> str:
    """For the later recipients of a mail that comes in several transactions."""
    return f"part1:{_sha256(key)}:{number}"


def is_hashed(key: str) -> bool:
    return bool(_HASHED.match(key))


def check_key(key: str, field: str) -> str:
    if not (key.strip() and len(key) <= MAX_KEY and key.isascii() and key.isprintable()):
        raise InvalidKey.about(
            field, f"must be 1 to {MAX_KEY} printable ASCII characters, not blank"
        )
    return key


def unquote_key(header: str) -> str:
    """The header is a quoted string in the IETF draft, and bare at most providers."""
    quoted = re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', header)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else header


def values(payload: Any, pointers: Sequence[str]) -> list[Any]:
    if any(pointer.startswith("/body") for pointer in pointers):
        payload = form_bodies.with_parsed_body(payload)
    found = [documents.at(payload, pointer) for pointer in pointers]
    for pointer, value in zip(pointers, found, strict=True):
        if (value.strip() if isinstance(value, str) else value) in _MISSING:
            field = "payload" + pointer.replace("/", ".")
            why = "is required, since this channel makes its key from it"
            raise InvalidPayload.about(field, why)
    return found


def has_other_text(one: Any, other: Any) -> bool:
    """Whether two values with one key differ in a string.

    "2024.1" and "2024.10" may be one amount, or two invoices.
    """
    if isinstance(one, dict) and isinstance(other, dict):
        return any(has_other_text(item, other.get(name)) for name, item in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return any(map(has_other_text, one, other))
    return isinstance(one, str) and isinstance(other, str) and one.strip() != other.strip()


def _canonical(value: Any, texts_too: bool) -> Any:
    """47500, 47500.00 and "47500" are one value, so that respelling it cannot make a new key."""
    if isinstance(value, dict):
        return {name: _canonical(item, texts_too) for name, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item, texts_too) for item in value]
    text = value.strip() if isinstance(value, str) else documents.dump(value).decode()
    is_number = _NUMBER.fullmatch(text) and (texts_too or not isinstance(value, str))
    return str(Decimal(text).as_integer_ratio()) if is_number else text


def _by_value(value: Any) -> str:
    return hashlib.sha256(documents.by_value(value).encode()).hexdigest()


def _sha256(value: Any) -> str:
    return hashlib.sha256(documents.dump(value, canonical=True)).hexdigest()
