from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("console", "0001_initial"),
        ("ledger", "0002_gate"),
        ("auditlog", "0017_add_actor_email"),
    ]
    operations = [
        migrations.RunSQL(
            "CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON auditlog_logentry "
            "FOR EACH STATEMENT EXECUTE FUNCTION onceward_never()"
        )
    ]
