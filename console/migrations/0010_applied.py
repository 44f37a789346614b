from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("console", "0009_earlier_versions")]

    operations = [
        migrations.CreateModel(
            name="Applied",
            fields=[
                ("part", models.TextField(primary_key=True, serialize=False)),
                (
                    "through",
                    models.BigIntegerField(help_text="The audit log's last entry at the time."),
                ),
            ],
        ),
    ]
