from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0015_network"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="reuse_connections",
            field=models.BooleanField(help_text="Empty means unless critical.", null=True),
        ),
    ]
