"""Printing figures as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence


def spread(samples: Sequence[float], digits: int = 0) -> str:
    """The median, with the lowest and highest."""
    low, middle, high = min(samples), statistics.median(samples), max(samples)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def ratio(these: Sequence[float], those: Sequence[float]) -> str:
    return f"{statistics.median(these) / statistics.median(those):.2f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)
