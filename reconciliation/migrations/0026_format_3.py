"""Format 3, as Django sees it. The console's migration of this name changes the tables."""

import django.contrib.postgres.functions
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0025_money"),
    ]

    operations = [
        # Their figures have another shape now, and a worker soon counts them again.
        migrations.RunSQL("DELETE FROM reconciliation_kepttally"),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("closed_at", None)),
                fields=["service", "kind", "owner"],
                name="case_to_count",
            ),
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AddField(
                    model_name="decision",
                    name="salt",
                    field=models.UUIDField(
                        db_default=django.contrib.postgres.functions.RandomUUID(), null=True
                    ),
                ),
                migrations.AddField(
                    model_name="evidence",
                    name="salt",
                    field=models.UUIDField(
                        db_default=django.contrib.postgres.functions.RandomUUID(), null=True
                    ),
                ),
                migrations.AddField(
                    model_name="pendingcallback",
                    name="intent_id",
                    field=models.UUIDField(help_text="To find a routine entry by.", null=True),
                ),
                migrations.AddField(
                    model_name="pendingerasure",
                    name="name",
                    field=models.TextField(
                        db_default="", help_text="To remove from what is typed until then."
                    ),
                ),
            ],
        ),
    ]
