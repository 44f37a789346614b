from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0025_earlier_key_from"),
    ]

    operations = [
        migrations.AddField(
            model_name="flow",
            name="may_hold_repeats",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="It has not resumed since a restore forgot keys.",
            ),
        ),
        migrations.RunSQL(
            "UPDATE ledger_flow SET may_hold_repeats = true WHERE pause_reason = "
            "'The database was restored. Keys newer than the backup are forgotten.'"
        ),
    ]
