from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0007_one_action_gate"),
    ]

    operations = [
        migrations.AlterField(
            model_name="case",
            name="cause",
            field=models.CharField(
                choices=[
                    ("no_answer", "The provider did not answer"),
                    ("unclear_answer", "The provider answered with errors that prove nothing"),
                    ("lost_worker", "A worker stopped during its calls"),
                    ("lost_caller", "A caller stopped, or could not tell what came of its action"),
                    ("restored", "The database was restored from a backup"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="evidence",
            name="origin",
            field=models.CharField(
                choices=[
                    ("person", "A person's check"),
                    ("import", "An imported file"),
                    ("late_answer", "Late answer"),
                    ("look_up", "Look-up"),
                    ("event", "Provider event"),
                    ("caller", "The caller's own records"),
                ],
                max_length=16,
            ),
        ),
    ]
