"""Figures of how policies finished."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsebandits.experiments.scores import Score
from sparsebandits.numerics.intervals import Interval
from sparsebandits.reports.curves import Styles
from sparsebandits.reports.style import GREY, short

MOST_ROWS = 100


def _rows(labels: Sequence[str], title: str) -> tuple[Figure, Axes, Axes]:
    """Two panels with a row for each label, from the top down."""
    figure = Figure(figsize=(6.4, 1.3 + 0.27 * len(labels)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.set_yticks(range(len(labels)), [short(label, 32) for label in labels])
    left.set_ylim(len(labels) - 0.4, -0.6)
    for axes in (left, right):
        axes.locator_params(axis="x", nbins=4)
    figure.suptitle(title, fontsize=10.5)
    return figure, left, right


def draw_interval(axes: Axes, row: float, interval: Interval, colour: str, marker: str = "o") -> None:
    """A dot on a horizontal line between its limits."""
    axes.plot([interval.low, interval.high], [row, row], color=colour, linewidth=1.6)
    axes.plot([interval.value], [row], color=colour, marker=marker, markersize=5.5)


def ranking(everyone: Sequence[Score], styles: Styles, title: str) -> Figure:
    """Final regret, and the paired difference from the best, with 95% intervals."""
    group = everyone[:MOST_ROWS]
    figure, left, right = _rows([score.label for score in group], title)
    for row, score in enumerate(group):
        style = styles[score.label]
        draw_interval(left, row, score.interval(), style["color"], style["marker"])
        draw_interval(right, row, score.behind(everyone), style["color"], style["marker"])
    right.axvline(0, color=GREY, linewidth=1)
    regrets = [score.interval().value for score in group]
    if regrets[-1] > 10 * regrets[0] > 0:  # linear near 0 and logarithmic beyond, so that the leaders stay apart
        knee = 10.0 ** np.floor(np.log10(regrets[0]))
        for axes in (left, right):
            axes.set_xscale("symlog", linthresh=knee, linscale=0.7)
            axes.xaxis.set_major_formatter("{x:,.10g}")
            axes.tick_params(axis="x", labelsize=8)
            axes.set_xlim(left=max(axes.get_xlim()[0], -knee * 3))
    left.set_xlabel("final regret" + " (log scale)" * (left.get_xscale() == "symlog"))
    right.set_xlabel(
        "paired excess over the best" + ", costs included" * bool(group[0].environment.get("reward_per_cost"))
    )
    return figure


def expense(group: Sequence[Score], styles: Styles, title: str) -> Figure:
    """Features read a round, and CPU seconds a trial."""
    figure, left, right = _rows([score.label for score in group], title)
    colours = [styles[score.label]["color"] for score in group]
    for axes, measure, label in (
        (left, "features_read", "features read a round"),
        (right, "seconds", "CPU seconds a trial"),
    ):
        means = [score.totals[measure].mean() for score in group]
        bars = axes.barh(range(len(group)), means, 0.62, color=colours)
        axes.bar_label(
            bars, [f"{mean:,.0f}" if mean >= 100 else f"{mean:.3g}" for mean in means], padding=3, fontsize=8
        )
        axes.set(xlabel=label, xlim=(0, 1.3 * max(means) or 1))
        axes.grid(visible=False, axis="y")
    return figure
