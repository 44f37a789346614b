"""Bringing the database up to date."""

import psycopg
from django.conf import settings
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from console.runtime import broker, first_migration
from ledger.access import roles

_LOCK = 0x6F6E6365


def migrate() -> None:
    """Safe when several processes start at once: they take turns."""
    with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as own:
        own.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
        executor = MigrationExecutor(connection)
        if not executor.loader.applied_migrations:
            first_migration.run(executor)
        elif not _is_current(executor):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        if settings.EMBEDDED_BROKER:
            with psycopg.connect(settings.DATABASE_CONNINFO) as installer:
                broker.install(installer)


def _is_current(executor: MigrationExecutor) -> bool:
    """Quicker than a `migrate` that finds nothing to do. Its last step makes the permissions."""
    is_migrated = not executor.migration_plan(executor.loader.graph.leaf_nodes())
    return is_migrated and Permission.objects.filter(codename=roles.OWNER).exists()
