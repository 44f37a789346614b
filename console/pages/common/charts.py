"""Bar charts as numbers for an SVG template, so that they need no script and no inline style."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 560, 190, 62, 10, 24
MOST_LABELS = 7


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    series: int
    title: str


@dataclass(frozen=True)
class Chart:
    title: str
    names: list[str]
    bars: list[Bar]
    labels: list[tuple[int, str]]
    grid: list[tuple[float, str]]
    # The same figures as a table.
    rows: list[tuple[str, list[str]]]


def bars(
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
    show: Callable[[float], str] = "{:,.0f}".format,
    units: Sequence[int] = (1,),
) -> Chart:
    """The scale is round in the largest of `units` that the longest bar exceeds."""
    largest = max((value for values in series.values() for value in values), default=0)
    unit = max((unit for unit in units if unit < largest), default=1)
    top = _round_up(largest / unit) * unit
    slot, floor = (WIDTH - LEFT) / len(labels), HEIGHT - BOTTOM
    width = min(slot * 0.76 / len(series), 56)
    drawn = []
    for number, (name, values) in enumerate(series.items()):
        for index, value in enumerate(values):
            height = max((floor - TOP) * value / top, 2 if value else 0)
            x = LEFT + slot * (index + 0.5) + width * (number - len(series) / 2)
            words = f"{labels[index]}, {name}: {show(value)}"
            drawn.append(
                Bar(round(x), round(floor - height), round(width), round(height), number, words)
            )
    every = math.ceil(len(labels) / MOST_LABELS)
    return Chart(
        title=title,
        names=list(series),
        bars=drawn,
        labels=[(round(LEFT + slot * (i + 0.5)), text) for i, text in enumerate(labels)][::every],
        grid=[(floor - (floor - TOP) * share, show(top * share)) for share in (0, 0.5, 1)],
        rows=[
            (text, [show(values[i]) for values in series.values()]) for i, text in enumerate(labels)
        ],
    )


def _round_up(largest: float) -> float:
    """An even, round top for the scale, so that its middle is a whole number."""
    magnitude = 10 ** math.floor(math.log10(max(largest, 1)))
    return float(next(step * magnitude for step in (2, 4, 6, 8, 10) if step * magnitude >= largest))
