from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("console", "0007_invitations")]

    operations = [
        migrations.AddField(
            model_name="unsealed",
            name="later_ids",
            field=ArrayField(models.BigIntegerField(), db_default=[]),
        ),
        _sql.beside(__file__),
    ]
