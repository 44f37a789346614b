from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0013_plans"),
    ]

    operations = [
        migrations.AddField(
            model_name="evidence",
            name="probable_id",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="evidence",
            name="resemblance",
            field=models.CharField(
                choices=[
                    ("probable", "Probable match, for a person to confirm"),
                    ("contested", "Like a line, but not a probable match"),
                    ("out_of_sight", "The file could not have shown it"),
                ],
                db_default="",
                default="",
                max_length=16,
            ),
        ),
    ]
