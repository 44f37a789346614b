import subprocess

import pytest

from console.runtime import binaries
from tests.support.processes import Installation

RECORDS = (
    "SELECT app, name FROM django_migrations",
    "SELECT app_label, model FROM django_content_type",
    "SELECT codename, name FROM auth_permission",
)


def made_by(command, folder):
    (folder / "home").mkdir(mode=0o700, parents=True)
    with Installation(folder) as installation, installation.database.in_use():
        installation.run(command)
        with installation.sql() as sql:
            pg_dump = binaries.tool("pg_dump", sql.info.server_version // 10_000)
            where = ["-h", sql.info.host, "-U", sql.info.user, "-d", sql.info.dbname]
            dump = subprocess.check_output([pg_dump, *where, "-s", "-N", "pgmq"], text=True)
            records = [sorted(sql.execute(query)) for query in RECORDS]
    # Lines that start with a backslash hold a random key.
    return [line for line in dump.splitlines() if not line.startswith("\\")], records


@pytest.mark.slow
def test_a_new_database_is_what_djangos_own_migrate_makes(tmp_path):
    schema, records = made_by("prepare", tmp_path / "ours")
    assert "CREATE TABLE public.ledger_intent (" in schema
    assert all(records)
    assert (schema, records) == made_by("migrate", tmp_path / "djangos")
