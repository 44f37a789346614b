from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0005_plain_names"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="intent",
            name="intent_twins",
        ),
        migrations.AddField(
            model_name="channel",
            name="is_reserved",
            field=models.BooleanField(db_default=False, help_text="Only Onceward submits to it."),
        ),
        migrations.AddField(
            model_name="intent",
            name="bars_twins",
            field=models.BooleanField(
                db_default=False,
                help_text="It was sent again, or found accepted after failing. Its caller may not know.",
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="follows",
            field=models.UUIDField(
                help_text="A twin that the caller knowingly repeats.", null=True
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="withdrawn_through",
            field=models.PositiveIntegerField(
                db_default=0, help_text="Attempts up to this number no longer prove an acceptance."
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("twin_hash", ""), _negated=True),
                fields=["twin_hash"],
                name="intent_twins",
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(
                    models.Q(("twin_hash", ""), _negated=True),
                    models.Q(
                        ("state", "in_flight"),
                        ("in_doubt", True),
                        ("bars_twins", True),
                        _connector="OR",
                    ),
                ),
                fields=["twin_hash"],
                name="intent_twins_in_the_way",
            ),
        ),
    ]
