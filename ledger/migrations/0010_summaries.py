from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0009_any_action_gate"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="look_here",
            field=models.TextField(db_default="", help_text="A link to the provider's log."),
        ),
        migrations.AddField(
            model_name="intent",
            name="amount",
            field=models.DecimalField(decimal_places=9, max_digits=27, null=True),
        ),
        migrations.AddField(
            model_name="intent",
            name="currency",
            field=models.CharField(db_default="", max_length=3),
        ),
        migrations.AddField(
            model_name="intent",
            name="gist_is_content",
            field=models.BooleanField(
                db_default=False, help_text="The summary or the amount was taken from the payload."
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="summary",
            field=models.TextField(db_default=""),
        ),
    ]
