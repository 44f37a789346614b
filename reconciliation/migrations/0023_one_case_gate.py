from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("reconciliation", "0022_one_case")]

    operations = [_sql.beside(__file__)]
