import django.db.models.deletion
from django.db import migrations, models

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0018_planner_decides"),
    ]

    operations = [
        migrations.CreateModel(
            name="Stall",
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
                ("last_at", models.DateTimeField()),
                ("failures", models.PositiveIntegerField()),
                ("cause", models.TextField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name="intent",
            name="intent_permitted",
        ),
        migrations.AddField(
            model_name="intent",
            name="put_off_from",
            field=models.DateTimeField(
                help_text="Its place in the queue, while it is put off because it cannot go.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("put_off_from__isnull", False)),
                fields=["twin_hash", "channel", "-in_doubt", "put_off_from"],
                name="intent_put_off",
            ),
        ),
        _sql.beside(__file__),
    ]
