import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from ledger.migrations import _sql


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0012_credentials"),
        ("reconciliation", "0011_inbox"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="FailureRota",
            fields=[
                (
                    "service",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="ledger.service",
                    ),
                ),
                ("turns", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Failure",
            fields=[
                (
                    "intent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                ("opened_at", models.DateTimeField()),
                (
                    "closed_at",
                    models.DateTimeField(help_text="When it stopped being work.", null=True),
                ),
                ("dismissed_at", models.DateTimeField(null=True)),
                ("dismissed_by", models.TextField(default="")),
                ("reason", models.TextField(default="", help_text="Why it was dismissed.")),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.channel",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.service",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("closed_at", None)),
                        fields=["intent"],
                        name="failure_open",
                    ),
                    models.Index(
                        condition=models.Q(("closed_at", None)),
                        fields=["owner", "intent"],
                        name="failure_by_owner",
                    ),
                    models.Index(
                        condition=models.Q(("closed_at", None)),
                        fields=["channel"],
                        name="failure_by_channel",
                    ),
                ],
            },
        ),
        _sql.beside(__file__),
    ]
