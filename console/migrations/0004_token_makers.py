from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("console", "0003_one_action")]

    # The audit trail knows who made each token in the browser.
    operations = [
        migrations.RunSQL(
            """
            UPDATE console_token t SET made_by_id = entry.actor_id
            FROM auditlog_logentry entry JOIN django_content_type c ON c.id = content_type_id
            WHERE (c.app_label, c.model, action) = ('console', 'token', 0) AND object_id = t.id
            """
        )
    ]
