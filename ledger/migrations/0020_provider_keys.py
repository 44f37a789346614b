from django.db import migrations, models

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0019_bounded_claims"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="key_since",
            field=models.PositiveIntegerField(
                db_default=1,
                help_text="The first attempt that carried its provider key. The gate sets it.",
            ),
        ),
        _sql.beside(__file__),
    ]
