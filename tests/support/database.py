"""What only a superuser can do to the ledger: empty it, and move its past."""

from contextlib import contextmanager
from datetime import timedelta

from django.apps import apps
from django.db import connection, models, transaction

_KEPT = ("auth_permission", "django_content_type")


@contextmanager
def without_triggers():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        yield cursor


def _models():
    every = apps.get_models(include_auto_created=True)
    return [model for model in every if model._meta.db_table not in _KEPT]


def empty():
    with without_triggers() as cursor:
        cursor.execute("".join(f"DELETE FROM {model._meta.db_table};" for model in _models()))


def pass_time(**duration):
    """Move every stored time back, which to the product is the same as the clock moving on."""
    with without_triggers() as cursor:
        for model in _models():
            times = [f.column for f in model._meta.fields if isinstance(f, models.DateTimeField)]
            if times and model._meta.app_label != "sessions":
                moves = ", ".join(f"{name} = {name} - %(by)s" for name in times)
                cursor.execute(
                    f"UPDATE {model._meta.db_table} SET {moves}", {"by": timedelta(**duration)}
                )
