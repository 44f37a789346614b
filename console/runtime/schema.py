"""Bringing the database up to date."""

import psycopg
from django.conf import settings
from django.core.management import call_command

from console.runtime import broker

_LOCK = 0x6F6E6365


def migrate() -> None:
    """Safe when several processes start at once: they take turns."""
    with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as own:
        own.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        if settings.EMBEDDED_BROKER:
            with psycopg.connect(settings.DATABASE_CONNINFO) as installer:
                broker.install(installer)
