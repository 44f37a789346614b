"""The time and memory of comparing two sizes of export with a large ledger."""

import json
import os
import subprocess
import time

from benchmark.rig import Rig
from benchmark.seeding import Seeded

# The newest accepted rows, as Stripe would export them. One line in a thousand is left out.
_EXPORT = """
    COPY (SELECT 're_' || left(md5(id::text), 24) AS id,
                 to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS') AS created,
                 coalesce(amount, 5)::numeric(12, 2) AS amount, 'gbp' AS currency,
                 'succeeded' AS status, 'ch_' || left(md5(key), 24) AS charge,
                 recipient AS customer, id AS onceward_intent
          FROM ledger_intent WHERE state = 'accepted' AND right(reference, 3) <> '123'
          ORDER BY ledger_intent.id DESC LIMIT {lines}) TO STDOUT WITH (FORMAT csv, HEADER)
"""


def run(rig: Rig, *, rows: int) -> None:
    ledger, path = Seeded(rig, rows, unknown=100, sealed=False), rig.folder / "export.csv"
    print(f"A dry run against {rows:,} rows\n\n| Lines | Matched | Missing | Seconds | Peak MB |")
    print("|---|---|---|---|---|")
    for lines in (rows // 50, rows // 5):
        with ledger.sql() as sql, sql.cursor().copy(_EXPORT.format(lines=lines)) as export:
            path.write_bytes(b"".join(map(bytes, export)))
        with ledger.sql() as sql:
            [(channel,)] = sql.execute("SELECT name FROM ledger_channel")
        command = [*ledger.installed.program, "evidence", "import", str(path), "--json"]
        command += ["--channel", channel, "--person", "support1"]
        started, env = time.monotonic(), ledger.installed.env
        with subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            assert process.stdout is not None
            report = json.load(process.stdout)
            megabytes = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
        figures = (lines, report["matched"], report["counts"]["not_at_provider"])
        figures += (round(time.monotonic() - started), round(megabytes))  # type: ignore[assignment]
        print(f"| {' | '.join(f'{figure:,}' for figure in figures)} |", flush=True)
