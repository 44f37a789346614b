"""Format 3, as Django sees it. The console's migration of this name changes the tables."""

import django.contrib.postgres.functions
import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0023_money"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="AcceptedEntry",
                    fields=[
                        ("id", models.BigAutoField(primary_key=True, serialize=False)),
                        (
                            "at",
                            models.DateTimeField(
                                db_default=django.db.models.functions.datetime.Now()
                            ),
                        ),
                        ("version", models.PositiveIntegerField(null=True)),
                        ("event", models.CharField(max_length=32)),
                        ("from_state", models.CharField(db_default="", max_length=16)),
                        ("to_state", models.CharField(db_default="", max_length=16)),
                        ("actor", models.TextField()),
                        ("reason", models.TextField(db_default="")),
                        ("detail", models.JSONField(default=dict)),
                    ],
                    options={
                        "abstract": False,
                        "managed": False,
                    },
                ),
                migrations.CreateModel(
                    name="ClaimedEntry",
                    fields=[
                        ("id", models.BigAutoField(primary_key=True, serialize=False)),
                        (
                            "at",
                            models.DateTimeField(
                                db_default=django.db.models.functions.datetime.Now()
                            ),
                        ),
                        ("version", models.PositiveIntegerField(null=True)),
                        ("event", models.CharField(max_length=32)),
                        ("from_state", models.CharField(db_default="", max_length=16)),
                        ("to_state", models.CharField(db_default="", max_length=16)),
                        ("actor", models.TextField()),
                        ("reason", models.TextField(db_default="")),
                        ("detail", models.JSONField(default=dict)),
                    ],
                    options={
                        "abstract": False,
                        "managed": False,
                    },
                ),
                migrations.CreateModel(
                    name="RecordedEntry",
                    fields=[
                        ("id", models.BigAutoField(primary_key=True, serialize=False)),
                        (
                            "at",
                            models.DateTimeField(
                                db_default=django.db.models.functions.datetime.Now()
                            ),
                        ),
                        ("version", models.PositiveIntegerField(null=True)),
                        ("event", models.CharField(max_length=32)),
                        ("from_state", models.CharField(db_default="", max_length=16)),
                        ("to_state", models.CharField(db_default="", max_length=16)),
                        ("actor", models.TextField()),
                        ("reason", models.TextField(db_default="")),
                        ("detail", models.JSONField(default=dict)),
                    ],
                    options={
                        "abstract": False,
                        "managed": False,
                    },
                ),
                migrations.CreateModel(
                    name="ContentKey",
                    fields=[
                        ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                        (
                            "wrapped",
                            models.TextField(help_text="The key, encrypted with the store's."),
                        ),
                        (
                            "reached",
                            models.JSONField(
                                db_default={},
                                help_text="In each table, the last row that is encrypted with it.",
                            ),
                        ),
                        ("covers_everything", models.BooleanField(db_default=False)),
                    ],
                ),
                migrations.CreateModel(
                    name="Destination",
                    fields=[
                        (
                            "id",
                            models.BigIntegerField(
                                help_text="From a hash of the rest.",
                                primary_key=True,
                                serialize=False,
                            ),
                        ),
                        ("account", models.TextField()),
                        ("address", models.TextField()),
                        (
                            "guarantee",
                            models.JSONField(help_text="The terms in force that decide a replay."),
                        ),
                    ],
                ),
                migrations.RemoveIndex(
                    model_name="intent",
                    name="intent_by_state",
                ),
                migrations.RemoveIndex(
                    model_name="intent",
                    name="intent_by_content",
                ),
                migrations.RemoveField(
                    model_name="attempt",
                    name="account",
                ),
                migrations.RemoveField(
                    model_name="attempt",
                    name="address",
                ),
                migrations.RemoveField(
                    model_name="attempt",
                    name="guarantee",
                ),
                migrations.AddField(
                    model_name="attempt",
                    name="accept_entry_id",
                    field=models.BigIntegerField(null=True),
                ),
                migrations.AddField(
                    model_name="attempt",
                    name="claim_entry_id",
                    field=models.BigIntegerField(null=True),
                ),
                migrations.AddField(
                    model_name="attempt",
                    name="salt",
                    field=models.UUIDField(
                        db_default=django.contrib.postgres.functions.RandomUUID(), null=True
                    ),
                ),
                migrations.AddField(
                    model_name="history",
                    name="salt",
                    field=models.UUIDField(
                        db_default=django.contrib.postgres.functions.RandomUUID(), null=True
                    ),
                ),
                migrations.AddField(
                    model_name="intent",
                    name="entry_id",
                    field=models.BigIntegerField(
                        help_text="Its place in history, if it stands for its own `recorded` entry.",
                        null=True,
                    ),
                ),
                migrations.AddField(
                    model_name="intent",
                    name="salt",
                    field=models.UUIDField(
                        db_default=django.contrib.postgres.functions.RandomUUID(), null=True
                    ),
                ),
                migrations.AddField(
                    model_name="suppression",
                    name="count",
                    field=models.PositiveIntegerField(
                        db_default=1, help_text="Only 429s share an entry."
                    ),
                ),
                migrations.AddField(
                    model_name="suppression",
                    name="last_at",
                    field=models.DateTimeField(help_text="Of several.", null=True),
                ),
                migrations.AddField(
                    model_name="suppression",
                    name="salt",
                    field=models.UUIDField(
                        db_default=django.contrib.postgres.functions.RandomUUID(), null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="channel",
                    name="reuse_connections",
                    field=models.BooleanField(help_text="Empty means no.", null=True),
                ),
                migrations.AlterField(
                    model_name="history",
                    name="id",
                    field=models.BigAutoField(primary_key=True, serialize=False),
                ),
                migrations.AlterField(
                    model_name="intent",
                    name="content_hash",
                    field=models.BinaryField(
                        help_text="What a look-alike shares, if not its fingerprint.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="intent",
                    name="fingerprint",
                    field=models.BinaryField(help_text="Tells a repeat from a reused key."),
                ),
                migrations.AlterField(
                    model_name="intent",
                    name="payload_sha256",
                    field=models.BinaryField(),
                ),
                migrations.AlterField(
                    model_name="intent",
                    name="twin_hash",
                    field=models.BinaryField(help_text="Empty without a reference."),
                ),
                migrations.AddIndex(
                    model_name="intent",
                    index=models.Index(fields=["created_at"], name="intent_by_time"),
                ),
                migrations.AddIndex(
                    model_name="intent",
                    index=models.Index(
                        condition=models.Q(
                            ("state__in", ["failed", "unknown", "closed"]),
                            ("in_doubt", True),
                            _connector="OR",
                        ),
                        fields=["channel", "state", "id"],
                        name="intent_by_state",
                    ),
                ),
                migrations.AddIndex(
                    model_name="intent",
                    index=models.Index(
                        django.db.models.functions.comparison.Coalesce(
                            "content_hash", "fingerprint"
                        ),
                        models.F("id"),
                        name="intent_by_content",
                    ),
                ),
                migrations.AddField(
                    model_name="attempt",
                    name="destination",
                    field=models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
                migrations.AddIndex(
                    model_name="attempt",
                    index=models.Index(fields=["claimed_at"], name="attempt_by_time"),
                ),
                migrations.AddField(
                    model_name="intent",
                    name="may_state_an_amount",
                    field=models.BooleanField(
                        db_default=True,
                        help_text="If not, an incident's sums need not decrypt its payload.",
                    ),
                ),
                migrations.RenameField("attempt", "reply", "stored_reply"),
                migrations.AlterField(
                    model_name="attempt",
                    name="stored_reply",
                    field=models.TextField(
                        db_column="reply",
                        db_default="",
                        help_text="Null while its row's result has it.",
                        null=True,
                    ),
                ),
                migrations.AlterField(
                    model_name="intent",
                    name="key",
                    field=models.CharField(db_collation="C", max_length=255),
                ),
                migrations.RemoveConstraint(model_name="intent", name="one_intent_per_live_key"),
                migrations.AddConstraint(
                    model_name="intent",
                    constraint=models.UniqueConstraint(
                        condition=models.Q(("holds_key", True)),
                        fields=("key", "channel"),
                        name="one_intent_per_live_key",
                    ),
                ),
                migrations.AddIndex(
                    model_name="intent",
                    index=models.Index(
                        condition=models.Q(("holds_key", False)),
                        fields=["key"],
                        name="intent_by_released_key",
                    ),
                ),
                migrations.AlterField(
                    model_name="payload",
                    name="intent",
                    field=models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                migrations.AlterField(
                    model_name="batchitem",
                    name="batch",
                    field=models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="items",
                        to="ledger.batch",
                    ),
                ),
                migrations.AlterField(
                    model_name="batchitem",
                    name="key",
                    field=models.CharField(
                        help_text="Of a refused item. An intent has its own.", max_length=255
                    ),
                ),
            ],
        ),
    ]
