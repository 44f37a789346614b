"""The content keys that this process has unwrapped. The highest number encrypts."""

from collections.abc import Sequence
from typing import Any

import psycopg
from cryptography.fernet import InvalidToken
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from django.db import connection as default

from ledger import db
from ledger.encryption import store_keys

_ring: dict[int, AESSIV] = {}


class WrongKey(db.Unusable):
    """The database then counts as unavailable, so no row fails for it."""

    def __init__(self) -> None:
        super().__init__(
            "is encrypted with a key that this process lacks. Give it the ONCEWARD_STORE_KEY, the "
            "ONCEWARD_SECRET_KEY or the home's secret_key that the ledger was made with"
        )


def load(connection: psycopg.Connection[Any]) -> None:
    """Raises WrongKey. Connections repeat it with their checks, so a new key is soon in use."""
    global _ring
    stored = connection.execute("SELECT number, wrapped FROM ledger_contentkey").fetchall()
    if not stored:
        raise db.Unusable("is not up to date. Run `onceward prepare`")
    _ring = {number: unwrap(wrapped) for number, wrapped in stored}


def unwrap(wrapped: str, others: Sequence[str] = ()) -> AESSIV:
    try:
        return AESSIV(store_keys.cipher(others).decrypt(wrapped))
    except InvalidToken:
        raise WrongKey from None


def add(connection: psycopg.Connection[Any], *, only_the_first: bool = False) -> None:
    """It is not used until `load` finds it, which must be after it has committed."""
    connection.execute(
        "INSERT INTO ledger_contentkey (number, wrapped, covers_everything) "
        "SELECT coalesce(max(number), 0) + 1, %s, NOT EXISTS (SELECT FROM ledger_channel) "
        "FROM ledger_contentkey HAVING count(*) = 0 OR NOT %s",
        [store_keys.cipher().encrypt(AESSIV.generate_key(512)).decode(), only_the_first],
    )


def newest() -> tuple[int, AESSIV]:
    ring = _ring or _reloaded()
    number = max(ring)
    return number, ring[number]


def numbered(number: int) -> AESSIV | None:
    return _ring.get(number) or _reloaded().get(number)


def _reloaded() -> dict[int, AESSIV]:
    default.ensure_connection()
    with default.wrap_database_errors:
        load(default.connection)
    return _ring
