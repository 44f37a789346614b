import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reconciliation", "0005_plain_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                (
                    "evidence",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="reconciliation.evidence",
                    ),
                ),
                ("reason", models.TextField()),
                ("withdrawn_by", models.TextField()),
                (
                    "withdrawn_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
            ],
        ),
        migrations.AddField(
            model_name="decision",
            name="credential",
            field=models.JSONField(
                db_default={}, default=dict, help_text="What the decider acted with."
            ),
        ),
        migrations.AddField(
            model_name="decision",
            name="review_credential",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="evidence",
            name="file",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="evidence",
                to="reconciliation.import",
            ),
        ),
        migrations.AddField(
            model_name="import",
            name="withdrawal_reason",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="import",
            name="withdrawn_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="import",
            name="withdrawn_by",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="incident",
            name="is_retracted",
            field=models.BooleanField(db_default=False, help_text="Its evidence was withdrawn."),
        ),
        migrations.AddField(
            model_name="plan",
            name="approval_credential",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="plan",
            name="credential",
            field=models.JSONField(
                db_default={}, default=dict, help_text="What it was submitted with."
            ),
        ),
    ]
