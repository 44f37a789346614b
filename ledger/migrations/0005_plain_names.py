from django.db import migrations, models

import ledger.db


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_speed")]

    # The column keeps its name, so the database does not change.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("flow", "site", "known_database"),
                migrations.AlterField(
                    "flow",
                    "known_database",
                    models.TextField(
                        db_column="site",
                        default=ledger.db.identity,
                        help_text="The database known to hold all its sends.",
                    ),
                ),
            ]
        )
    ]
