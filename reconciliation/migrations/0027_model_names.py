"""New names for two models. Their tables keep the old ones, which the triggers use."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0026_format_3"),
    ]

    operations = [
        migrations.AlterModelTable("notice", "reconciliation_notice"),
        migrations.AlterModelTable("page", "reconciliation_page"),
        migrations.RenameModel("Notice", "ReceivedEvent"),
        migrations.RenameModel("Page", "PagerDutyAlert"),
        migrations.AlterField(
            model_name="receivedevent",
            name="intent",
            field=models.ForeignKey(
                null=True,
                on_delete=models.PROTECT,
                related_name="received_events",
                to="ledger.intent",
            ),
        ),
    ]
