"""Writing a row in its caller's transaction, with the name that every hand-over will use."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from uuid import uuid4

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import connections, router

from onceward_client import django_settings, operations
from onceward_client.errors import OncewardError
from onceward_client.shapes import Item, key_text, present

MAX_BYTES = 25 * 1024 * 1024 - 1024


def write(fields: dict[str, Any], using: str | None) -> int:
    if not apps.is_installed(django_settings.OUTBOX):
        raise ImproperlyConfigured(django_settings.TWO_STEPS)
    # Mistakes are raised now, while the transaction can still roll back.
    item = Item(fields.pop("key", None), **fields)
    named = present(vars(item)) | {"payload": item.payload}
    if item.key is not None:
        operations.key_header(key := key_text(item.key))
        named["key"] = key
    elif item.name is None:
        mail = item.payload if isinstance(item.payload, dict) else {}
        task = django_settings.name_of_task(mail.get("subject"), mail.get("to"))
        named["name"] = task or {"by": "invented", "value": str(uuid4())}
    if len(submission := operations.encode(named)) > MAX_BYTES:
        raise OncewardError("A submission can be at most 25 MiB.")
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _insert(item.channel, submission, using)
    # An async view has no transaction, and Django lets no query run on its thread.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(_insert, item.channel, submission, using).result()
        finally:
            thread.submit(connections.close_all)


def _insert(channel: str, submission: bytes, using: str | None) -> int:
    from onceward_client.outbox import background
    from onceward_client.outbox.models import Row

    connection = connections[using or _database()]
    if not router.allow_migrate_model(connection.alias, Row):
        raise ImproperlyConfigured(
            f"The routers give the database {connection.alias!r} no outbox, so an action cannot "
            "commit with its transaction. Allow the app `onceward_outbox` there, and migrate it."
        )
    row = Row(channel=channel[:255], submission=submission.decode(), size=len(submission))
    row.save(using=connection.alias)
    # With autocommit off, nothing says when the commit comes. The relay takes the row.
    if connection.get_autocommit() or connection.in_atomic_block:
        connection.on_commit(partial(background.wake, connection.alias), robust=True)
    return int(row.pk)


def _database() -> str:
    """The one whose transaction is open."""
    from onceward_client.outbox.models import Row

    usual = router.db_for_write(Row)
    open_ones = [c.alias for c in connections.all(initialized_only=True) if c.in_atomic_block]
    if len(open_ones) > 1 and usual not in open_ones:
        raise OncewardError(
            f"Transactions are open on {' and '.join(open_ones)}. Say with `using` which one this "
            "action belongs to."
        )
    return open_ones[0] if len(open_ones) == 1 else usual
