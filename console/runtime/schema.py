"""Bringing the database up to date."""

import psycopg
from django.conf import settings
from django.core.management import call_command
from pgmq import install_pgmq_from_sql

_LOCK = 0x6F6E6365


def migrate() -> None:
    """Safe when several processes start at once: they take turns."""
    with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as own:
        own.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        has_broker = own.execute("SELECT FROM pg_namespace WHERE nspname = 'pgmq'").rowcount
        if settings.EMBEDDED_BROKER and not has_broker:
            with psycopg.connect(settings.DATABASE_CONNINFO) as installer:
                install_pgmq_from_sql(conn=installer)
