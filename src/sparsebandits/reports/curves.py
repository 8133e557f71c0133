"""Figures of what happened over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsebandits.core.types import Matrix
from sparsebandits.experiments.scores import Score
from sparsebandits.reports.style import GREY, canvas, legend_below, logarithmic

Styles = dict[str, dict[str, Any]]


def draw_band(
    axes: Axes, steps: Any, trials: Matrix, label: str, style: dict[str, Any], floor: float = -np.inf
) -> None:
    """The mean over trials, in a band of one standard deviation. Markers are staggered between lines."""
    mean = trials.mean(axis=0)
    deviation = trials.std(axis=0, ddof=1) if len(trials) > 1 else 0 * mean
    stagger = 0.02 + 0.037 * len(axes.get_lines()) % 0.18
    axes.plot(steps, mean, gid=label, markevery=(stagger, 0.2) if len(steps) > 12 else 1, **style)
    axes.fill_between(
        steps, np.maximum(mean - deviation, floor), mean + deviation, color=style["color"], alpha=0.13, linewidth=0
    )


def regret_over_time(group: Sequence[Score], styles: Styles, average: bool, title: str) -> Figure:
    """Cumulative regret, or regret a round so far, with the best single arm for reference."""
    figure, axes = canvas(3.8)
    steps = group[0].steps
    divisor = steps if average else 1
    lowest = min(float((score.regret / divisor).mean(axis=0).min()) for score in group)
    for score in group:
        draw_band(
            axes,
            steps,
            score.regret / divisor,
            score.label,
            styles[score.label],
            lowest / 2 if average else 0,
        )
    highest = axes.get_ylim()[1]
    fullest = max(group, key=lambda score: len(score.trials))
    single = (fullest.regret - fullest.regret_fixed_arm).mean(axis=0) / divisor
    axes.plot(steps, single, color=GREY, linewidth=2.5, alpha=0.55, gid="best single arm", zorder=1.5)
    for band in axes.collections:  # many bands would add up to mud
        band.set_alpha(min(0.13, 0.5 / len(group)))
    axes.set(xlabel="round", ylabel="average regret" if average else "cumulative regret", title=title)
    axes.set_xlim(0, steps[-1])
    if average and lowest > 0:
        axes.set_ylim(lowest / 1.5, max(highest, 1.1 * single[-1]))
        logarithmic(axes, "y")
    else:
        # A hopeless policy leaves by the top rather than flatten the rest.
        typical = np.median([score.regret[:, -1].mean() for score in group])
        axes.set_ylim(0, (min(highest, 4 * typical) if typical > 0 else highest) or 1)
    legend_below(figure, axes)
    return figure


def traced(group: Sequence[Score]) -> list[str]:
    """The figures that were recorded over time for any of these policies."""
    keys = (key for score in group for details in score.details for progress in details["trace"] for key in progress)
    return [key for key in dict.fromkeys(keys) if key != "round"]


def trace_over_time(group: Sequence[Score], styles: Styles, keys: Sequence[str], title: str) -> Figure:
    """The mean of some recorded figures, a panel each, over the trials that have them."""
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    panels = figure.subplots(1, len(keys), squeeze=False, sharey=True)[0]
    for axes, key in zip(panels, keys, strict=True):
        for score in group:
            values = np.array([[progress.get(key, np.nan) for progress in d["trace"]] for d in score.details])
            counts = np.isfinite(values).sum(axis=0)
            if counts.any():
                steps = np.array([progress["round"] for progress in score.details[0]["trace"]])[counts > 0]
                means = np.nanmean(values[:, counts > 0], axis=0)
                axes.plot(steps, means, gid=score.label, markevery=0.15, **styles[score.label])
        axes.set(xlabel="round", ylabel=key)
        if key in ("precision", "recall", "alignment"):
            axes.set_ylim(-0.03, 1.03)
        logarithmic(axes, "x")
    figure.suptitle(title, fontsize=10.5)
    legend_below(figure, max(panels, key=lambda axes: len(axes.get_lines())))
    return figure
