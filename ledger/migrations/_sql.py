from pathlib import Path

from django.db import migrations


def beside(migration_file: str) -> migrations.RunSQL:
    """Run the `.sql` file that shares a migration's name."""
    return migrations.RunSQL(Path(migration_file).with_suffix(".sql").read_text(encoding="utf-8"))
