"""This checkout beside others, in the race's turns: what a change buys, or what it costs."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmark import paired, report, turns
from benchmark.subjects import EveryWayIn
from benchmark.turns import Lineup, Turn, figures
from benchmark.works import WORKS, Work
from tests.support.processes import ROOT

PARTS = ("Web, µs", "Workers, µs", "PostgreSQL, µs")


def run(
    checkouts: Sequence[Path],
    works: Sequence[str],
    *,
    rounds: int,
    actions: int,
    fresh: bool = False,
) -> None:
    print(
        f"{rounds} rounds. Figures are medians, with the lowest and highest. Each comparison is to "
        "this checkout, within rounds, and has a 95% interval. Processor time is for one action.\n"
    )
    names = ["This checkout", *map(str, checkouts)]
    makers = [partial(EveryWayIn, checkout=path) for path in (ROOT, *checkouts)]
    with Lineup() as lineup:
        subjects = [] if fresh else [lineup.add(make) for make in makers]
        for work in (WORKS[name] for name in works):
            if fresh:
                taken = turns.take_afresh(makers, work, rounds=rounds, actions=actions)
            else:
                taken = turns.take([(s, work) for s in subjects], rounds=rounds, actions=actions)
            rows = [_cells(work, each, taken[0]) for each in taken]
            report.table(
                [work.words, *rows[-1]],
                [
                    [name, *(row.get(column, "") for column in rows[-1])]
                    for name, row in zip(names, rows, strict=True)
                ],
            )


def _cells(work: Work, taken: Sequence[Turn], own: Sequence[Turn]) -> dict[str, str]:
    cells = {"Figure": report.spread(figures(taken), work.digits)}
    if taken is not own:
        cells["Ratio"] = f"{paired.ratio(figures(taken), figures(own)):.2f}"
        if work.is_time:
            cells["Difference, ms"] = f"{paired.difference(figures(taken), figures(own)):+.2f}"
    cells |= {part: f"{statistics.mean(t.costs[part] for t in taken):,.0f}" for part in PARTS}
    # The kernel counts processor time in ticks, and a turn of a few calls may have none.
    if taken is not own and not work.is_time:
        cells["Ratio of processor time"] = f"{paired.ratio(_used(taken), _used(own)):.2f}"
    return cells


def _used(taken: Sequence[Turn]) -> list[float]:
    return [sum(turn.costs[part] for part in PARTS) for turn in taken]
