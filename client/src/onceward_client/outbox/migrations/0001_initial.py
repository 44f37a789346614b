import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Row",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("refused", "Refused"),
                            ("handed_over", "Handed Over"),
                        ],
                        default="waiting",
                        max_length=12,
                    ),
                ),
                ("channel", models.CharField(max_length=255)),
                (
                    "submission",
                    models.TextField(help_text="As JSON. Emptied once it is handed over."),
                ),
                ("size", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("handed_over_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "intent",
                    models.CharField(default="", help_text="Its id in Onceward.", max_length=36),
                ),
                ("problem", models.TextField(default="")),
            ],
            options={
                "verbose_name": "outbox row",
                "indexes": [models.Index(fields=["state", "id"], name="onceward_outbox_by_state")],
            },
        ),
    ]
