from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0020_provider_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="intent",
            name="disregard_evidence_through",
            field=models.BigIntegerField(
                db_default=0,
                help_text="Evidence up to this id came before a reopening or a restore.",
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="refusal_was_handed",
            field=models.BooleanField(
                db_default=False,
                help_text="A door told its caller that it failed, so nobody retries it.",
            ),
        ),
    ]
