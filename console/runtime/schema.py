"""Bringing the database up to date, and never under another version's processes."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.core.management.commands import migrate as djangos
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from console.postgresql import session, version
from console.runtime import broker, first_migration, other_versions
from ledger.access import roles
from ledger.encryption import keyring

_TURN = 0x6F6E6365


def migrate() -> None:
    """Safe when several processes start at once: a lock serialises them."""
    with migration_lock() as own:
        executor = MigrationExecutor(connection)
        if not executor.loader.applied_migrations:
            with alone(own):
                first_migration.run(executor)
        elif not _is_current(executor):
            with alone(own):
                call_command(djangos.Command(), verbosity=0, interactive=False, skip_checks=True)
        require_content_key(own)
        if settings.EMBEDDED_BROKER:
            with own.transaction():
                broker.install(own)


def require_content_key(own: session.Connection) -> None:
    """Makes the first one. Raises if this process cannot open those that there are."""
    keyring.add(own, only_the_first=True)
    keyring.load(own)


@contextmanager
def migration_lock() -> Iterator[session.Connection]:
    with session.connect() as own:
        # It holds its locks while it is idle, for as long as the migrations take.
        own.execute(f"SET idle_session_timeout = 0; SELECT pg_advisory_lock({_TURN})")
        version.require_not_newer(own)
        yield own


@contextmanager
def alone(own: session.Connection) -> Iterator[None]:
    """Refuses if another version is connected, and lets no process start serving meanwhile."""
    # Before the lock too, so that a refused migration never keeps a server from connecting.
    other_versions.require_none(own)
    own.execute("SELECT pg_advisory_lock(%s, 0)", [version.MIGRATING])
    other_versions.require_none(own)
    yield
    own.execute("SELECT pg_advisory_unlock(%s, 0)", [version.MIGRATING])


def _is_current(executor: MigrationExecutor) -> bool:
    """Quicker than a `migrate` that finds nothing to do. Its last step makes the permissions."""
    is_migrated = not executor.migration_plan(executor.loader.graph.leaf_nodes())
    return is_migrated and Permission.objects.filter(codename=roles.OWNER).exists()
