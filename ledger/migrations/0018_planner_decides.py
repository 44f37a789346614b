from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("ledger", "0017_by_amount")]

    operations = [_sql.beside(__file__)]
