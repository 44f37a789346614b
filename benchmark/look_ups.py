"""How fast look-ups settle a backlog of unknown rows, and one ten times its size."""

import time
from bisect import bisect_left

from benchmark import report
from benchmark.rig import Rig, cpu_seconds
from benchmark.seeding import Seeded
from ledger.providers.http import Http
from tests.support.server import Reply, Request, Server
from tests.support.waiting import eventually

ANSWER_SECONDS = 0.1
STRICT_LIMIT, RETRY_AFTER = 20, 1
# A request that arrives this soon after a 429 was already on its way.
ON_ITS_WAY_SECONDS = 0.25
_SETTLED = "SELECT count(*) FROM reconciliation_evidence WHERE origin = 'look_up'"


class Records(Server):
    """It has a record of every row. With a limit, it answers 429 beyond so many in a second."""

    def __init__(self, limit: int = 0) -> None:
        super().__init__()
        self.limit = limit
        self.answered: list[float] = []
        self.refused: list[float] = []
        self.too_soon = 0

    def answer(self, request: Request) -> Reply:
        with self.lock:
            now = time.monotonic()
            self.too_soon += any(ON_ITS_WAY_SECONDS < now - at < RETRY_AFTER for at in self.refused)
            if (
                self.limit
                and len(self.answered) - bisect_left(self.answered, now - 1) >= self.limit
            ):
                self.refused.append(now)
                return Reply(429, headers={"Retry-After": RETRY_AFTER})
            self.answered.append(now)
        time.sleep(ANSWER_SECONDS)
        return Reply(200, {"id": f"record-{request.path.rpartition('/')[2]}"})

    def most_in_a_second(self) -> int:
        times = sorted(self.answered + self.refused)
        return max(bisect_left(times, at + 1) - index for index, at in enumerate(times))


def run(rig: Rig, *, unknown: int, seconds: float = 40) -> None:
    """Each backlog is watched for `seconds`, since the whole of it would take many minutes."""
    lines = []
    for size, limits in ((unknown // 10, [0]), (unknown, [0, STRICT_LIMIT])):
        ledger = Seeded(rig, 2 * size, unknown=size, sealed=False)
        lines += [watch(ledger, limit, seconds / 2 if limit else seconds) for limit in limits]
        ledger.drop()
    header = [
        "Unknown rows",
        "Allowed a second",
        "Settled a second",
        "Minutes for all, at that pace",
    ]
    header += ["CPU for each, ms", "Most requests in a second", "429s", "Asked too soon after one"]
    report.table(header, lines)


def watch(ledger: Seeded, limit: int, seconds: float) -> list[object]:
    with Records(limit) as records:
        settings = {"url": ledger.rig.provider_url, "status_url": f"{records.url}/{{key}}"}
        ledger.installed.apply({"name": "crm", "retry_delay": "1s", "settings": settings})
        with ledger.running():
            eventually(lambda: len(records.answered) > 1, 120)
            before = _reading(ledger)
            while time.monotonic() < before[0] + seconds and ledger.ask(_SETTLED) < len(
                ledger.unknown
            ):
                time.sleep(0.5)
            took, settled, cpu = (
                now - then for now, then in zip(_reading(ledger), before, strict=True)
            )
            if not settled:
                raise RuntimeError("No look-up settled a row while it was watched.")
            if ledger.ask(f"{_SETTLED} AND finding <> 'accepted'"):
                raise RuntimeError("A look-up did not find its row.")
    pace = settled / took
    return [
        f"{len(ledger.unknown):,}",
        f"{limit}, by 429" if limit else f"{Http.look_ups_per_second:.0f}, the channel's own",
        f"{pace:.1f}",
        f"{len(ledger.unknown) / pace / 60:.1f}",
        f"{1000 * cpu / settled:.1f}",
        records.most_in_a_second(),
        len(records.refused),
        records.too_soon,
    ]


def _reading(ledger: Seeded) -> tuple[float, int, float]:
    cpu = cpu_seconds(*ledger.processes["workers"], ledger.rig.postmaster())
    return time.monotonic(), ledger.ask(_SETTLED), cpu
