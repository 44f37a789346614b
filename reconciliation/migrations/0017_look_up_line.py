from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0015_network"),
        ("reconciliation", "0016_pages"),
    ]

    operations = [
        migrations.AddField(
            model_name="lookup",
            name="has_failed",
            field=models.BooleanField(db_default=False, help_text="The last one got no answer."),
        ),
        migrations.AddIndex(
            model_name="lookup",
            index=models.Index(
                fields=["channel", "-was_asked_for", "done", "due_at"], name="look_up_in_line"
            ),
        ),
    ]
