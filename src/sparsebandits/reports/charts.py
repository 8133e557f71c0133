"""Line charts as SVG within a page. They take a millisecond, so a running service can draw them at each look."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.ticker import MaxNLocator

from sparsebandits.reports.style import COLOURS

_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 466, 10, 210
_LAST_LABEL = 440
Point = tuple[float, float]
_DASHES = ("none", "7 3", "6 2 2 2", "2 2")


@dataclass
class Line:
    """A series, as its unbroken runs of points in the chart's own units."""

    label: str
    colour: str
    dashes: str
    runs: list[list[Point]]


@dataclass
class Chart:
    """Ticks are places with their text; those along the foot have two lines of it."""

    caption: str
    lines: list[Line] = field(default_factory=list)
    heights: list[tuple[float, str]] = field(default_factory=list)
    places: list[tuple[float, tuple[str, str]]] = field(default_factory=list)
    #: The outlines of a band, and the height of 0, against which it is read.
    band: list[list[Point]] = field(default_factory=list)
    zero: float | None = None
    left, right, bottom = _LEFT, _RIGHT, _BOTTOM


def chart(
    caption: str,
    steps: Sequence[tuple[str, str]],
    series: Sequence[tuple[str, Sequence[float | None]]],
    unit: str = "",
    band: Sequence[Any] = (),
) -> Chart:
    """Labelled series over evenly spaced steps. None is a gap. A `band` has two limits for each step."""
    values = [value for _, own in series for value in own if value is not None] or [0.0]
    if limits := [pair for pair in band if pair[0] is not None]:  # its wide beginning may leave the chart
        values += [0.0, *itertools.chain(*limits[len(limits) // 4 :])]
    low, high = min(values), max(values)
    low = 0.0 if 0 < low < high / 2 or (unit and low > 0) else low
    ticks = list(MaxNLocator(5).tick_values(low, high if high > low else low + (abs(low) or 1.0)))

    def x(step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (step + 0.5) / len(steps), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1), 1)

    def runs(own: Sequence[float | None]) -> list[list[Point]]:
        points = (None if value is None else (x(step), y(value)) for step, value in enumerate(own))
        return [[*filter(None, run)] for is_known, run in itertools.groupby(points, bool) if is_known]

    drawn = Chart(
        caption,
        heights=[
            (y(tick), f"{round(tick, 12) + 0:,.{4 if abs(tick) < 1e3 or abs(tick) > 1e7 else 8}g}{unit}")
            for tick in ticks
        ],
    )
    every = -(-len(steps) // 4)
    drawn.places = [(x(step), steps[step]) for step in range(every // 2, len(steps), every) if x(step) < _LAST_LABEL]
    for place, (label, own) in enumerate(series):
        drawn.lines.append(Line(label, COLOURS[place % len(COLOURS)], _DASHES[place % len(_DASHES)], runs(own)))
    if limits:
        lows, highs = map(runs, zip(*band, strict=True))
        drawn.band, drawn.zero = [below + above[::-1] for below, above in zip(lows, highs, strict=True)], y(0)
    return drawn
