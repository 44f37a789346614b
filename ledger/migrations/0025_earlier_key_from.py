from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0024_format_3"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="earlier_key_from",
            field=models.JSONField(
                db_default=[],
                default=list,
                help_text="Each earlier `key_from` that may have named a row.",
            ),
        ),
    ]
