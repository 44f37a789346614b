import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0010_summaries"),
    ]

    operations = [
        migrations.CreateModel(
            name="Unanswered",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        help_text="The request's, which may not be the row's.", max_length=255
                    ),
                ),
                ("content_key", models.CharField(max_length=80)),
                (
                    "awaited_until",
                    models.DateTimeField(
                        help_text="Its caller may be answered until then. Empty once it was not.",
                        null=True,
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.channel",
                    ),
                ),
                (
                    "intent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.intent",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["channel", "content_key"], name="unanswered_by_content"),
                    models.Index(fields=["channel", "key"], name="unanswered_by_key"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("intent", "key"), name="unanswered_once_per_key"
                    )
                ],
            },
        ),
    ]
