from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [("ledger", "0008_any_action")]
    operations = [_sql.beside(__file__)]
