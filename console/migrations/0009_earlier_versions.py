from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("console", "0008_unsealed_lists")]

    operations = [_sql.beside(__file__)]
