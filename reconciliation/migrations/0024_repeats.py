from django.db import migrations, models

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0022_repeats"),
        ("reconciliation", "0023_one_case_gate"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="decision",
            name="decisions_cite_evidence",
        ),
        migrations.AlterField(
            model_name="case",
            name="cause",
            field=models.CharField(
                choices=[
                    ("no_answer", "The provider did not answer"),
                    ("unclear_answer", "The provider answered with errors that prove nothing"),
                    ("lost_worker", "A worker stopped during its calls"),
                    ("lost_caller", "A caller stopped, or could not tell what came of its action"),
                    ("own_error", "What a caller called answered with an error"),
                    ("restored", "The database was restored from a backup"),
                ],
                db_default="",
                default="",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="action",
            field=models.CharField(
                choices=[
                    ("mark_accepted", "Mark accepted"),
                    ("mark_failed", "Mark failed"),
                    ("replay", "Replay under the same key"),
                    ("resend_at_risk", "Resend at risk"),
                    ("hold", "Hold"),
                    ("close", "Close without sending"),
                    ("reopen", "Reopen"),
                    ("replace", "Send to another address"),
                    ("release", "Release"),
                    ("decline", "Decline"),
                    ("same_action", "Close as the same action"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("evidence__isnull", False),
                    (
                        "action__in",
                        ["hold", "reopen", "replace", "release", "decline", "same_action"],
                    ),
                    _connector="OR",
                ),
                name="decisions_cite_evidence",
            ),
        ),
        _sql.beside(__file__),
    ]
