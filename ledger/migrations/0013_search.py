import django.db.models.deletion
from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import migrations, models

from ledger.migrations import _old_rows, _sql


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0012_credentials"),
    ]

    operations = [
        _sql.beside(__file__),
        migrations.CreateModel(
            name="SearchText",
            fields=[
                (
                    "intent",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="search_text",
                        serialize=False,
                        to="ledger.intent",
                    ),
                ),
                (
                    "labels",
                    models.TextField(
                        help_text="What anyone who sees the row sees. The reference first."
                    ),
                ),
                (
                    "content",
                    models.TextField(help_text="What came from the payload. The Message-ID first."),
                ),
                ("is_indexed", models.BooleanField(db_default=False)),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="ledger.channel",
                    ),
                ),
            ],
        ),
        migrations.RunPython(_old_rows.describe),
        migrations.AddIndex(
            model_name="searchtext",
            index=GinIndex(
                models.Func(
                    "labels",
                    "content",
                    function="ledger_trigrams",
                    output_field=SearchVectorField(),
                ),
                condition=models.Q(("is_indexed", True)),
                name="search_trigrams",
            ),
        ),
        migrations.AddIndex(
            model_name="searchtext",
            index=models.Index(
                condition=models.Q(("is_indexed", False)), fields=["intent"], name="search_to_index"
            ),
        ),
    ]
