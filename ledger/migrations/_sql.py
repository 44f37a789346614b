import sys
import time
from pathlib import Path
from typing import Any

from django.db import migrations

ROWS_WORTH_REPORTING = 1000


def beside(migration_file: str) -> migrations.RunSQL:
    """Run the `.sql` file that shares a migration's name."""
    return migrations.RunSQL(Path(migration_file).with_suffix(".sql").read_text(encoding="utf-8"))


def in_steps(migration_file: str) -> migrations.RunPython:
    """As `beside`. On a ledger that is large enough to wait for, it reports each `-- Step:`."""

    def run(apps: Any, editor: Any) -> None:
        text = Path(migration_file).with_suffix(".sql").read_text(encoding="utf-8")
        steps, started = text.split("-- Step: ")[1:], time.monotonic()
        with editor.connection.cursor() as cursor:
            cursor.execute("SELECT FROM ledger_intent OFFSET %s LIMIT 1", [ROWS_WORTH_REPORTING])
            is_large = cursor.rowcount
            for number, step in enumerate(steps, start=1):
                title, _, statements = step.partition("\n")
                if is_large:
                    since = f"{time.monotonic() - started:.0f} s"
                    print(
                        f"Migrating, {number} of {len(steps)} ({since}): {title}", file=sys.stderr
                    )
                cursor.execute(statements)

    return migrations.RunPython(run)
