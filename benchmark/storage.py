"""The bytes that an action leaves behind: in a ledger never vacuumed, and in one that often is."""

from collections.abc import Sequence
from pathlib import Path

from benchmark import load, report
from benchmark.rig import Rig
from benchmark.subjects import Onceward
from tests.support.processes import ROOT

VACUUMS = 10
STORED, LOG = "Stored", "Write-ahead log"
# A table's size takes in its TOAST table and its maps, and leaves out its indexes.
_SIZES = """
    SELECT coalesce(i.indrelid::regclass || ', index ', '') || c.relname, pg_table_size(c.oid)
    FROM pg_class c LEFT JOIN pg_index i ON i.indexrelid = c.oid
    WHERE c.relnamespace = 'public'::regnamespace AND c.relkind IN ('r', 'i')
"""


def run(others: Sequence[Path], *, actions: int) -> None:
    for checkout in (ROOT, *others):
        print(f"{checkout}\n")
        _report(checkout, actions)


def _report(checkout: Path, actions: int) -> None:
    both = [_measure(checkout, actions, vacuumed=vacuumed) for vacuumed in (False, True)]
    parts = sorted(name for name in both[0] if name not in (STORED, LOG))
    shown = [name for name in parts if max(each[name] for each in both) >= 1]
    for title, names in (("Bytes for an action", [STORED, LOG]), ("By table and index", shown)):
        report.table(
            [title, "Never vacuumed", f"Vacuumed every {actions // VACUUMS:,} actions"],
            [[name, *(f"{each[name]:,.0f}" for each in both)] for name in names],
        )


def _measure(checkout: Path, actions: int, *, vacuumed: bool) -> dict[str, float]:
    turns = VACUUMS if vacuumed else 1
    with Rig() as rig:
        # It would come at a different moment in each run.
        with rig.cluster.sql() as sql:
            sql.execute("ALTER SYSTEM SET autovacuum = off")
            sql.execute("SELECT pg_reload_conf()")
        subject = Onceward(rig, checkout)

        def turn(count: int) -> None:
            load.batch_rate(subject, count)
            subject.settle()
            if vacuumed:
                with subject.sql() as sql:
                    sql.execute("VACUUM ANALYZE")

        with subject.running():
            load.warm_up(subject)
            subject.settle()
            # A ledger in steady use already has the free space that a turn's dead rows need.
            for _ in range(2 if vacuumed else 0):
                turn(actions // turns)
            before = _totals(subject)
            for _ in range(turns):
                turn(actions // turns)
            after = _totals(subject)
    return {
        name: (after[name] - before.get(name, 0)) / (actions // turns * turns) for name in after
    }


def _totals(subject: Onceward) -> dict[str, float]:
    with subject.sql() as sql:
        sizes = dict(sql.execute(_SIZES).fetchall())
    return {STORED: subject.bytes_stored(), LOG: subject.costs()["Write-ahead log, bytes"], **sizes}
