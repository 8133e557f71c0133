"""The report of an evaluation."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from sparsebandits.analysis.judging import Baseline, Judgement, answer
from sparsebandits.core.wording import number
from sparsebandits.numerics.intervals import Interval
from sparsebandits.reports.page import Page, Section
from sparsebandits.reports.standings import draw_interval
from sparsebandits.reports.style import COLOURS, GREY, canvas, drawing, finished, short
from sparsebandits.reports.text_table import TextTable, span, with_span

_LEAD = (
    "The mean reward that each policy would have earned on the logged rows. Trust the doubly robust estimate (dr) "
    "first: only its interval allows for arms that the logger hardly tried. ips and snips reweight the logged "
    "rewards, and dm rests on a reward model alone. Named policies and the model are scored only on rows that they "
    "did not learn from."
)


def evaluation_tables(logged: Baseline, judgements: Sequence[Judgement]) -> list[TextTable]:
    """The estimates, and each policy against the log."""
    estimates = TextTable("Estimates", ["policy", "estimator", "value", "95% interval", "effective rows"], words=(0, 1))
    estimates.rows.append(["logged", "mean", number(logged.reward.value, 4), span(logged.reward), f"{logged.rows:,}"])
    verdicts = TextTable(
        "Against the log", ["policy", "verdict", "gain (dr, paired)", "logged on the same rows"], words=(0, 1)
    )
    for judged in judgements:
        for name, estimate in judged.estimates.items():
            effective = f"{judged.rows:,}" if name == "dm" else f"{judged.effective_rows:,.1f}"
            estimates.rows.append([judged.label, name, number(estimate.value, 4), span(estimate), effective])
        verdicts.rows.append([judged.label, judged.verdict(), with_span(judged.gain), number(judged.baseline, 4)])
    return [estimates, verdicts, *([] if math.isnan(logged.cost) else [_costs(logged, judgements)])]


def _costs(logged: Baseline, judgements: Sequence[Judgement]) -> TextTable:
    rows = [["logged", number(logged.cost), number(logged.net(logged.reward, logged.cost), 4), ""]]
    for judged in judgements:
        net, gain = logged.net(judged.estimates["dr"], judged.cost), judged.net_gain
        rows.append([judged.label, number(judged.cost), number(net, 4), with_span(gain) if gain else ""])
    if math.isnan(logged.reward_per_cost):
        return TextTable("Costs (--reward-per-cost gives net rewards)", ["policy", "cost"], [row[:2] for row in rows])
    title = f"Net of costs, at {logged.reward_per_cost:g} a unit"
    return TextTable(title, ["policy", "cost", "net reward", "net gain (dr, paired)"], rows)


def evaluation_page(name: str, logged: Baseline, judgements: Sequence[Judgement], warnings: list[str]) -> Page:
    """The tables and the plot."""
    with drawing():
        caption = (
            "Each estimate with its 95% interval. The band is the log's own; a black line, its mean on the rows judged."
        )
        picture = finished(_plot(logged.reward, judgements), "estimates", caption)
    advice = [f"{judged.label}: {judged.advice}" for judged in judgements if judged.advice]
    section = Section("Estimates", advice, evaluation_tables(logged, judgements), [picture])
    return Page(f"Evaluation of {name}", _LEAD, warnings, [section], answers=[answer(logged, judgements)])


def _plot(logged: Interval, judgements: Sequence[Judgement]) -> Figure:
    figure, axes = canvas(1.2 + 1.05 * len(judgements))
    axes.axvspan(logged.low, logged.high, color=GREY, alpha=0.18, linewidth=0)
    places, labels = [], []
    for block, judged in enumerate(judgements):
        for line, ((name, estimate), marker) in enumerate(zip(judged.estimates.items(), "s^Do", strict=True)):
            places.append(5 * block + line)
            labels.append(f"{short(judged.label, 24)}{' (unreliable)' if judged.caveats else ''}: {name}")
            draw_interval(axes, places[-1], estimate, GREY if judged.caveats else COLOURS[block % len(COLOURS)], marker)
        axes.vlines(judged.baseline, 5 * block - 0.6, 5 * block + 3.6, color="black", linewidth=1.2)
    axes.set_yticks(places, labels)
    axes.invert_yaxis()
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("mean reward")
    return figure
