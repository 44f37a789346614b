"""Columns that are stored in another form than Python sees.

Migrations know each as the plain field of its column, and so import nothing from here.
"""

import json
from collections.abc import Iterable
from typing import Any, TypeVar

import orjson
from django.contrib.postgres.functions import RandomUUID
from django.db import models

from ledger.encryption import ciphertext

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)
# Fields are generic only in their type stubs.
models.Field.__class_getitem__ = classmethod(lambda cls, _: cls)  # type: ignore[attr-defined]


class _StoredAs:
    plain_field: str

    def deconstruct(self) -> Any:
        name, _, arguments, options = super().deconstruct()  # type: ignore[misc]
        return name, f"django.db.models.{self.plain_field}", arguments, options


class Hash(_StoredAs, models.TextField[_Set, _Get]):
    """Hex in Python, and half of that in every version of a row and in its indexes."""

    plain_field = "BinaryField"

    def db_type(self, connection: Any) -> str:
        return "bytea"

    def get_prep_value(self, value: str | None) -> bytes | None:
        return None if value is None else bytes.fromhex(value)

    def from_db_value(self, stored: bytes | None, *_: Any) -> str | None:
        return None if stored is None else stored.hex()


class Encrypted(_StoredAs):
    """SQL sees only whether it is empty, and whether two values under one key are equal."""

    def from_db_value(self, stored: Any, *_: Any) -> Any:
        raise NotImplementedError

    def content_of(self, stored: Any) -> bytes:
        """The part of a stored value that is ciphertext, or should be. Empty if there is none."""
        raise NotImplementedError


class EncryptedText(Encrypted, models.TextField[_Set, _Get]):
    plain_field = "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else ciphertext.encrypt_text(str(value))

    def from_db_value(self, stored: str | None, *_: Any) -> str | None:
        return stored and ciphertext.decrypt_text(stored)

    def content_of(self, stored: str) -> bytes:
        return stored.encode()


class EncryptedBytes(Encrypted, models.BinaryField[_Set, _Get]):
    plain_field = "BinaryField"

    def get_prep_value(self, value: bytes | None) -> bytes | None:
        return value and ciphertext.encrypt(bytes(value))

    def from_db_value(self, stored: bytes | None, *_: Any) -> bytes | None:
        return stored and ciphertext.decrypt(stored)

    def content_of(self, stored: bytes) -> bytes:
        return stored


class EncryptedObject(Encrypted, models.JSONField[_Set, _Get]):
    """A JSON object, stored as one JSON string."""

    plain_field = "JSONField"

    def get_prep_value(self, value: dict[str, Any] | None) -> str | None:
        # Not orjson, which has no integers above 64 bits.
        return None if value is None else ciphertext.encrypt_text(json.dumps(value))

    def from_db_value(self, stored: str | None, *_: Any) -> Any:
        value = stored and json.loads(stored)
        if not isinstance(value, str):
            return value
        return json.loads(ciphertext.decrypt_text(value), object_pairs_hook=_in_jsonb_order)

    def content_of(self, stored: str) -> bytes:
        return stored.strip('"').encode()


class Result(Encrypted, models.JSONField[_Set, _Get]):
    """A receipt's `result`. What the provider said is encrypted, and its status and id are not."""

    plain_field = "JSONField"
    CONTENT = frozenset(("reply", "reply_base64", "headers", "refused_recipients", "error"))

    @classmethod
    def stored(cls, result: dict[str, Any] | None) -> dict[str, Any] | None:
        content = {n: value for n, value in (result or {}).items() if n in cls.CONTENT and value}
        if not (result and content):
            return result
        readable = {name: value for name, value in result.items() if name not in content}
        return readable | {"content": encrypt_object(content)}

    @staticmethod
    def read(stored: str | None) -> dict[str, Any] | None:
        result: dict[str, Any] | None = orjson.loads(stored) if stored else None
        if not result or "content" not in result:
            return result
        result |= _decrypt_object(result.pop("content"))
        return _in_jsonb_order(result.items())

    def get_prep_value(self, value: dict[str, Any] | None) -> dict[str, Any] | None:
        return self.stored(value)

    def from_db_value(self, stored: str | None, *_: Any) -> dict[str, Any] | None:
        return self.read(stored)

    def content_of(self, stored: str) -> bytes:
        result = orjson.loads(stored)
        is_plain = any(map(result.get, self.CONTENT))
        return (stored if is_plain else result.get("content", "")).encode()


def salt() -> "models.UUIDField[Any, Any]":
    """Sealed with its row, and replaced by an erasure, so that no digest confirms a guess."""
    return models.UUIDField(null=True, db_default=RandomUUID())


def encrypt_object(value: dict[str, Any]) -> str:
    return ciphertext.encrypt(orjson.dumps(value)).decode()


def _decrypt_object(stored: str) -> dict[str, Any]:
    value: dict[str, Any] = orjson.loads(ciphertext.decrypt(stored.encode()))
    return value


def _in_jsonb_order(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """So that encryption changes neither a receipt's bytes nor a channel's account digest."""
    return dict(sorted(pairs, key=lambda pair: (len(pair[0].encode()), pair[0])))
