"""Format 3. One transaction changes every app's tables, so it is done whole or not at all."""

import hashlib
import re
from typing import Any

import django.contrib.postgres.fields
import django.db.models.functions.datetime
from django.db import migrations, models

from ledger.migrations import _sql

# Short words, versions and dates, such as orders, v1beta1 and 2010-04-01.
_ORDINARY = re.compile(r".{0,4}|(?=.*[a-z])\D{1,15}\d?|v\d[\w.]{0,8}|\d{4}-\d\d-\d\d")


def conceal_paths(apps: Any, editor: Any) -> None:
    """A path that may be a credential gives way to the digest that new attempts record."""
    with editor.connection.cursor() as cursor:
        cursor.execute("ALTER TABLE ledger_destination DISABLE TRIGGER kept")
        cursor.execute("SELECT id, address FROM ledger_destination WHERE address NOT LIKE '%…%'")
        for row_id, address in cursor.fetchall():
            found = re.fullmatch(r"(\w+://[^/?#]*)(.*)", address, re.DOTALL)
            if found and not all(map(_ORDINARY.fullmatch, found[2].split("/"))):
                digest = hashlib.pbkdf2_hmac("sha256", address.encode(), b"onceward", 20_000)
                cursor.execute(
                    "UPDATE ledger_destination SET address = %s WHERE id = %s",
                    [f"{found[1]}/…#{digest.hex()[:12]}", row_id],
                )
        cursor.execute("ALTER TABLE ledger_destination ENABLE TRIGGER kept")


class Migration(migrations.Migration):
    dependencies = [
        ("console", "0010_applied"),
        ("ledger", "0024_format_3"),
        ("reconciliation", "0026_format_3"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Erasure",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True,
                                primary_key=True,
                                serialize=False,
                                verbose_name="ID",
                            ),
                        ),
                        (
                            "at",
                            models.DateTimeField(
                                db_default=django.db.models.functions.datetime.Now()
                            ),
                        ),
                        ("by", models.TextField()),
                        (
                            "entries",
                            models.TextField(default="[]", help_text="JSON, as it was signed."),
                        ),
                        ("key", models.CharField(default="", max_length=64)),
                        ("signature", models.CharField(default="", max_length=128)),
                    ],
                ),
                migrations.CreateModel(
                    name="Seals",
                    fields=[
                        (
                            "position",
                            models.BigIntegerField(
                                help_text="Of the first.", primary_key=True, serialize=False
                            ),
                        ),
                        (
                            "kinds",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.SmallIntegerField(), size=None
                            ),
                        ),
                        (
                            "entry_ids",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.TextField(), size=None
                            ),
                        ),
                        ("digests", models.BinaryField()),
                        ("marks", models.BinaryField()),
                    ],
                ),
                migrations.DeleteModel(
                    name="Seal",
                ),
                migrations.RemoveField(
                    model_name="unsealed",
                    name="entry_id",
                ),
                migrations.RemoveField(
                    model_name="unsealed",
                    name="later_ids",
                ),
                migrations.AddField(
                    model_name="unsealed",
                    name="entry_ids",
                    field=django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
                migrations.AddIndex(
                    model_name="erasure",
                    index=models.Index(
                        condition=models.Q(("signature", "")),
                        fields=["id"],
                        name="erasure_unsigned",
                    ),
                ),
            ],
        ),
        _sql.in_steps(__file__),
        migrations.RunPython(conceal_paths),
    ]
