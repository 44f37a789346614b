import datetime

import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.functions.text
from django.db import migrations, models

KEEP_NOTES = r"""
    SET CONSTRAINTS ALL IMMEDIATE;
    INSERT INTO ledger_owedanswer (intent_id, awaited_until)
    SELECT intent_id, max(awaited_until) FROM ledger_unanswered GROUP BY intent_id;
    INSERT INTO ledger_alias (channel_id, key, intent_id, is_presumed_retry)
    SELECT DISTINCT ON (n.channel_id, n.key) n.channel_id, n.key, n.intent_id, false
    FROM ledger_unanswered n JOIN ledger_intent i ON i.id = n.intent_id
    WHERE n.key <> i.key AND n.key !~ '^content\d:' ORDER BY n.channel_id, n.key, n.id DESC;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0021_standing"),
        # Its gate reads the table that this removes.
        ("reconciliation", "0023_one_case_gate"),
    ]

    operations = [
        migrations.CreateModel(
            name="Alias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                (
                    "is_presumed_retry",
                    models.BooleanField(help_text="Its row had no answer yet, or had given none."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OwedAnswer",
            fields=[
                (
                    "intent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                (
                    "awaited_until",
                    models.DateTimeField(
                        help_text="Until then a door may still hand the outcome to its caller.",
                        null=True,
                    ),
                ),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="intent",
            name="closed_rows_say_why",
        ),
        migrations.RemoveIndex(
            model_name="intent",
            name="intent_twins",
        ),
        migrations.AddField(
            model_name="channel",
            name="look_alikes",
            field=models.CharField(
                choices=[
                    ("ask", "Ask a person"),
                    ("repeat", "Answer it as a repeat"),
                    ("send", "Send it"),
                ],
                db_default="ask",
                default="ask",
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="awaits",
            field=models.CharField(
                choices=[
                    ("look_alike", "It looks like an earlier row"),
                    ("amount", "Its amount needs approval"),
                    ("budget", "It is past its caller's budget"),
                ],
                db_default="",
                default="",
                help_text="Why it waits for approval, or did until it was closed.",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="content_hash",
            field=models.CharField(
                help_text="What a look-alike shares, if not its fingerprint.",
                max_length=64,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="is_second",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="A person said that it is a second action.",
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="resembles",
            field=models.UUIDField(
                help_text="The earlier row that it is asked about, waits behind or stands in for.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="suppression",
            name="is_look_alike",
            field=models.BooleanField(
                db_default=False, help_text="It had the row's content, and not its name."
            ),
        ),
        migrations.AlterField(
            model_name="attempt",
            name="stage",
            field=models.CharField(
                choices=[
                    ("not_started", "Stopped before connecting"),
                    ("connecting", "Stopped while connecting"),
                    ("signing_in", "Stopped while signing in"),
                    ("envelope", "Stopped before the message itself"),
                    ("sending", "Stopped while sending"),
                    ("awaiting_reply", "Sent in full, with no readable reply"),
                    ("answered", "Sent and answered"),
                    ("own_error", "Answered with an error"),
                    ("unreported", "The worker did not say how far it got"),
                ],
                db_default="",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="channel",
            name="repeat_within",
            field=models.DurationField(help_text="Empty means 20 hours.", null=True),
        ),
        migrations.AlterField(
            model_name="intent",
            name="closed_reason",
            field=models.CharField(
                choices=[
                    ("cancelled", "Cancelled"),
                    ("expired", "Expired"),
                    ("abandoned", "Abandoned"),
                    ("handled_another_way", "Handled another way"),
                    ("declined", "Declined"),
                    ("same_action", "The same action as an earlier row"),
                ],
                db_default="",
                max_length=32,
            ),
        ),
        migrations.AlterField(
            model_name="intent",
            name="follows",
            field=models.UUIDField(help_text="A row that the caller knowingly repeats.", null=True),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                models.F("service"),
                django.db.models.functions.text.Left(
                    django.db.models.functions.comparison.Coalesce("content_hash", "fingerprint"),
                    16,
                ),
                models.F("id"),
                name="intent_by_content",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("twin_hash", ""), _negated=True),
                fields=["twin_hash", "settled_at"],
                name="intent_twins",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("awaits", ""),
                    models.Q(
                        ("due_at", datetime.datetime(9999, 1, 1, 0, 0, tzinfo=datetime.UTC)),
                        ("in_doubt", False),
                        ("state", "queued"),
                    ),
                    ("state__in", ["closed", "accepted"]),
                    _connector="OR",
                ),
                name="nothing_goes_before_its_approval",
            ),
        ),
        migrations.AddConstraint(
            model_name="intent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        (
                            "closed_reason__in",
                            [
                                "cancelled",
                                "expired",
                                "abandoned",
                                "handled_another_way",
                                "declined",
                                "same_action",
                            ],
                        ),
                        ("state", "closed"),
                    ),
                    models.Q(models.Q(("state", "closed"), _negated=True), ("closed_reason", "")),
                    _connector="OR",
                ),
                name="closed_rows_say_why",
            ),
        ),
        migrations.AddField(
            model_name="alias",
            name="channel",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="ledger.channel",
            ),
        ),
        migrations.AddField(
            model_name="alias",
            name="intent",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="ledger.intent",
            ),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(fields=("channel", "key"), name="one_alias_per_key"),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_presumed_retry", True)),
                fields=("intent",),
                name="one_further_key",
            ),
        ),
        migrations.RunSQL(KEEP_NOTES),
        migrations.DeleteModel(name="Unanswered"),
    ]
