from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0016_reuse_connections"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("amount__isnull", False)),
                fields=["amount", "id"],
                name="intent_by_amount",
            ),
        ),
    ]
