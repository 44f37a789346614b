"""A channel's settings as earlier releases logged them: whole, and so with their secrets.

They are sealed, so they are encrypted where they stand.
"""

import json
from typing import Any

from django.db import models

from ledger.access import channel_settings
from ledger.encryption import ciphertext
from ledger.models.fields import Encrypted


class Changes(Encrypted, models.JSONField[Any, Any]):
    """django-auditlog's `changes`, as re-encryption sees it."""

    def from_db_value(self, stored: str | None, *_: Any) -> Any:
        changes = json.loads(stored or "{}")
        return changes | {"settings": texts(changes)}

    def get_prep_value(self, value: dict[str, Any]) -> dict[str, Any]:
        return value | {"settings": list(map(ciphertext.encrypt_text, value["settings"]))}

    def content_of(self, stored: str) -> bytes:
        changes = json.loads(stored) or {}
        return changes["settings"][0].encode() if hold_a_secret(changes) else b""


def texts(changes: dict[str, Any]) -> list[str]:
    """The settings before and after, if they changed."""
    return list(map(ciphertext.decrypt_text, changes.get("settings", ())))


def concealed(changes: dict[str, Any]) -> list[str]:
    return list(map(channel_settings.concealed_json, texts(changes)))


def hold_a_secret(changes: dict[str, Any]) -> bool:
    return concealed(changes) != texts(changes)
