"""What should I spend? Reward against money, for a problem that was played on several terms."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sparsebandits.core.wording import number
from sparsebandits.experiments.scores import NEGLIGIBLE, Score, Scores
from sparsebandits.numerics.intervals import mean_interval
from sparsebandits.reports.curves import Styles
from sparsebandits.reports.learned import shaded_grid
from sparsebandits.reports.style import GREY, canvas, legend_below, short
from sparsebandits.reports.text_table import TextTable

_TERMS = ("budget", "reward_per_cost")
_MOST_FEATURES = 20


class Option(NamedTuple):
    """One way to spend, with its means a round. Reading nothing has no `score`."""

    name: str
    cost: float
    reward: float
    score: Score | None


class Sweep(NamedTuple):
    """The scores of one problem on several terms, and of reading all of it where that was played."""

    title: str
    scores: list[Score]
    everything: Score | None

    def options(self) -> list[Option]:
        """Reading nothing, the best policy on each of the terms from the cheapest up, and reading everything."""
        leaders: dict[str, Score] = {}
        for score in sorted(self.scores, key=lambda score: score.totals["net_regret"].mean()):
            leaders.setdefault(terms_of(score), score)
        found = [_option(f"{score.label} at {terms}", score) for terms, score in leaders.items()]
        single = float(np.mean([details["best_fixed"] for details in self.scores[0].details]))
        last = [_option("reading everything", self.everything)] if self.everything else []
        return [Option("reading nothing", 0.0, single, None), *sorted(found, key=lambda option: option.cost), *last]


def sweeps_in(scores: Scores) -> list[Sweep]:
    """Each problem that was played with more than one budget or reward per cost."""
    groups: dict[str, list[Score]] = defaultdict(list)
    for score in scores.cells:
        if terms_of(score) and not np.isnan(score.totals["cost"]).any():
            rest = {key: value for key, value in score.environment.items() if key not in ("label", *_TERMS)}
            groups[json.dumps(rest, sort_keys=True)].append(score)
    swept = [group for group in groups.values() if len(set(map(terms_of, group))) > 1]
    titles = [[w for w in group[0].environment["label"].split() if w.split("=")[0] not in _TERMS] for group in swept]
    return [Sweep(" ".join(words), group, scores.everything) for words, group in zip(titles, swept, strict=True)]


def terms_of(score: Score) -> str:
    """Its budget and its reward per cost, as a user would type them."""
    return " ".join(f"{key}={value:g}" for key in _TERMS if (value := score.environment.get(key)) is not None)


def advice(sweep: Sweep) -> list[str]:
    """The best choice: by net reward at each reward per cost, or else the cheapest that cannot be told from the top."""
    options, lines = sweep.options(), []
    for rate in sorted({score.environment.get("reward_per_cost") or 0 for score in sweep.scores} - {0}):
        least = max(option.reward - rate * option.cost for option in options) - NEGLIGIBLE * sweep.scores[0].is_table()
        best = next(option for option in options if option.reward - rate * option.cost >= least)  # the cheapest
        net = f"which nets {number(best.reward - rate * best.cost)} a round and spends {number(best.cost)}"
        lines.append(f"Best choice if a unit of cost is worth {rate:g}: {best.name}, {net}.")
    if lines:
        return lines
    allowed = [option for option in options if option.score is None or option.score is not sweep.everything]
    top = max(allowed, key=lambda option: option.reward)
    best = next(option for option in allowed if option is top or not _is_behind(option, top))
    why = "No other budget earns more." if best is top else "No dearer one is clearly better."
    return [f"Best choice: {best.name}, which earns {number(best.reward)} and spends {number(best.cost)}. {why}"]


def options_table(sweep: Sweep) -> TextTable:
    """Each option, and the values of money at which it nets the most."""
    header = ["choice", "cost a round", "reward", "best if a unit of cost is worth"]
    table, options = TextTable(f"What to spend on {sweep.title}", header, words=(0, 3)), sweep.options()
    for option in options:
        dearer = [(o.reward - option.reward) / (o.cost - option.cost) for o in options if o.cost > option.cost]
        cheaper = [(option.reward - o.reward) / (option.cost - o.cost) for o in options if o.cost < option.cost]
        low, high = max([0.0, *dearer]), min([math.inf, *cheaper])
        is_beaten = low >= high or any(o.cost == option.cost and o.reward > option.reward for o in options)
        worth = f"{number(low, 2)} or more" if high == math.inf else f"{number(low, 2)} to {number(high, 2)}"
        table.rows.append([option.name, number(option.cost), number(option.reward), "never" if is_beaten else worth])
    return table


def purchases_table(sweep: Sweep) -> TextTable:
    """The share of rounds in which each feature was bought."""
    labels, names, shares = _purchases(sweep)
    rows = [[name, *(f"{share:.0%}" for share in row)] for name, row in zip(names, shares, strict=True)]
    return TextTable("How often each feature was bought", ["feature", *labels], rows)


def purchases_grid(sweep: Sweep) -> Figure | None:
    """The same as a picture."""
    labels, names, shares = _purchases(sweep)
    return (
        shaded_grid(
            np.array(shares),
            names,
            labels,
            f"{short(sweep.title, 40)}: rounds in which each was bought",
            "{:.0%}".format,
        )
        if names
        else None
    )


def reward_by_cost(sweep: Sweep, styles: Styles) -> Figure:
    """Mean reward against mean cost, with 95% intervals, between reading nothing and reading everything."""
    figure, axes = canvas(4.2)
    for label in dict.fromkeys(score.label for score in sweep.scores):
        own = sorted((s for s in sweep.scores if s.label == label), key=lambda score: score.totals["cost"].mean())
        costs = [score.totals["cost"].mean() for score in own]
        values, lows, highs = np.array([score.interval("reward") for score in own]).T
        axes.plot(costs, values, gid=label, **styles[label])
        axes.vlines(costs, lows, highs, color=styles[label]["color"], linewidth=1.2)
    options = sweep.options()
    for place, option in enumerate(options):
        if option.score is None or option.score is sweep.everything:
            look: dict[str, Any] = {
                "linestyle": "",
                "marker": "*" if option.score else "X",
                "markersize": 11 if option.score else 8,
            }
            axes.axhline(option.reward, color=GREY, linewidth=0.8, linestyle=":")
            axes.plot([option.cost], [option.reward], color="black", gid=option.name, zorder=3, **look)
        else:  # by turns below and above, since neighbours may lie close
            words = terms_of(option.score).replace("reward_per_cost=", "").replace("=", " ")
            spot: dict[str, Any] = {
                "xytext": (5, -11) if place % 2 else (-5, 6),
                "ha": "left" if place % 2 else "right",
            }
            axes.annotate(words, (option.cost, option.reward), textcoords="offset points", fontsize=8, **spot)
    paid = [option.cost for option in options if option.cost]
    if paid and max(paid) > 12 * float(np.median(paid)):  # or all that is worth buying would huddle at the left
        axes.set_xscale("symlog", linthresh=10.0 ** math.floor(math.log10(float(np.median(paid)))), linscale=0.6)
        axes.xaxis.set_major_formatter("{x:,.10g}")
    scale = " (log scale)" * (axes.get_xscale() == "symlog")
    axes.margins(x=0.08, y=0.1)
    axes.set(xlabel=f"mean cost a round{scale}", ylabel="mean reward a round", title=short(sweep.title, 60))
    legend_below(figure, axes)
    return figure


def _option(name: str, score: Score) -> Option:
    return Option(name, float(score.totals["cost"].mean()), float(score.totals["reward"].mean()), score)


def _is_behind(option: Option, top: Option) -> bool:
    """Whether a paired interval shows it to earn less. With one trial, any shortfall counts."""
    assert top.score is not None
    gaps = top.score.minus(option.score, "reward") if option.score else top.score.totals["reward"] - option.reward
    return not mean_interval(gaps).low <= 0


def _purchases(sweep: Sweep) -> tuple[list[str], list[str], list[Sequence[float]]]:
    """The terms, the features that were bought most, and features × terms of shares."""
    scores = [option.score for option in sweep.options() if option.score and option.score is not sweep.everything]
    shares: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(scores))
    for column, score in enumerate(scores):
        for details in score.details:
            for name, share in details.get("bought", ()):
                shares[name][column] += share / len(score.details)
    names = sorted(shares, key=lambda name: -sum(shares[name]))[:_MOST_FEATURES]
    return list(map(terms_of, scores)), names, [shares[name] for name in names]
