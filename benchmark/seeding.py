"""Filling a ledger with a month of rows, in minutes."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg

from benchmark.rig import Rig
from benchmark.subjects import Onceward
from tests.support.factories import PASSWORD
from tests.support.processes import ROOT, WITH_PASSWORDS

JOBS = (sys.executable, "-m", "benchmark.jobs")
# Those that no constraint rests on. The slowest to build come first.
_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE NOT indisunique AND indrelid::regclass::text
          ~ '^ledger_(intent|payload|searchtext|attempt|history)$'
    ORDER BY indexprs IS NULL, pg_get_indexdef(indexrelid) !~ 'USING gin'
"""
_TO_SEAL = """
    INSERT INTO console_unsealed (kind, entry_ids, at)
    SELECT kind, array_agg(id), min(at) FROM (SELECT *, row_number() OVER () / 45 AS list FROM (
        SELECT 1 AS kind, id::text, at FROM ledger_history WHERE intent_id IS NOT NULL
        UNION ALL SELECT 2, id::text, recorded_at FROM reconciliation_evidence
        UNION ALL SELECT kind, id::text, decided_at
                  FROM reconciliation_decision, generate_series(3, 4) kind
        UNION ALL SELECT 5, id::text, at FROM ledger_suppression
        UNION ALL SELECT 7, id::text, created_at FROM ledger_intent
        UNION ALL SELECT 8, id::text, ended_at FROM ledger_attempt) entry) listed
    GROUP BY list, kind
"""


class Seeded(Onceward):
    """A twentieth of its rows are unknown, unless told otherwise, and all are in one incident."""

    def __init__(
        self, rig: Rig, rows: int, checkout: Path = ROOT, *, unknown: int = 0, sealed: bool = True
    ) -> None:
        super().__init__(rig, checkout)
        self.rows, self.checkout = rows, checkout
        self.installed.apply(people=WITH_PASSWORDS)
        fill(self.database_url, checkout, rows=rows, unknown=unknown or rows // 20)
        self.do("group")
        with self.sql() as sql:
            if sealed:
                sql.execute(_TO_SEAL)
                self.installed.run("audit", "checkpoint")
            if checkout == ROOT:
                # So that no worker is busy encrypting while it is measured.
                sql.execute("UPDATE ledger_contentkey SET covers_everything = true")
            # As autovacuum would leave it.
            sql.execute("VACUUM ANALYZE")
            sql.execute("CHECKPOINT")
            found = sql.execute("SELECT id FROM ledger_intent WHERE state = 'unknown' ORDER BY id")
            self.unknown = [intent_id for [intent_id] in found]

    @property
    def job_env(self) -> dict[str, str]:
        return self.installed.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}

    def do(self, job: str) -> None:
        subprocess.run([*JOBS, job], env=self.job_env, cwd=self.checkout, check=True)

    @contextmanager
    def signed_in(self, username: str) -> Iterator[httpx.Client]:
        with httpx.Client(base_url=self.installed.url, timeout=300) as browser:
            token = browser.get("/accounts/login/").cookies["csrftoken"]
            form = {"username": username, "password": PASSWORD, "csrfmiddlewaretoken": token}
            browser.post("/accounts/login/", data=form)
            yield browser


def fill(database_url: str, checkout: Path = ROOT, **sizes: int) -> None:
    """Indexes are built afterwards, which is several times quicker."""

    def step(statement: str) -> None:
        with psycopg.connect(database_url, autocommit=True) as own:
            own.execute("SET session_replication_role = replica; SET jit = off")
            own.execute("SET maintenance_work_mem = '512MB'")
            psycopg.ClientCursor(own).execute(statement, sizes if "%(" in statement else None)

    def side_by_side(statements: Iterable[str]) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(step, statements))

    first, *rest = (checkout / "benchmark" / "seed.sql").read_text().split("\n\n")
    with psycopg.connect(database_url, autocommit=True) as sql:
        indexes = dict(sql.execute(_INDEXES).fetchall())
    step(f"DROP INDEX {', '.join(indexes)}")
    step(first)
    side_by_side(rest)
    side_by_side([*indexes.values(), "DROP TABLE seed"])
