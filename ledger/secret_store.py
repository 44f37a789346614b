"""Secrets in the database. Only providers read them back."""

from cryptography.fernet import InvalidToken
from django.db import connection, transaction
from django.utils import timezone

from ledger import db
from ledger.encryption import keyring, store_keys
from ledger.errors import Invalid
from ledger.intake.caching import row_cache
from ledger.models import Secret
from ledger.providers.kit import environment, fields
from ledger.providers.kit.environment import BadSecret


def read(name: str) -> str:
    """Empty if there is none."""
    was_connected = connection.connection is not None
    try:
        row = row_cache.row("SELECT sealed FROM ledger_secret WHERE name = %(key)s", name)
    finally:
        # Whoever gave their connection back is about to wait for a provider.
        if not was_connected:
            db.release()
    return _decrypt(name, row["sealed"]) if row else ""


def put(name: str, value: str) -> None:
    try:
        fields.check_variable(name)
        value = environment.usable(name, value)
    except ValueError as error:
        raise Invalid.about("name", str(error)) from None
    except BadSecret as error:
        raise Invalid.about("value", error.problem if value.strip() else "is empty") from None
    columns = {"sealed": _encrypt(name, value), "changed_at": timezone.now()}
    Secret.objects.update_or_create(name=name, defaults=columns)


def opens(stored: Secret) -> bool:
    try:
        return bool(_decrypt(stored.name, stored.sealed))
    except BadSecret:
        return False


@transaction.atomic
def rekey() -> int:
    """Encrypt the secrets and content keys with the present key, and start a new content key.

    Nothing changes if a secret cannot be read.
    """
    stored = list(Secret.objects.select_for_update())
    if closed := [each.name for each in stored if not opens(each)]:
        raise Invalid(
            f"No key opens {', '.join(closed)}. Put the earlier key in ONCEWARD_STORE_OLD_KEYS, "
            "or set them again. Nothing was changed."
        )
    store_keys.rewrap(connection.connection)
    keyring.add(connection.connection)
    return len(stored)


def _encrypt(name: str, value: str) -> str:
    # With its name, so that whoever can edit the table cannot pass one off as another.
    return store_keys.cipher().encrypt(f"{name}={value}".encode()).decode()


def _decrypt(name: str, sealed: str) -> str:
    try:
        sealed_as, _, value = store_keys.cipher().decrypt(sealed.encode()).decode().partition("=")
    except InvalidToken:
        raise BadSecret(
            name, "was stored under another key. Put that key back, or set it again"
        ) from None
    if sealed_as != name:
        raise BadSecret(name, "was stored under another name. Set it again")
    return value
