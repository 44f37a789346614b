"""Intake and the long jobs on a ledger, and on one ten times its size."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmark import load, report
from benchmark.rig import Rig
from benchmark.seeding import JOBS, Seeded
from benchmark.subjects import Onceward
from tests.support.processes import ROOT


def run(rig: Rig, *, rounds: int, rows: int, actions: int) -> None:
    ledgers = [Seeded(rig, rows // 10), Seeded(rig, rows)]
    sizes = [f"{ledger.rows:,} rows" for ledger in ledgers]
    _intake(rig, ledgers[1], rounds=rounds, actions=actions)
    small, large = map(_long_jobs, ledgers)
    report.table(
        ["Job, once", *(f"{unit}, {size}" for unit in ("Seconds", "Peak MB") for size in sizes)],
        [
            [job, *(f"{each[job][at]:,.{1 - at}f}" for at in (0, 1) for each in (small, large))]
            for job in small
        ],
    )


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
        found["Plan that settles them"] = _timed(ledger, [*JOBS, "plan"])
    found["Retention"] = _timed(ledger, [*JOBS, "retention"])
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
    arguments, started, peak = list(map(str, command)), time.perf_counter(), 0.0
    with subprocess.Popen(
        arguments, env=ledger.job_env, cwd=ROOT, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = max(peak, _peak_megabytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} ended with {process.returncode}.")
    return time.perf_counter() - started, peak


def _peak_megabytes(pid: int) -> float:
    after = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2]
    return int(after.split()[0]) * 1024 / 1e6 if after else 0
