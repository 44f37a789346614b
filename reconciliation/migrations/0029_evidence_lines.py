from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0028_incident_trend"),
    ]

    operations = [
        migrations.AddField(
            model_name="evidence",
            name="lines",
            field=models.TextField(
                db_default="", help_text="Where an imported file speaks of the row."
            ),
        ),
    ]
