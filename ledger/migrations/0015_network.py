from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0014_setting_up"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="proxy",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="intent",
            name="traceparent",
            field=models.CharField(db_default="", max_length=55),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False)),
                fields=["ended_at"],
                name="attempt_ended",
            ),
        ),
    ]
