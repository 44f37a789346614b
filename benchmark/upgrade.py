"""How long a large ledger of an earlier release is down while it migrates."""

import sys
import time
from pathlib import Path

from benchmark import seeding
from benchmark.rig import Rig
from benchmark.subjects import Onceward
from tests.support.processes import CHECKOUT, ROOT

# Seals of the right number and size. Migrating does not check them, and real ones take minutes.
_SEALS = """
    INSERT INTO console_seal (position, kind, entry_id, digest, mark)
    SELECT row_number() OVER (), 1, id, sha256(id::text::bytea), int8send(id) FROM ledger_history
"""


def run(rig: Rig, release: Path, *, rows: int) -> None:
    subject = Onceward(rig, release)
    seeding.fill(subject.database_url, release, rows=rows, unknown=rows // 20)
    with subject.sql() as sql:
        for statement in (_SEALS, "VACUUM ANALYZE", "CHECKPOINT"):
            sql.execute(statement)
    installed = subject.installed
    installed.program, installed.env["PYTHONPATH"] = CHECKOUT, str(ROOT)
    started = time.monotonic()
    print(installed.run("prepare").stderr, file=sys.stderr)
    print(f"Migrating {rows:,} rows took {time.monotonic() - started:.0f} seconds.\n")
