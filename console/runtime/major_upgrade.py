"""Moving the embedded database to a newer major version of PostgreSQL, by way of a backup."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from django.conf import settings
from django.db import connection

from console.runtime import binaries, dumps, postgres, schema
from ledger import db
from ledger.errors import Conflict
from ledger.models import Flow


def run(server: postgres.Server, major: int) -> Path:
    """Returns where the old data is. Until the last step, that data is still the one in use."""
    programs, draft = binaries.installed(major), postgres.Server(server.home / "upgrade")
    with server.alone():
        _discard(draft)
        draft.home.mkdir(mode=0o700)
        try:
            _back_up(backup := draft.home / "upgrade.dump")
            _restore(backup, draft, programs)
            return server.replace_data(draft.data)
        finally:
            _discard(draft)


def _back_up(file: Path) -> None:
    schema.migrate()
    # The restore says that nothing was lost, which is not for it to say of an earlier one.
    if Flow.objects.exclude(known_database=db.identity()).exists():
        raise Conflict("the database was restored or promoted. Run `onceward recover` first.")
    dumps.write(file)
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]


def _restore(file: Path, draft: postgres.Server, programs: Path) -> None:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "console", "restore", file, "--nothing-lost"],
        env={
            **os.environ,
            "ONCEWARD_HOME": str(draft.home),
            "ONCEWARD_POSTGRES_BIN": str(programs),
            "ONCEWARD_SECRET_KEY": settings.SECRET_KEY,
        },
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Conflict(f"the old data is still in use. The restore said: {done.stderr.strip()}")


def _discard(draft: postgres.Server) -> None:
    draft.stop()
    shutil.rmtree(draft.home, ignore_errors=True)
