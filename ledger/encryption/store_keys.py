"""The store's key, which encrypts stored secrets and content keys."""

import base64
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psycopg
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

_WRAPPED = {"public.ledger_contentkey": "wrapped", "public.ledger_secret": "sealed"}


def configured() -> list[str]:
    """The present key first."""
    old = os.environ.get("ONCEWARD_STORE_OLD_KEYS", "").split()
    keys = [os.environ.get("ONCEWARD_STORE_KEY", "").strip(), settings.SECRET_KEY, *old]
    return [key for key in keys if key]


def cipher(others: Sequence[str] = ()) -> MultiFernet:
    """The present key encrypts, and any of them decrypts."""
    return MultiFernet([_derive(key) for key in (*configured(), *others)])


def rewrap(connection: psycopg.Connection[Any], others: Sequence[str] = ()) -> None:
    """Encrypt with the present key whatever a known key opens. An older schema may lack a table."""
    keys = cipher(others)
    for table, column in _WRAPPED.items():
        if connection.execute("SELECT WHERE to_regclass(%s) IS NOT NULL", [table]).rowcount:
            for [token] in connection.execute(f"SELECT {column} FROM {table} FOR UPDATE"):
                with suppress(InvalidToken):
                    update = f"UPDATE {table} SET {column} = %s WHERE {column} = %s"
                    connection.execute(update, [keys.rotate(token).decode(), token])


@lru_cache(maxsize=16)
def _derive(key: str) -> Fernet:
    derived = HKDF(SHA256(), 32, salt=None, info=b"onceward secret store").derive(key.encode())
    return Fernet(base64.urlsafe_b64encode(derived))
