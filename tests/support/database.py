"""What only a superuser can do to the ledger: empty it, fill it, and move its past."""

from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

from django.apps import apps
from django.db import connection, models, transaction
from django.test.utils import CaptureQueriesContext
from psycopg import sql

from ledger import db

_KEPT = ("auth_permission", "django_content_type", "ledger_contentkey")


@contextmanager
def without_triggers():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        yield cursor


@contextmanager
def statements():
    """Gives a list, which afterwards has every statement: Django's, and the prepared ones."""
    made = []
    with (
        CaptureQueriesContext(connection) as captured,
        mock.patch.object(db, "execute", wraps=db.execute) as prepared,
    ):
        yield made
    made += [query["sql"] for query in captured] + [call.args[0] for call in prepared.mock_calls]


def _models():
    every = apps.get_models(include_auto_created=True)
    return [model for model in every if model._meta.managed and model._meta.db_table not in _KEPT]


def empty():
    with without_triggers() as cursor:
        cursor.execute("".join(f"DELETE FROM {model._meta.db_table};" for model in _models()))


def recorded():
    """SQL that puts the present rows into an empty ledger, each as old as it is now."""
    statements = []
    with connection.cursor() as cursor:
        for model in _models():
            table, fields = model._meta.db_table, model._meta.fields
            cursor.execute(f"SELECT json_agg(t)::text, now() FROM {table} t")
            rows, now = cursor.fetchone()
            if rows:
                later = f" + (now() - '{now}')"
                names = ", ".join(f'"{field.column}"' for field in fields)
                values = ", ".join(
                    f'"{field.column}"{later if isinstance(field, models.DateTimeField) else ""}'
                    for field in fields
                )
                source = f"json_populate_recordset(NULL::{table}, {sql.quote(rows)})"
                statements.append(f"INSERT INTO {table} ({names}) SELECT {values} FROM {source}")
    return ";".join(statements)


def put_back(statements):
    with without_triggers() as cursor:
        cursor.execute(statements)


def stop_syncing():
    """For a database that is thrown away, and that no test crashes."""
    with connection.cursor() as cursor:
        for setting in ("fsync", "full_page_writes"):
            cursor.execute(f"ALTER SYSTEM SET {setting} = off")
        cursor.execute("SELECT pg_reload_conf()")


def pass_time(**duration):
    """Move every stored time back, which to the product is the same as the clock moving on."""
    by, updates = f"interval '{timedelta(**duration).total_seconds():f} seconds'", []
    for model in _models():
        times = [f.column for f in model._meta.fields if isinstance(f, models.DateTimeField)]
        if times and model._meta.app_label != "sessions":
            moves = ", ".join(
                f"{name} = CASE WHEN {name} < '9000-01-01Z' THEN {name} - {by} ELSE {name} END"
                for name in times
            )
            updates.append(f"UPDATE {model._meta.db_table} SET {moves}")
    with without_triggers() as cursor:
        cursor.execute(";".join(updates))
