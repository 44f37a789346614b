from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0022_repeats"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="amount_at",
            field=models.TextField(
                db_default="", default="", help_text="A pointer into the payload."
            ),
        ),
        migrations.AddField(
            model_name="channel",
            name="approve_above",
            field=models.DecimalField(decimal_places=9, max_digits=27, null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="budget_actions",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="budget_amount",
            field=models.DecimalField(decimal_places=9, max_digits=27, null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="budget_per",
            field=models.DurationField(help_text="Empty means no budget.", null=True),
        ),
        migrations.AddField(
            model_name="channel",
            name="currency",
            field=models.CharField(db_default="", default="", max_length=3),
        ),
        migrations.AddField(
            model_name="channel",
            name="sole_sender",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Nothing else uses its provider's account.",
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="counted_at",
            field=models.DateTimeField(
                help_text="Its latest claim, from which it counts towards a budget.", null=True
            ),
        ),
        migrations.AddField(
            model_name="intent",
            name="units",
            field=models.DecimalField(
                decimal_places=9, help_text="Its payload's own amount.", max_digits=27, null=True
            ),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(("counted_at__isnull", False)),
                fields=["channel", "caller", "counted_at"],
                name="intent_counted",
            ),
        ),
    ]
