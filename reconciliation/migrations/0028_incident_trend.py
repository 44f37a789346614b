"""An index along which an incident's new cases are counted over time."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0027_model_names"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("incident__isnull", False)),
                fields=["incident", "opened_at"],
                name="case_of_incident_by_opening",
            ),
        ),
    ]
