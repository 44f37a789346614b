"""Comparing two series whose samples were taken side by side, so that shared drift cancels."""

import statistics
from collections.abc import Sequence
from math import comb
from typing import NamedTuple


class Estimate(NamedTuple):
    median: float
    # None with fewer than six samples, whose whole range gives less than 95%.
    interval: tuple[float, float] | None

    def __format__(self, spec: str) -> str:
        if not self.interval:
            return f"{self.median:{spec}} (too few rounds)"
        return f"{self.median:{spec}} ({self.interval[0]:{spec}} to {self.interval[1]:{spec}})"


def estimate(samples: Sequence[float]) -> Estimate:
    """The median, and the narrowest pair of ranks that holds the true one 95% of the time.

    Each sample is as likely to be below the true median as above it, whatever their distribution.
    """
    ordered, count = sorted(samples), len(samples)
    rank = 0
    while 2 * sum(comb(count, below) for below in range(rank + 1)) / 2**count <= 0.05:
        rank += 1
    interval = (ordered[rank - 1], ordered[-rank]) if rank else None
    return Estimate(statistics.median(ordered), interval)


def ratio(these: Sequence[float], those: Sequence[float]) -> Estimate:
    return estimate([this / that for this, that in zip(these, those, strict=True)])


def difference(these: Sequence[float], those: Sequence[float]) -> Estimate:
    return estimate([this - that for this, that in zip(these, those, strict=True)])
