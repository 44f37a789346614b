from django.db import migrations, models

SKIP_WHAT_WAS_REJECTED = """
    UPDATE reconciliation_planitem SET outcome = 'skipped', why_skipped = 'The plan was rejected.'
    WHERE outcome = 'waiting'
      AND plan_id IN (SELECT id FROM reconciliation_plan WHERE status = 'rejected')
"""


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0012_failures"),
    ]

    operations = [
        migrations.AddField(
            model_name="plan",
            name="closed_reason",
            field=models.CharField(db_default="abandoned", default="abandoned", max_length=32),
        ),
        migrations.AddIndex(
            model_name="planitem",
            index=models.Index(fields=["intent"], name="plan_items_of_intent"),
        ),
        migrations.RunSQL(SKIP_WHAT_WAS_REJECTED),
    ]
