from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0011_unanswered"),
    ]

    operations = [
        migrations.AddField(
            model_name="flow",
            name="refusals_in_a_row",
            field=models.PositiveIntegerField(db_default=0, help_text="Of its credentials."),
        ),
    ]
