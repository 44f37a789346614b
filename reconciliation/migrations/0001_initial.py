import datetime

import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Alerting",
            fields=[
                (
                    "service",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="ledger.service",
                    ),
                ),
                (
                    "routes",
                    models.JSONField(
                        default=list, help_text="Tried in order: channel, format, from, to."
                    ),
                ),
                ("backlog", models.PositiveIntegerField(default=25)),
                ("slow_after", models.DurationField(default=datetime.timedelta(seconds=14400))),
            ],
        ),
        migrations.CreateModel(
            name="LookUpTurn",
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
                ("free_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Nonce",
            fields=[
                ("signature", models.CharField(max_length=128, primary_key=True, serialize=False)),
                ("event_sha256", models.CharField(max_length=64)),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="Rota",
            fields=[
                (
                    "service",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="ledger.service",
                    ),
                ),
                ("turns", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Untold",
            fields=[
                (
                    "history",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="ledger.history",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Callback",
            fields=[
                (
                    "service",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="ledger.service",
                    ),
                ),
                (
                    "channel",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, to="ledger.channel"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Evidence",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("after_attempt", models.PositiveIntegerField()),
                (
                    "finding",
                    models.CharField(
                        choices=[
                            ("accepted", "Accepted"),
                            ("not_accepted", "Proven not accepted"),
                            ("nothing_found", "Nothing found"),
                            ("inconclusive", "Inconclusive"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("person", "A person's check"),
                            ("import", "An imported file"),
                            ("late_answer", "Late answer"),
                            ("look_up", "Look-up"),
                            ("event", "Provider event"),
                        ],
                        max_length=16,
                    ),
                ),
                ("source", models.TextField()),
                ("note", models.TextField()),
                ("provider_id", models.TextField(default="")),
                (
                    "several_matches",
                    models.BooleanField(default=False, help_text="Each bears the row's tag."),
                ),
                ("recorded_by", models.TextField()),
                (
                    "recorded_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="evidence",
                        to="ledger.intent",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "version",
                    models.PositiveIntegerField(help_text="Of the row, as the decider saw it."),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("mark_accepted", "Mark accepted"),
                            ("mark_failed", "Mark failed"),
                            ("replay", "Replay under the same key"),
                            ("resend_at_risk", "Resend at risk"),
                            ("hold", "Hold"),
                            ("close", "Close without sending"),
                            ("reopen", "Reopen"),
                            ("replace", "Send to another address"),
                        ],
                        max_length=16,
                    ),
                ),
                ("reason", models.TextField()),
                ("decided_by", models.TextField()),
                (
                    "decided_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("needs_approval", models.BooleanField()),
                ("hold_until", models.DateTimeField(null=True)),
                ("closed_reason", models.CharField(default="", max_length=32)),
                ("replace_to", models.TextField(default="")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("applied", "Applied"),
                            ("awaiting_approval", "Awaiting approval"),
                            ("rejected", "Rejected"),
                            ("lapsed", "Lapsed"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "reviewed_by",
                    models.TextField(default="", help_text="Who ended the wait for approval."),
                ),
                ("reviewed_at", models.DateTimeField(null=True)),
                ("review_reason", models.TextField(default="")),
                (
                    "intent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="ledger.intent",
                    ),
                ),
                (
                    "evidence",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="reconciliation.evidence",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Import",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("filename", models.TextField()),
                ("sha256", models.CharField(max_length=64)),
                ("content", models.BinaryField(null=True)),
                ("uploaded_by", models.TextField()),
                (
                    "uploaded_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("applied_at", models.DateTimeField(null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="ledger.channel"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("outage", "Outage"),
                            ("duplicate", "Duplicate"),
                            ("wrongly_failed", "Accepted after being marked failed"),
                        ],
                        max_length=16,
                    ),
                ),
                ("summary", models.TextField()),
                (
                    "opened_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("cause", models.CharField(default="", max_length=16)),
                ("last_case_at", models.DateTimeField(null=True)),
                ("acknowledged_by", models.TextField(default="")),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="ledger.channel"
                    ),
                ),
                (
                    "decision",
                    models.ForeignKey(
                        help_text="The decision that let it happen.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="reconciliation.decision",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="incidents",
                        to="ledger.intent",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="ledger.service"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Case",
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
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("no_answer", "The provider did not answer"),
                            (
                                "unclear_answer",
                                "The provider answered with errors that prove nothing",
                            ),
                            ("lost_worker", "A worker stopped during its calls"),
                            ("restored", "The database was restored from a backup"),
                        ],
                        max_length=16,
                    ),
                ),
                ("opened_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("escalated_at", models.DateTimeField(null=True)),
                ("held_until", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(db_index=True, null=True)),
                ("needed_a_person", models.BooleanField(default=False)),
                (
                    "disregard_evidence_through",
                    models.BigIntegerField(
                        default=0,
                        help_text="The evidence behind an acceptance that an owner took back.",
                    ),
                ),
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
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="cases",
                        to=settings.AUTH_USER_MODEL,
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
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="cases",
                        to="reconciliation.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LookUp",
            fields=[
                (
                    "intent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="look_up",
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                ("due_at", models.DateTimeField()),
                (
                    "was_asked_for",
                    models.BooleanField(default=False, help_text="A person pressed Check now."),
                ),
                ("done", models.PositiveIntegerField(default=0)),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("event_id", models.CharField(max_length=255)),
                ("kind", models.CharField(max_length=255)),
                ("delivery", models.CharField(max_length=16)),
                ("provider_id", models.CharField(max_length=255)),
                ("recipient", models.CharField(max_length=320)),
                ("occurred_at", models.DateTimeField()),
                (
                    "received_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="notices",
                        to="ledger.intent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_by", models.TextField()),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("list_sha256", models.CharField(max_length=64)),
                ("needs_second_person", models.BooleanField()),
                ("reason", models.TextField(default="")),
                ("sends_per_second", models.FloatField(default=20)),
                ("approved_by", models.TextField(default="")),
                ("approved_at", models.DateTimeField(null=True)),
                ("approval_reason", models.TextField(default="")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("draft", "Preview"),
                            ("awaiting_approval", "Awaiting approval"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("done", "Done"),
                            ("cancelled", "Cancelled"),
                            ("rejected", "Rejected"),
                        ],
                        default="draft",
                        max_length=20,
                    ),
                ),
                ("status_reason", models.TextField(default="")),
                (
                    "run_through",
                    models.PositiveIntegerField(
                        default=0, help_text="The last place of this stage."
                    ),
                ),
                (
                    "errors_seen",
                    models.PositiveIntegerField(default=0, help_text="When a person last went on."),
                ),
                ("next_send_at", models.DateTimeField(null=True)),
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="plans",
                        to="reconciliation.incident",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="ledger.service"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="decision",
            name="plan",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="decisions",
                to="reconciliation.plan",
            ),
        ),
        migrations.CreateModel(
            name="PlanItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                (
                    "step",
                    models.CharField(
                        choices=[
                            ("mark_accepted", "Mark accepted"),
                            ("fail_and_retry", "Mark failed, then retry"),
                            ("mark_failed", "Mark failed"),
                            ("replay", "Replay under the same key"),
                            ("resend_at_risk", "Resend at risk"),
                            ("close", "Close without sending"),
                            ("retry", "Retry failed rows"),
                        ],
                        help_text="Empty if skipped in the preview.",
                        max_length=16,
                    ),
                ),
                ("place", models.PositiveIntegerField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("done", "Done"), ("skipped", "Skipped")],
                        max_length=8,
                    ),
                ),
                ("why_skipped", models.TextField(default="")),
                (
                    "intent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.intent",
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="items",
                        to="reconciliation.plan",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Replacement",
            fields=[
                (
                    "original",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="replaced_by",
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                (
                    "decision",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, to="reconciliation.decision"
                    ),
                ),
                (
                    "intent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="replaces",
                        to="ledger.intent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("incident", "Incident"),
                            ("unacknowledged", "Incident not acknowledged"),
                            ("duplicate", "Duplicate"),
                            ("paused", "Channel paused"),
                            ("backlog", "Growing backlog"),
                            ("overdue", "Overdue cases"),
                            ("slow", "Slow reconciliation"),
                            ("exhausted", "Retries exhausted"),
                            ("approvals", "Waiting for approval"),
                            ("repeats", "Unusual repeats"),
                            ("silent", "Silent worker"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "about",
                    models.TextField(help_text="Tells this condition from others of its kind."),
                ),
                ("summary", models.TextField()),
                ("path", models.TextField()),
                (
                    "opened_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("resolved_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.channel"
                    ),
                ),
                (
                    "folded_into",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="reconciliation.alert",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.intent",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="ledger.service"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("resolved_at", None)),
                        fields=("service", "kind", "about"),
                        name="alert_once",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="evidence",
            index=models.Index(
                condition=models.Q(("provider_id", ""), _negated=True),
                fields=["provider_id"],
                name="evidence_by_provider_id",
            ),
        ),
        migrations.AddConstraint(
            model_name="incident",
            constraint=models.UniqueConstraint(
                condition=models.Q(("intent__isnull", False)),
                fields=("intent", "kind"),
                name="one_incident_of_a_kind_per_intent",
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["opened_at"], name="case_by_opening"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("closed_at", None)),
                fields=["due_at", "intent"],
                name="case_open",
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("closed_at", None), ("escalated_at", None)),
                fields=["due_at"],
                name="case_to_escalate",
            ),
        ),
        migrations.AddIndex(
            model_name="lookup",
            index=models.Index(fields=["due_at"], name="look_up_due"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("intent", None)),
                fields=["provider_id"],
                name="notice_unmatched",
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(fields=("channel", "event_id"), name="event_once"),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "awaiting_approval")),
                fields=("intent",),
                name="one_request_awaits_approval",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("reason", ""), _negated=True),
                    models.Q(("decided_by", ""), _negated=True),
                ),
                name="decisions_say_who_and_why",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("evidence__isnull", False),
                    ("action__in", ["hold", "reopen", "replace"]),
                    _connector="OR",
                ),
                name="decisions_cite_evidence",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("needs_approval", True), ("status", "applied"), _negated=True),
                    models.Q(
                        models.Q(("reviewed_by", ""), _negated=True),
                        models.Q(("reviewed_by", models.F("decided_by")), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="approval_takes_a_second_person",
            ),
        ),
        migrations.AddIndex(
            model_name="planitem",
            index=models.Index(
                condition=models.Q(("outcome", "waiting")),
                fields=["plan", "place"],
                name="plan_next",
            ),
        ),
        migrations.AddConstraint(
            model_name="planitem",
            constraint=models.UniqueConstraint(fields=("plan", "place"), name="plan_places"),
        ),
    ]
