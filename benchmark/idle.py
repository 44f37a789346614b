"""`serve` with nothing to do, on its embedded database and broker."""

import tempfile
import time
from pathlib import Path

from benchmark import report
from benchmark.rig import cpu_seconds
from tests.support.processes import Installation

SETTLE_SECONDS = 5


def run(*, rounds: int, seconds: float) -> None:
    first, again, share, megabytes = zip(*(_measure(seconds) for _ in range(rounds)), strict=True)
    report.table(
        ["serve", "Figure"],
        [
            ["Ready in an empty home, s", report.spread(first, 1)],
            ["Ready again, s", report.spread(again, 1)],
            ["Idle, % of a core", report.spread(share, 1)],
            ["Idle, MB in all", report.spread(megabytes)],
        ],
    )


def _measure(seconds: float) -> tuple[float, float, float, float]:
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as installed:
        first = _seconds_to_start(installed)
        installed.apply({"name": "crm", "settings": {"url": installed.url}})
        installed.server.terminate()
        installed.server.wait()
        again = _seconds_to_start(installed)
        time.sleep(SETTLE_SECONDS)
        before = cpu_seconds(installed.server)
        time.sleep(seconds)
        used = cpu_seconds(installed.server) - before
        # The database is among them. A page that several processes share is counted once.
        family = [installed.server, *installed.server.children(recursive=True)]
        memory = sum(process.memory_full_info().pss for process in family)
    return first, again, 100 * used / seconds, memory / 1e6


def _seconds_to_start(installed: Installation) -> float:
    started = time.perf_counter()
    installed.serve()
    return time.perf_counter() - started
