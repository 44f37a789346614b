from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("ledger", "0006_one_action")]
    operations = [_sql.beside(__file__)]
