import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("console", "0004_token_makers"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="channel_ids",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                help_text="Empty means all.",
                null=True,
                size=None,
            ),
        ),
    ]
