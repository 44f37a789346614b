"""The `onceward` command: Django's own, with the embedded database running while it is needed."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version

from console.runtime import home, memory, postgres
from console.runtime.errors import StartupError

USAGE = """\
usage: onceward COMMAND

  demo       Run everything on sample data, in a home of its own
  serve      Migrate, then run web, worker and schedule
  apply      Create or update people, services and channels from a TOML file
  admin      Make an admin
  token      Make, list, rotate and revoke API tokens
  audit      Verify the history, or export an evidence pack
  erase      Erase one person's content
  channel    Test a channel's settings without sending anything
  secret     Store, list and remove channels' secrets
  evidence   Import a provider's activity export
  backup, restore
             Write the ledger to a file, or load one into an empty database
  recover    Say whether a restore or promotion by other tools lost anything
  prepare    Migrate an outside database, and set up its runtime role
  postgres   Move the embedded database to a newer major version of PostgreSQL
  ready      Exit 0 if work is flowing
  web, worker, schedule
             Run one part of serve by itself
  smtp       Take mail over SMTP, as `serve --smtp-port` does

`onceward COMMAND --help` says more. `onceward help` also lists Django's commands."""

_NEEDS_NO_DATABASE = {"help", "--pack", "--help", "-h"}


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["--help"], ["-h"]):
        print(USAGE)
        return
    if arguments in (["--version"], ["version"]):
        print(version("onceward"))
        return
    memory.collect_seldom()
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    try:
        with _home(arguments), _database(arguments):
            _run(arguments)
    except StartupError as error:
        sys.exit(f"onceward: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _home(arguments: list[str]) -> AbstractContextManager[None]:
    return home.for_demo() if arguments[0] == "demo" else nullcontext()


def _database(arguments: list[str]) -> AbstractContextManager[None]:
    if (
        os.environ.get("DATABASE_URL")
        or arguments[0] in ("check", "postgres")
        or _NEEDS_NO_DATABASE & set(arguments)
    ):
        return nullcontext()
    return postgres.Server(home.path()).in_use()


def _run(arguments: list[str]) -> None:
    import psycopg
    from django.core.management import execute_from_command_line
    from django.db import OperationalError, ProgrammingError, connections
    from psycopg.errors import UndefinedColumn, UndefinedTable

    from ledger import db

    try:
        execute_from_command_line(["onceward", *arguments])
    except (OperationalError, psycopg.OperationalError) as error:
        fault = error.__cause__ if isinstance(error, OperationalError) else error
        if isinstance(fault, db.Unusable):
            raise StartupError(f"the database {fault}.") from None
        raise StartupError(f"cannot use the database: {' '.join(str(error).split())}") from None
    except ProgrammingError as error:
        if not isinstance(error.__cause__, UndefinedTable | UndefinedColumn):
            raise
        raise StartupError("the database is not up to date. Run `onceward prepare`.") from None
    finally:
        for connection in connections.all(initialized_only=True):
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]
