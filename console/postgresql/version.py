"""This code's version, as far as the database is concerned: the migrations that it has."""

import pkgutil
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import psycopg
from django.apps import apps

from ledger import db

# The first halves of advisory locks. Every connection holds (CONNECTED, number()) in shared mode,
# and whoever migrates holds (MIGRATING, 0). Each side takes its own before it looks for the
# other's, so they cannot miss each other. Later versions rely on these numbers.
CONNECTED, MIGRATING = 0x6F6E6301, 0x6F6E6302
_OWN_APPS = ["console", "ledger", "reconciliation"]


class Mismatch(db.Unusable):
    """The schema is another version's. Waiting does not mend that."""


@cache
def number() -> int:
    return zlib.crc32(repr(sorted(_migrations())).encode()) >> 1


def require_not_newer(connection: psycopg.Connection[Any]) -> set[tuple[str, str]]:
    """Returns the migrations that the database lacks."""
    try:
        rows = connection.execute(
            "SELECT app, name FROM django_migrations WHERE app = ANY(%s)", [_OWN_APPS]
        )
        applied = set(rows)
    except psycopg.errors.UndefinedTable:
        applied = set()
    if applied - _migrations():
        raise Mismatch("was migrated by a newer version of Onceward. Run that version")
    return {each for each in _migrations() - applied if each[0] in _OWN_APPS}


def require_same(connection: psycopg.Connection[Any]) -> None:
    if require_not_newer(connection):
        raise Mismatch("is not up to date. Run `onceward prepare`")


@cache
def _migrations() -> frozenset[tuple[str, str]]:
    """By their files' names, since Django's loader would import them all."""
    return frozenset(
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path) / "migrations")])
        if not module.name.startswith("_")
    )
