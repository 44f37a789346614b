from django.db import migrations

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [
        ("console", "0001_initial"),
        ("reconciliation", "0002_gate"),
        ("auditlog", "0017_add_actor_email"),
    ]
    operations = [_sql.beside(__file__)]
