from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0020_kept_tally"),
    ]

    operations = [
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(
                choices=[
                    ("incident", "Incident"),
                    ("unacknowledged", "Incident not acknowledged"),
                    ("duplicate", "Duplicate"),
                    ("paused", "Channel paused"),
                    ("stalled", "Channel cannot send"),
                    ("backlog", "Growing backlog"),
                    ("overdue", "Overdue cases"),
                    ("slow", "Slow reconciliation"),
                    ("exhausted", "Retries exhausted"),
                    ("approvals", "Waiting for approval"),
                    ("repeats", "Unusual repeats"),
                    ("silent", "Silent worker"),
                ],
                max_length=16,
            ),
        ),
    ]
