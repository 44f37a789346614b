import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0023_money"),
        ("reconciliation", "0024_repeats"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DailyComparison",
            fields=[
                (
                    "channel",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ledger.channel",
                    ),
                ),
                ("since", models.DateTimeField()),
                ("through", models.DateTimeField()),
                ("next_at", models.DateTimeField()),
                (
                    "problem",
                    models.TextField(default="", help_text="Why the latest one could not be made."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Listing",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("line", models.PositiveIntegerField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="import",
            name="comparison",
            field=models.JSONField(help_text="Its figures, once it is recorded.", null=True),
        ),
        migrations.AddField(
            model_name="import",
            name="is_listed",
            field=models.BooleanField(db_default=False, help_text="Read from the provider's API."),
        ),
        migrations.AddField(
            model_name="import",
            name="progress",
            field=models.TextField(db_default="", help_text="How far its reading has got."),
        ),
        migrations.AlterField(
            model_name="case",
            name="intent",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cases",
                related_query_name="case",
                to="ledger.intent",
            ),
        ),
        migrations.CreateModel(
            name="Discrepancy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "identity",
                    models.CharField(help_text="The same in every comparison.", max_length=64),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("twice", "Done twice"),
                            ("amount_differs", "The amount differs"),
                            ("undone", "Failed at the provider"),
                            ("not_at_provider", "Not at the provider"),
                            ("not_in_ledger", "Not in the ledger"),
                        ],
                        max_length=16,
                    ),
                ),
                ("words", models.TextField()),
                ("provider_id", models.TextField(default="")),
                (
                    "at",
                    models.DateTimeField(
                        help_text="Of the provider's line, or else of the row.", null=True
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=9, max_digits=27, null=True)),
                ("currency", models.CharField(default="", max_length=3)),
                ("ledger_amount", models.DecimalField(decimal_places=9, max_digits=27, null=True)),
                ("ledger_currency", models.CharField(default="", max_length=3)),
                (
                    "found_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("needs_a_case", models.BooleanField(default=True)),
                (
                    "is_retracted",
                    models.BooleanField(default=False, help_text="Its imports were all withdrawn."),
                ),
                ("explained_at", models.DateTimeField(null=True)),
                ("explained_by", models.TextField(default="")),
                ("explanation", models.TextField(default="")),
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
                        related_name="discrepancies",
                        to="ledger.intent",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="case",
            name="discrepancy",
            field=models.OneToOneField(
                help_text="What it is about, if it has no row.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="reconciliation.discrepancy",
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("discrepancy", None), ("intent__isnull", False)),
                    models.Q(
                        ("discrepancy__isnull", False), ("intent", None), ("kind", "discrepancy")
                    ),
                    _connector="OR",
                ),
                name="a_case_has_one_subject",
            ),
        ),
        migrations.AddField(
            model_name="listing",
            name="discrepancy",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="listings",
                to="reconciliation.discrepancy",
            ),
        ),
        migrations.AddField(
            model_name="listing",
            name="file",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="listings",
                to="reconciliation.import",
            ),
        ),
        migrations.AddIndex(
            model_name="discrepancy",
            index=models.Index(
                condition=models.Q(
                    ("explained_at", None), ("is_retracted", False), ("needs_a_case", True)
                ),
                fields=["channel", "at"],
                name="discrepancy_unexplained",
            ),
        ),
        migrations.AddConstraint(
            model_name="discrepancy",
            constraint=models.UniqueConstraint(
                fields=("channel", "identity"), name="one_of_each_discrepancy"
            ),
        ),
        _sql.beside(__file__),
    ]
