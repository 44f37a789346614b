from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("reconciliation", "0018_cases_of_incident")]

    operations = [_sql.beside(__file__)]
