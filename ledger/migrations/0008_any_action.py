from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0007_one_action_gate"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="claim_sha256",
            field=models.CharField(db_default="", help_text="Of a caller's claim.", max_length=64),
        ),
        migrations.AddField(
            model_name="channel",
            name="description",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="channel",
            name="key_from",
            field=models.JSONField(
                db_default=[], default=list, help_text="Pointers into the payload."
            ),
        ),
        migrations.AddField(
            model_name="channel",
            name="repeat_within",
            field=models.DurationField(help_text="Empty means the duplicate window.", null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="sensitive",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="intent",
            name="is_sensitive",
            field=models.BooleanField(db_default=False, help_text="As its channel was then."),
        ),
    ]
