"""Backups, in pg_dump's own format."""

import os
import subprocess
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import connection
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from console.runtime import binaries
from ledger.errors import Conflict, Invalid


def write(file: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if "ledger_intent" not in connection.introspection.table_names():
        raise Conflict("there is no ledger here. Check ONCEWARD_HOME or DATABASE_URL.")
    if file.exists():
        raise Invalid(f"{file} exists. A backup never replaces a file.")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".onceward-") as folder:
            (draft := Path(folder) / "dump").touch(0o600)
            # The embedded broker holds only wake-ups.
            _run("pg_dump", "--format=custom", "--exclude-schema=pgmq", f"--file={draft}")
            draft.rename(file)
    except OSError as error:
        raise Invalid(f"{file} cannot be written: {error.strerror}") from None


def load(file: Path) -> None:
    """All of it or none, and only into an empty database."""
    if connection.introspection.table_names():
        raise Conflict("this database is not empty. Restore into a new home or a new database.")
    if "TABLE DATA public ledger_intent " not in _run("pg_restore", "--list", file.resolve()):
        raise Invalid(f"{file} is not a backup of Onceward.")
    _run("pg_restore", "--single-transaction", "--no-owner", "--no-acl", file.resolve())


def _run(name: str, *arguments: str | Path) -> str:
    parts = {key: str(value) for key, value in conninfo_to_dict(settings.DATABASE_CONNINFO).items()}
    # Arguments can be read by every user of the machine.
    secret = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}
    program = binaries.tool(name, connection.pg_version // 10_000)  # type: ignore[attr-defined]
    done = subprocess.run(
        [program, "--no-password", f"--dbname={make_conninfo(**parts)}", *arguments],
        env={**os.environ, **secret},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        # Later lines may quote a row.
        raise Invalid(done.stderr.partition("\n")[0] or f"{name} was stopped")
    return done.stdout
