import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0017_by_amount"),
        ("reconciliation", "0017_look_up_line"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name="case",
            name="incident",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="cases",
                to="reconciliation.incident",
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["incident", "intent"], name="case_of_incident"),
        ),
    ]
