"""The same work on a ledger, and on one ten times its size."""

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg

from benchmark import load, report
from benchmark.rig import Rig
from benchmark.subjects import Onceward
from tests.support.factories import PASSWORD
from tests.support.processes import ROOT, WITH_PASSWORDS
from tests.support.waiting import eventually

VISITS = 60
_UNGROUPED = "SELECT FROM reconciliation_case WHERE closed_at IS NULL AND incident_id IS NULL"


class Seeded(Onceward):
    def __init__(self, rig: Rig, rows: int) -> None:
        super().__init__(rig)
        self.rows = rows
        self.installed.apply(people=WITH_PASSWORDS)
        with self.sql() as sql:
            seed = Path(__file__).with_name("seed.sql").read_text()
            psycopg.ClientCursor(sql).execute(seed, {"rows": rows})
            self.installed.run("audit", "checkpoint")
            with self.running():
                eventually(lambda: not sql.execute(f"{_UNGROUPED} LIMIT 1").rowcount, 600)
            sql.execute("VACUUM ANALYZE")
            sql.execute("CHECKPOINT")
            unknown = sql.execute("SELECT id FROM ledger_intent WHERE state = 'unknown'")
            self.unknown = [intent_id for [intent_id] in unknown]

    @contextmanager
    def signed_in(self, username: str) -> Iterator[httpx.Client]:
        with httpx.Client(base_url=self.installed.url, timeout=300) as browser:
            token = browser.get("/accounts/login/").cookies["csrftoken"]
            form = {"username": username, "password": PASSWORD, "csrfmiddlewaretoken": token}
            browser.post("/accounts/login/", data=form)
            yield browser


def run(rig: Rig, *, rounds: int, rows: int, actions: int) -> None:
    ledgers = [Seeded(rig, rows // 10), Seeded(rig, rows)]
    sizes = [f"{ledger.rows:,} rows" for ledger in ledgers]
    times: defaultdict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for _ in range(rounds):
        for index, ledger in enumerate(ledgers):
            for page, p95 in _pages(ledger).items():
                times[page][index].append(p95)
    report.table(
        ["Page, 95th percentile in ms", *sizes, "Ratio"],
        [[p, *map(report.spread, pair), report.ratio(*pair[::-1])] for p, pair in times.items()],
    )
    _intake(rig, ledgers[1], rounds=rounds, actions=actions)
    small, large = map(_long_jobs, ledgers)
    report.table(
        ["Job, once", *(f"{unit}, {size}" for unit in ("Seconds", "Peak MB") for size in sizes)],
        [
            [job, *(f"{each[job][at]:,.{1 - at}f}" for at in (0, 1) for each in (small, large))]
            for job in small
        ],
    )


def _pages(ledger: Seeded) -> dict[str, float]:
    found, step = {}, ledger.rows // VISITS
    customers = [f"customer{number}@example.com" for number in range(1, ledger.rows, step)]
    with (
        ledger.running(),
        ledger.signed_in("support1") as support,
        ledger.signed_in("admin1") as admin,
    ):
        visits = {
            "Queue": (support, ["/"] * VISITS),
            "Row": (support, [f"/intents/{i}/" for i in ledger.unknown[:: step // 20]]),
            "Search": (support, [f"/?q={customer}" for customer in customers]),
            "Dashboard": (support, ["/dashboard/"] * VISITS),
            "Audit": (admin, ["/audit/"] * VISITS),
        }
        ledger.settle()
        for page, (browser, paths) in visits.items():
            answers = [browser.get(path).raise_for_status() for path in [*paths[:2], *paths]]
            took = [answer.elapsed.total_seconds() * 1000 for answer in answers[2:]]
            found[page] = statistics.quantiles(took, n=20, method="inclusive")[-1]
    return found


def _intake(rig: Rig, full: Seeded, *, rounds: int, actions: int) -> None:
    figures: defaultdict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for _ in range(rounds):
        for index, subject in enumerate((Onceward(rig), full)):
            with subject.running():
                load.warm_up(subject)
                subject.settle()
                before = subject.costs()
                figures["Actions a second"][index].append(load.batch_rate(subject, actions))
                subject.settle()
                for name, used in subject.costs().items():
                    figures[name][index].append((used - before[name]) / actions)
            if subject is not full:
                subject.drop()
    report.table(
        ["Intake and dispatch, with costs for one action", "Empty", f"{full.rows:,} rows", "Ratio"],
        [[n, *map(report.spread, pair), report.ratio(*pair[::-1])] for n, pair in figures.items()],
    )


def _long_jobs(ledger: Seeded) -> dict[str, tuple[float, float]]:
    folder, onceward = ledger.installed.folder, ledger.installed.program
    jobs = [sys.executable, "-m", "benchmark.jobs"]
    found = {
        "CSV export of every row": _export(ledger),
        "audit verify": _timed(ledger, [*onceward, "audit", "verify"]),
        "audit export": _timed(ledger, [*onceward, "audit", "export", "--out", folder / "p.zip"]),
    }
    lines = [f"{intent_id},Delivered,m{n}\n" for n, intent_id in enumerate(ledger.unknown)]
    (folder / "log.csv").write_text("".join(["Idempotency Key,Status,Message ID\n", *lines]))
    importing = ["evidence", "import", folder / "log.csv", "--channel=crm", "--person=owner1"]
    with ledger.running():
        found["Import for every unknown row"] = _timed(ledger, [*onceward, *importing, "--apply"])
        ledger.settle()
        found["Plan that settles them"] = _timed(ledger, [*jobs, "plan"])
    found["Retention"] = _timed(ledger, [*jobs, "retention"])
    return found


def _export(ledger: Seeded) -> tuple[float, float]:
    with ledger.running(), ledger.signed_in("support1") as browser:
        started = time.perf_counter()
        with browser.stream("GET", "/?view=all&format=csv") as answer:
            lines = sum(chunk.count(b"\n") for chunk in answer.iter_bytes())
        took = time.perf_counter() - started
        if lines <= ledger.rows:
            raise RuntimeError(f"The export has only {lines} lines.")
        return took, max(_peak_megabytes(c.pid) for c in ledger.processes["web"][0].children())


def _timed(ledger: Seeded, command: Sequence[object]) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    env = ledger.installed.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}
    arguments, started, peak = list(map(str, command)), time.perf_counter(), 0.0
    with subprocess.Popen(arguments, env=env, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _peak_megabytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} ended with {process.returncode}.")
    return time.perf_counter() - started, peak


def _peak_megabytes(pid: int) -> float:
    after = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2]
    return int(after.split()[0]) * 1024 / 1e6 if after else 0
