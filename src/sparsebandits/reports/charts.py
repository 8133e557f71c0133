"""Line charts as SVG within a page. They take a millisecond, so a running service can draw them at each look."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from matplotlib.ticker import MaxNLocator

from sparsebandits.reports.style import COLOURS, short

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 466, 10, 210
_DASHES = ("none", "7 3", "6 2 2 2", "2 2")


@dataclass
class Line:
    """A series, with its points in the chart's own units."""

    label: str
    colour: str
    dashes: str
    points: list[tuple[float, float]]


@dataclass
class Chart:
    """Ticks are places with their text; those along the foot have two lines of it."""

    caption: str
    lines: list[Line] = field(default_factory=list)
    heights: list[tuple[float, str]] = field(default_factory=list)
    places: list[tuple[float, tuple[str, str]]] = field(default_factory=list)
    left, right, bottom = _LEFT, _RIGHT, _BOTTOM


def chart(
    caption: str, steps: Sequence[tuple[str, str]], series: Sequence[tuple[str, Sequence[float | None]]], unit: str = ""
) -> Chart:
    """Labelled series over evenly spaced steps. None is a gap."""
    values = [value for _, own in series for value in own if value is not None] or [0.0]
    low, high = min(values), max(values)
    low = 0.0 if 0 < low < high / 2 or (unit and low > 0) else low
    ticks = list(MaxNLocator(5).tick_values(low, high if high > low else low + (abs(low) or 1.0)))

    def x(step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (step + 0.5) / len(steps), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    drawn = Chart(caption, heights=[(y(tick), f"{tick + 0:.4g}{unit}") for tick in ticks])
    every = -(-len(steps) // 4)
    drawn.places = [(x(step), steps[step]) for step in range(every // 2, len(steps), every)]
    for place, (label, own) in enumerate(series):
        points = [(x(step), y(value)) for step, value in enumerate(own) if value is not None]
        drawn.lines.append(Line(short(label), COLOURS[place % len(COLOURS)], _DASHES[place % len(_DASHES)], points))
    return drawn
