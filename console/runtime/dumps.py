"""Backups, in pg_dump's own format."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import psycopg
from django.conf import settings
from django.db import connection
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from console.postgresql import session
from console.runtime import binaries
from ledger.encryption import keyring, store_keys
from ledger.errors import Conflict, Invalid

_COPY = re.compile(rb"COPY \S+ .*FROM stdin;\n")
_WRAPPED_KEY = re.compile(rb"^\d+\t(\S+)", re.MULTILINE)
# Commands for psql, and a setting that servers before 17 lack.
_NOT_FOR_EVERY_SERVER = (b"\\restrict ", b"\\unrestrict ", b"SET transaction_timeout ")


def write(file: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if "ledger_intent" not in connection.introspection.table_names():
        raise Conflict("there is no ledger here. Check ONCEWARD_HOME or DATABASE_URL.")
    if file.exists():
        raise Invalid(f"{file} exists. A backup never replaces a file.")
    server = connection.connection
    pg_dump = binaries.tool(
        "pg_dump", server.info.server_version // 10_000, needs_tls=server.pgconn.ssl_in_use
    )
    parts = {key: str(value) for key, value in conninfo_to_dict(settings.DATABASE_CONNINFO).items()}
    # Arguments can be read by every user of the machine.
    secret = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}
    source = ["--no-password", f"--dbname={make_conninfo(**parts)}"]
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".onceward-") as folder:
            (draft := Path(folder) / "dump").touch(0o600)
            # The embedded broker holds no work.
            what = ["--format=custom", "--exclude-schema=pgmq", f"--file={draft}"]
            list(_output(pg_dump, *source, *what, **secret))
            draft.rename(file)
    except OSError as error:
        raise Invalid(f"{file} cannot be written: {error.strerror}") from None


def load(file: Path, other_keys: Sequence[str] = ()) -> None:
    """All of it or none, and only into an empty database, of any version.

    Only a pg_restore as new as the backup can read it, and that one may suit neither the server's
    version nor its TLS. So it only writes the SQL, which is run from here.
    """
    if connection.introspection.table_names():
        raise Conflict("this database is not empty. Restore into a new home or a new database.")
    pg_restore = binaries.newest_tool("pg_restore")
    contents = b"".join(_output(pg_restore, "--list", file.resolve()))
    if b"TABLE DATA public ledger_intent " not in contents:
        raise Invalid(f"{file} is not a backup of Onceward.")
    _require_keys(pg_restore, file, other_keys)
    what = ["--no-owner", "--no-acl", "--no-comments", "--no-tablespaces", "--file=-"]
    with session.connect() as own:
        try:
            with own.transaction():
                _run_script(own.cursor(), _output(pg_restore, *what, file.resolve()))
                store_keys.rewrap(own, other_keys)
                own.execute("ANALYZE")
        except psycopg.Error as error:
            # The rest of the error may quote a row.
            why = error.diag.message_primary or "the connection was lost"
            raise Invalid(f"{file} could not be loaded: {why}") from None


def _require_keys(pg_restore: Path, file: Path, other_keys: Sequence[str]) -> None:
    what = ["--data-only", "--table=ledger_contentkey", "--file=-"]
    try:
        for wrapped in _WRAPPED_KEY.findall(b"".join(_output(pg_restore, *what, file.resolve()))):
            keyring.unwrap(wrapped.decode(), other_keys)
    except keyring.WrongKey:
        raise Invalid(
            f"no key here opens {file}. Give --keys the file that `backup` wrote with it. "
            "Nothing was changed."
        ) from None


def _run_script(cursor: psycopg.Cursor[object], lines: Iterator[bytes]) -> None:
    statements = bytearray()
    for line in lines:
        if _COPY.fullmatch(line):
            cursor.execute(bytes(statements))
            statements.clear()
            with cursor.copy(line) as copy:
                for row in iter(lines.__next__, b"\\.\n"):
                    copy.write(row)
        elif not line.startswith(_NOT_FOR_EVERY_SERVER):
            statements += line
    cursor.execute(bytes(statements))


def _output(program: Path, *arguments: str | Path, **environment: str) -> Iterator[bytes]:
    """Its lines as they come. It raises at their end if the program failed."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            [program, *arguments],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as running,
    ):
        assert running.stdout is not None
        yield from running.stdout
        if running.wait():
            errors.seek(0)
            # Later lines may quote a row.
            raise Invalid(errors.readline().strip() or f"{program.name} was stopped")
