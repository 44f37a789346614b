"""The console's pages on a ledger, and on a tenth of it or another checkout's, visited in turn."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmark import paired, report
from benchmark.rig import Rig
from benchmark.seeding import Seeded
from tests.support.processes import ROOT

WARM_UPS = 2
VISITS_TO_A_TALLY = 6


def _nth(ledger: Seeded, visit: int) -> int:
    """A different row for each visit, from anywhere in the ledger."""
    return 1 + (visit + 1) * 618_033 % (ledger.rows - 1)


def _case(ledger: Seeded, visit: int) -> str:
    return f"/intents/{ledger.unknown[_nth(ledger, visit) % len(ledger.unknown)]}/"


PAGES: dict[str, str | Callable[[Seeded, int], str]] = {
    "Queue": "/",
    "Queue: Mine": "/?view=mine",
    "Queue: Failed": "/?view=failed",
    "Queue: All, by amount": "/?view=all&sort=amount",
    "Case": _case,
    "Search: a whole address": lambda *at: f"/?q=customer{_nth(*at)}@example.com",
    "Search: four digits of a reference": lambda _, visit: f"/?q={4417 + 37 * visit % 5000}",
    "Search: in every row": "/?q=example.com",
    "Search: in one row of nine": "/?q=7+desks",
    "Search: in no row": "/?q=nobody@nowhere.example",
    "Incident": "/incidents/1/",
    "Incident, counted afresh": "/incidents/1/?afresh",
    "Inbox": "/inbox/",
    "Dashboard": "/dashboard/",
}


def run(rig: Rig, checkouts: list[Path], *, rows: int, visits: int = 20) -> None:
    other = (rows, checkouts[0]) if checkouts else (rows // 10, ROOT)
    ledgers = [
        Seeded(rig, size, checkout, sealed=False) for size, checkout in (other, (rows, ROOT))
    ]
    times: dict[str, list[list[float]]] = {page: [[], []] for page in PAGES}
    with ExitStack() as stack:
        browsers = []
        for ledger in ledgers:
            del ledger.commands["workers"]
            stack.enter_context(ledger.running())
            browsers.append(stack.enter_context(ledger.signed_in("support1")))
        for visit in range(WARM_UPS + visits):
            # Workers would do this, but would also settle the rows.
            for ledger in ledgers if visit % VISITS_TO_A_TALLY == 0 else ():
                ledger.do("tally")
            for page, path in PAGES.items():
                # Each goes first as often as the other.
                for at in (visit % 2, 1 - visit % 2):
                    address = path if isinstance(path, str) else path(ledgers[at], visit)
                    times[page][at].append(_milliseconds(browsers[at], address))
    names = [f"{each.checkout.name}, {each.rows:,} rows" for each in ledgers]
    lines = []
    for page, pair in times.items():
        others, own = (each[WARM_UPS:] for each in pair)
        lines.append([page, _words(others), _words(own), f"{paired.ratio(own, others):.2f}"])
    report.table(["Page: median (95th percentile), ms", *names, "Ratio"], lines)


def _milliseconds(browser: httpx.Client, address: str) -> float:
    return browser.get(address).raise_for_status().elapsed.total_seconds() * 1000


def _p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def _words(times: list[float]) -> str:
    return f"{statistics.median(times):,.0f} ({_p95(times):,.0f})"
