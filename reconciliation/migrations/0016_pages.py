import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0015_network"),
        ("reconciliation", "0015_pending_erasures"),
    ]

    operations = [
        migrations.CreateModel(
            name="Page",
            fields=[
                ("dedup_key", models.UUIDField(primary_key=True, serialize=False)),
                ("is_open", models.BooleanField(default=True)),
                (
                    "repeats",
                    models.PositiveIntegerField(default=0, help_text="Of an event that was lost."),
                ),
                (
                    "alert",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="reconciliation.alert",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.intent",
                    ),
                ),
            ],
        ),
    ]
