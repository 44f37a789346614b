import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0021_standing"),
        ("reconciliation", "0021_stalled_alert"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        # The next migration fills the new table from these.
        migrations.RunSQL(
            "CREATE TABLE former_case AS TABLE reconciliation_case;"
            "CREATE TABLE former_failure AS TABLE reconciliation_failure"
        ),
        migrations.DeleteModel(name="Case"),
        migrations.CreateModel(
            name="Case",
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
                            ("unknown", "Unknown"),
                            ("failed", "Failed"),
                            ("approval", "Waits for approval"),
                            ("disputed", "Disputed"),
                            ("undone", "Undone"),
                            ("partly_refused", "Partly refused"),
                            ("awaiting_caller", "Awaiting its caller"),
                            ("discrepancy", "Discrepancy"),
                        ],
                        max_length=16,
                    ),
                ),
                ("opened_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("escalated_at", models.DateTimeField(null=True)),
                (
                    "escalate_after",
                    models.DateTimeField(
                        help_text="For a case that was handed back when it was already overdue.",
                        null=True,
                    ),
                ),
                ("held_until", models.DateTimeField(null=True)),
                (
                    "rejected_by",
                    models.TextField(
                        db_default="", default="", help_text="Who turned down a send."
                    ),
                ),
                ("closed_at", models.DateTimeField(db_index=True, null=True)),
                ("dismissed_at", models.DateTimeField(null=True)),
                ("dismissed_by", models.TextField(db_default="", default="")),
                ("dismissal_reason", models.TextField(db_default="", default="")),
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
                            (
                                "lost_caller",
                                "A caller stopped, or could not tell what came of its action",
                            ),
                            ("restored", "The database was restored from a backup"),
                        ],
                        db_default="",
                        default="",
                        max_length=16,
                    ),
                ),
                ("needed_a_person", models.BooleanField(db_default=False, default=False)),
            ],
        ),
        migrations.RenameField(
            model_name="plan",
            old_name="approval_credential",
            new_name="review_credential",
        ),
        migrations.RenameField(
            model_name="plan",
            old_name="approval_reason",
            new_name="review_reason",
        ),
        migrations.RenameField(
            model_name="plan",
            old_name="approved_at",
            new_name="reviewed_at",
        ),
        migrations.RenameField(model_name="plan", old_name="approved_by", new_name="reviewed_by"),
        migrations.AddField(
            model_name="decision",
            name="corrected",
            field=models.JSONField(
                help_text="The places of the wrong addresses among the mail's recipients.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="plan",
            name="reviewed_by",
            field=models.TextField(default="", help_text="Who ended the wait for approval."),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(
                choices=[
                    ("incident", "Incident"),
                    ("unacknowledged", "Incident not acknowledged"),
                    ("duplicate", "Duplicate"),
                    ("critical", "Critical case"),
                    ("paused", "Channel paused"),
                    ("stalled", "Channel cannot send"),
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
        migrations.AlterField(
            model_name="plan",
            name="status",
            field=models.CharField(
                choices=[
                    ("draft", "Preview"),
                    ("awaiting_approval", "Awaiting approval"),
                    ("running", "Running"),
                    ("paused", "Paused"),
                    ("done", "Done"),
                    ("cancelled", "Cancelled"),
                    ("rejected", "Rejected"),
                    ("lapsed", "Lapsed"),
                    ("withdrawn", "Withdrawn"),
                ],
                default="draft",
                max_length=20,
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("delivery__in", ["bounced", "failed"])),
                fields=["received_at"],
                name="notice_undelivered",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="channel",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="ledger.channel",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="incident",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cases",
                to="reconciliation.incident",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="intent",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cases",
                related_query_name="case",
                to="ledger.intent",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="owner",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cases",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="service",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="ledger.service",
            ),
        ),
        migrations.DeleteModel(
            name="Failure",
        ),
        migrations.DeleteModel(
            name="FailureRota",
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["incident", "intent"], name="case_of_incident"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["kind", "opened_at", "service"], name="case_by_opening"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("closed_at", None)),
                fields=["kind", "opened_at", "service"],
                name="case_by_age",
            ),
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
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(
                fields=("intent", "kind"), name="one_case_of_a_kind"
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None)), fields=("intent",), name="one_open_case"
            ),
        ),
    ]
