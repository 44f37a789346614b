import datetime

import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Channel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True)),
                ("provider", models.CharField(max_length=32)),
                ("settings", models.JSONField()),
                ("declared_guarantee", models.JSONField(blank=True, null=True)),
                (
                    "criticality",
                    models.CharField(
                        choices=[
                            ("low", "Low"),
                            ("standard", "Standard"),
                            ("critical", "Critical"),
                        ],
                        max_length=16,
                    ),
                ),
                ("timeout", models.DurationField()),
                ("lease", models.DurationField()),
                ("settle_time", models.DurationField()),
                ("review_within", models.DurationField()),
                (
                    "duplicate_window",
                    models.DurationField(help_text="Empty means for ever.", null=True),
                ),
                ("max_attempts", models.PositiveIntegerField()),
                ("retry_delay", models.DurationField()),
                ("auto_replay", models.BooleanField()),
                ("pause_after", models.PositiveIntegerField()),
                ("concurrency", models.PositiveIntegerField()),
                (
                    "rate_limit",
                    models.FloatField(help_text="Calls a second. Empty means no limit.", null=True),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("name", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Intent",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        help_text="UUIDv7, so ids sort by age.", primary_key=True, serialize=False
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("holds_key", models.BooleanField(db_default=True)),
                (
                    "fingerprint",
                    models.CharField(help_text="Tells a repeat from a reused key.", max_length=64),
                ),
                ("payload_sha256", models.CharField(max_length=64)),
                (
                    "twin_hash",
                    models.CharField(help_text="Empty without a reference.", max_length=64),
                ),
                ("reference", models.TextField()),
                ("purpose", models.TextField()),
                ("recipient", models.TextField()),
                ("run_id", models.TextField()),
                ("caller", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("in_flight", "In flight"),
                            ("accepted", "Accepted"),
                            ("failed", "Failed"),
                            ("unknown", "Unknown"),
                            ("closed", "Closed"),
                        ],
                        db_default="queued",
                        max_length=16,
                    ),
                ),
                ("version", models.PositiveIntegerField(db_default=1)),
                ("due_at", models.DateTimeField()),
                (
                    "attempt_count",
                    models.PositiveIntegerField(db_default=0, help_text="The fencing token."),
                ),
                (
                    "retried_after",
                    models.PositiveIntegerField(
                        db_default=0,
                        help_text="Attempts up to this number no longer count to max_attempts.",
                    ),
                ),
                ("in_doubt", models.BooleanField(db_default=False)),
                (
                    "cleared_through",
                    models.PositiveIntegerField(
                        db_default=0,
                        help_text="Attempts up to this number were shown not accepted.",
                    ),
                ),
                ("result", models.JSONField(null=True)),
                (
                    "closed_reason",
                    models.CharField(
                        choices=[
                            ("cancelled", "Cancelled"),
                            ("expired", "Expired"),
                            ("abandoned", "Abandoned"),
                            ("handled_another_way", "Handled another way"),
                        ],
                        db_default="",
                        max_length=32,
                    ),
                ),
                ("settled_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Service",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True)),
                (
                    "content_retention",
                    models.DurationField(help_text="Empty means for ever.", null=True),
                ),
                ("record_retention_years", models.PositiveSmallIntegerField(default=3)),
                ("legal_hold", models.BooleanField(default=False)),
                (
                    "members_read_content",
                    models.BooleanField(default=True, help_text="Or only its readers do."),
                ),
            ],
            options={
                "ordering": ["name"],
                "permissions": [("support", "Support"), ("owner", "Owner"), ("reader", "Reader")],
            },
        ),
        migrations.CreateModel(
            name="Flow",
            fields=[
                (
                    "channel",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="ledger.channel",
                    ),
                ),
                ("unknowns_in_a_row", models.PositiveIntegerField(default=0)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_by", models.TextField(default="")),
                ("pause_reason", models.TextField(default="")),
                (
                    "next_probe_at",
                    models.DateTimeField(help_text="Empty when a person paused it.", null=True),
                ),
                ("probes", models.PositiveIntegerField(default=0)),
                ("resumed_at", models.DateTimeField(null=True)),
                ("next_slot_at", models.DateTimeField(null=True)),
                (
                    "site",
                    models.TextField(
                        help_text="The database known to hold all its sends.",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Permit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "route",
                    models.CharField(
                        choices=[("replay", "Replay"), ("risk", "Risk")], max_length=8
                    ),
                ),
                ("decision_id", models.BigIntegerField(unique=True)),
                ("after_attempt", models.PositiveIntegerField()),
                ("issued_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "intent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="permits",
                        to="ledger.intent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("worker", models.TextField()),
                ("claimed_at", models.DateTimeField()),
                ("lease_until", models.DateTimeField()),
                ("account", models.TextField()),
                ("address", models.TextField()),
                (
                    "guarantee",
                    models.JSONField(help_text="The terms in force that decide a replay."),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "answered_at",
                    models.DateTimeField(help_text="When its worker reported.", null=True),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            (
                                "accepted",
                                "accepted",
                            ),
                            (
                                "refused",
                                "refused",
                            ),
                            (
                                "unknown",
                                "unknown",
                            ),
                        ],
                        db_default="",
                        max_length=8,
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            (
                                "not_started",
                                "Stopped before connecting",
                            ),
                            (
                                "connecting",
                                "Stopped while connecting",
                            ),
                            (
                                "signing_in",
                                "Stopped while signing in",
                            ),
                            (
                                "envelope",
                                "Stopped before the message itself",
                            ),
                            (
                                "sending",
                                "Stopped while sending",
                            ),
                            (
                                "awaiting_reply",
                                "Sent in full, with no readable reply",
                            ),
                            ("answered", "Sent and answered"),
                            (
                                "unreported",
                                "The worker did not say how far it got",
                            ),
                        ],
                        db_default="",
                        max_length=16,
                    ),
                ),
                ("status", models.IntegerField(null=True)),
                ("provider_id", models.TextField(db_default="")),
                ("message_id", models.TextField(db_default="")),
                ("reply", models.TextField(db_default="")),
                ("error", models.TextField(db_default="")),
                ("refused_recipients", models.JSONField(null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="ledger.intent",
                    ),
                ),
                (
                    "permit",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.permit",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.AddField(
            model_name="intent",
            name="service",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="ledger.service",
            ),
        ),
        migrations.CreateModel(
            name="History",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("version", models.PositiveIntegerField(null=True)),
                ("event", models.CharField(max_length=32)),
                ("from_state", models.CharField(db_default="", max_length=16)),
                ("to_state", models.CharField(db_default="", max_length=16)),
                ("actor", models.TextField()),
                ("reason", models.TextField(db_default="")),
                ("detail", models.JSONField(default=dict)),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="history",
                        to="ledger.intent",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.service",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="channel",
            name="service",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="channels",
                to="ledger.service",
            ),
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("caller", models.TextField()),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "service",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.service",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ServiceRole",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_object",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="roles",
                        to="ledger.service",
                    ),
                ),
                (
                    "permission",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to="auth.permission"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Suppression",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), db_index=True
                    ),
                ),
                ("caller", models.TextField()),
                ("run_id", models.TextField()),
                (
                    "outcome",
                    models.CharField(
                        help_text="The row's state then, or a refusal's code.", max_length=16
                    ),
                ),
                ("next_action", models.CharField(help_text="Empty for a refusal.", max_length=16)),
                ("returned_sha256", models.CharField(max_length=64)),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="suppressions",
                        to="ledger.intent",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.service",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Payload",
            fields=[
                (
                    "intent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                ("body", models.TextField()),
                ("search_terms", django.contrib.postgres.search.SearchVectorField()),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["search_terms"], name="payload_search"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="BatchItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("identity", models.UUIDField(help_text="A hash of its channel and key.")),
                ("key", models.CharField(max_length=255)),
                ("code", models.CharField(default="", max_length=32)),
                ("detail", models.TextField(default="")),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="items",
                        to="ledger.batch",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.intent",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["batch", "id"], name="batch_order")],
                "constraints": [
                    models.UniqueConstraint(fields=("batch", "identity"), name="batch_items")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="permit",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None), ("used_at", None)),
                fields=("intent",),
                name="one_live_permit",
            ),
        ),
        migrations.AddConstraint(
            model_name="permit",
            constraint=models.CheckConstraint(
                condition=models.Q(("used_at", None), ("revoked_at", None), _connector="OR"),
                name="permit_ends_one_way",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("outcome", "accepted"), ("refused_recipients__isnull", False)),
                fields=["ended_at"],
                name="attempt_partly_refused",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("ended_at", None)),
                fields=["channel", "lease_until"],
                name="attempt_open",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("provider_id", ""), _negated=True),
                fields=["provider_id"],
                name="attempt_by_provider_id",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("intent", "number"), name="attempt_numbers"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                condition=models.Q(("permit__isnull", False)),
                fields=("permit",),
                name="permit_is_single_use",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("ended_at", None), ("outcome", "")),
                    models.Q(
                        ("ended_at__isnull", False),
                        ("outcome__in", ["accepted", "refused", "unknown"]),
                    ),
                    _connector="OR",
                ),
                name="ended_attempts_have_an_outcome",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("answered_at__isnull", False),
                    ("outcome__in", ["", "unknown"]),
                    _connector="OR",
                ),
                name="only_an_answer_is_proof",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(fields=["service", "id"], name="intent_by_service"),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(fields=["channel", "state", "id"], name="intent_by_state"),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("state", "queued")),
                fields=["channel", "due_at"],
                name="intent_due",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("in_doubt", True), ("state", "queued")),
                fields=["channel", "due_at"],
                name="intent_permitted",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False), ("state", "queued")),
                fields=["expires_at"],
                name="intent_expiring",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(
                    ("erased_at", None), ("in_doubt", False), ("settled_at__isnull", False)
                ),
                fields=["service", "settled_at"],
                name="intent_with_content",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("in_doubt", True)), fields=["twin_hash"], name="intent_twins"
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.UniqueConstraint(
                condition=models.Q(("holds_key", True)),
                fields=("channel", "key"),
                name="one_intent_per_live_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "state__in",
                        ["queued", "in_flight", "accepted", "failed", "unknown", "closed"],
                    )
                ),
                name="state_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("settled_at__isnull", False),
                        ("state__in", ("accepted", "failed", "closed")),
                    ),
                    models.Q(
                        models.Q(("state__in", ("accepted", "failed", "closed")), _negated=True),
                        ("settled_at__isnull", True),
                    ),
                    _connector="OR",
                ),
                name="settled_rows_say_when",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        (
                            "closed_reason__in",
                            ["cancelled", "expired", "abandoned", "handled_another_way"],
                        ),
                        ("state", "closed"),
                    ),
                    models.Q(models.Q(("state", "closed"), _negated=True), ("closed_reason", "")),
                    _connector="OR",
                ),
                name="closed_rows_say_why",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("in_doubt", False), ("state", "unknown"), _negated=True),
                    models.Q(
                        ("in_doubt", True), ("state__in", ["accepted", "failed"]), _negated=True
                    ),
                ),
                name="doubt_matches_state",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("erased_at", None),
                    ("state__in", ("accepted", "failed", "closed")),
                    _connector="OR",
                ),
                name="erased_rows_stay_settled",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("holds_key", True),
                    models.Q(("in_doubt", False), ("state__in", ("accepted", "failed", "closed"))),
                    _connector="OR",
                ),
                name="a_key_outlives_its_doubt",
            ),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["intent", "version"], name="history_of_intent"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["at", "id"], name="history_by_time"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(
                condition=models.Q(
                    ("event__in", ["recorded", "claimed", "accepted"]), _negated=True
                ),
                fields=["event", "at", "id"],
                name="history_of_note",
            ),
        ),
        migrations.AddConstraint(
            model_name="channel",
            constraint=models.CheckConstraint(
                condition=models.Q(("lease__gt", models.F("timeout"))), name="lease_outlasts_call"
            ),
        ),
        migrations.AddConstraint(
            model_name="channel",
            constraint=models.CheckConstraint(
                condition=models.Q(("duplicate_window__gte", datetime.timedelta(days=1))),
                name="duplicate_window_is_a_day_at_least",
            ),
        ),
        migrations.AddConstraint(
            model_name="batch",
            constraint=models.UniqueConstraint(fields=("service", "key"), name="batch_keys"),
        ),
        migrations.AlterUniqueTogether(
            name="servicerole",
            unique_together={("user", "permission", "content_object")},
        ),
    ]
