"""The report of an experiment."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from sparsebandits.core.wording import number
from sparsebandits.experiments.folder import safe_name
from sparsebandits.experiments.scores import Score, Scores
from sparsebandits.reports import curves, learned, spending, standings
from sparsebandits.reports.page import Page, Section
from sparsebandits.reports.style import drawing, finished, line_styles, short
from sparsebandits.reports.text_table import TextTable, span, with_span

_MOST_LINES = 14
_MOST_ANSWERS = 6
_MOST_SURFACES = 3
_MOST_PICTURED = 24
_LISTED_FEATURES = 12
_TRACE_CAPTIONS = {"alignment": "The share of the true subspace that the learned one holds; 1 is all of it."}


def ranking_table(label: str, group: Sequence[Score]) -> TextTable:
    """One environment's policies from best to worst, and the best single arm."""
    header = [
        "policy",
        "reward",
        "regret",
        "95% interval",
        "behind the first (paired)",
        "features read",
        "seconds",
    ]
    table, is_beaten = TextTable(label, header), group[0].loses_to_one_arm()
    first = "0" if is_beaten else "tied" if any(score.is_level(group) for score in group[1:]) else "best"
    for score in group:
        mean_of = {measure: float(values.mean()) for measure, values in score.totals.items()}
        behind = first if score is group[0] else with_span(score.behind(group))
        regret = [number(mean_of["regret"]), span(score.interval()), behind]
        read = f"{mean_of['features_read']:,.1f}".removesuffix(".0")
        table.rows.append([score.label, number(mean_of["reward"]), *regret, read, f"{mean_of['seconds']:.2f}"])
    fullest = max(group, key=lambda score: len(score.trials))
    single = fullest.possible(fullest.totals["regret"] - fullest.totals["regret_fixed_arm"])
    reward = float(np.mean([details["best_fixed"] for details in fullest.details]))
    table.rows.append(
        ["(best single arm)", number(reward), number(single.value), span(single), "best" * is_beaten, "0", ""]
    )
    terms = group[0].environment
    for measure, is_shown in (("cost", terms.get("costs")), ("net_reward", terms.get("reward_per_cost"))):
        if is_shown:
            table.header.insert(-1, measure.replace("_", " "))
            means = [*(float(score.totals[measure].mean()) for score in group), 0.0 if measure == "cost" else reward]
            for row, mean in zip(table.rows, means, strict=True):
                row.insert(-1, number(mean))
    return table


def answers(scores: Scores) -> list[str]:
    """How much to spend; and which policy to choose, for each environment if there are few."""
    groups = scores.by_environment()
    found = [line for sweep in spending.sweeps_in(scores) for line in spending.advice(sweep)]
    return [
        *found,
        *(f"On {label}, {_answer(group)}." for label, group in groups.items() if len(groups) <= _MOST_ANSWERS),
    ]


def _answer(group: Sequence[Score]) -> str:
    first, level = group[0], [score.label for score in group[1:] if score.is_level(group)]
    verb, measure = ("nets", "net_reward") if first.environment.get("reward_per_cost") else ("earns", "reward")
    earns = f"{verb} {number(float(first.totals[measure].mean()))} a round"
    if first.loses_to_one_arm():
        single = number(float(np.mean([details["best_fixed"] for details in first.details])))
        return f"no policy beats one arm for everybody: that earns {single}, and {first.label} {earns}"
    if level:
        return f"there is no clear lead among {', '.join([first.label, *level])}: the first {earns}"
    return f"{first.label} {'leads, and ' * (len(group) > 1)}{earns}"


def alerts(scores: Scores) -> list[str]:
    """What a reader must know about trials that are lacking, or do not belong together."""
    causes = Counter((f["policy"], f["environment"], f["cause"][:300]) for f in scores.failures)
    found = [
        f"{policy} on {place}: {count} failed with {cause}" for (policy, place, cause), count in causes.most_common(10)
    ]
    if found:
        found.append("Failed trials are left out of the averages. Their tracebacks are in failures.json.")
    if unplayed := scores.missing - len(scores.failures):
        found.append(f"{unplayed:,} trials have not been played. Run the experiment again to finish them.")
    return found + [f"The trials of {label} are from different revisions of it." for label in scores.mixed]


def experiment_page(scores: Scores, pictured: Sequence[str] | None = None) -> Page:
    """A ranking for each environment and figures for the `pictured` ones, after the plots of any sweep of prices."""
    document = scores.document
    lead = (
        f"Trials: {document['trials']}, from seed {document['seed']}. "
        "Regret is the reward lost against the best arm on offer, "
        "summed over the rounds; lower is better. Intervals are 95%, over trials. In a trial every policy meets the "
        "same rounds. The intervals of how far each is behind the best hold all at once, for one problem: where no "
        "policy is really better, any of them excludes 0 in at most 1 run of 20."
    )
    if any(score.is_table() for score in scores.cells):
        lead += (
            " Shuffles of one table are not fresh data, so the interval of a regret speaks of this table alone. "
            "Those of the differences also allow for its rows being a sample."
        )
    if any(environment.get("reward_per_cost") for environment in document["environments"]):
        lead += " Where features are charged for, policies are ranked, and set behind the best, net of their costs."
    page = Page(document["name"], lead, alerts(scores), settings=json.dumps(document, indent=2, ensure_ascii=False))
    page.answers = answers(scores)
    page.alerts += document.get("warnings", [])
    groups = scores.by_environment()
    if pictured is None and len(groups) > _MOST_PICTURED:
        page.alerts.append(f"Only the first {_MOST_PICTURED} environments have figures. All are in the tables.")
    with drawing():
        for position, sweep in enumerate(spending.sweeps_in(scores)[:_MOST_PICTURED], 1):
            page.sections.append(_spending_section(sweep, position, _styles(scores, sweep.scores)))
        for position, (label, group) in enumerate(groups.items(), 1):
            section = Section(label, tables=[ranking_table(label, group)])
            if position <= _MOST_PICTURED if pictured is None else label in pictured:
                section.tables += _reliance_tables(group)
                for name, figure, caption in _figures(short(label, 60), group, _styles(scores, group)):
                    if figure is not None:
                        section.pictures.append(finished(figure, f"{position}-{safe_name(label)}-{name}", caption))
            page.sections.append(section)
    return page


def _styles(scores: Scores, group: Sequence[Score]) -> curves.Styles:
    """A policy keeps its look across environments, unless there are too many for that."""
    labels = dict.fromkeys(policy["label"] for policy in scores.document["policies"])
    return line_styles(labels if len(labels) <= _MOST_LINES else (score.label for score in group))


def _figures(title: str, group: list[Score], styles: curves.Styles) -> Iterator[tuple[str, Figure | None, str]]:
    lines = group[:_MOST_LINES]
    band = "mean over trials, in a band of one standard deviation."
    band += f" Only the best {_MOST_LINES} policies are drawn." if len(group) > _MOST_LINES else ""
    yield (
        "cumulative-regret",
        curves.regret_over_time(lines, styles, False, title),
        f"Cumulative regret: {band} A line far above the rest leaves by the top.",
    )
    yield (
        "average-regret",
        curves.regret_over_time(lines, styles, True, title),
        f"Regret a round so far: {band}",
    )
    yield (
        "ranking",
        standings.ranking(group, styles, title),
        "Final regret and paired differences, with 95% intervals.",
    )
    yield (
        "expense",
        standings.expense(group[: standings.MOST_ROWS], styles, title),
        "What each policy read, and its own CPU time.",
    )
    which = "in the first trial" if len(learned.shown_trials(group[0])) == 1 else "averaged over trials"
    caption = (
        f"The features that each policy came to rely on, {which}. For auto and the Bayesian selector this is the "
        "probability that the feature matters; for the others, its weight as a share of the largest."
    )
    yield "features", learned.relevance_grid(lines, title), caption
    keys = curves.traced(lines)
    if picking := [key for key in ("precision", "recall") if key in keys]:
        caption = "Precision and recall of the features rated above a half, against those that truly matter."
        yield "precision-recall", curves.trace_over_time(lines, styles, picking, title), caption
    for key in keys:
        if key not in picking:
            caption = _TRACE_CAPTIONS.get(key, f"The {key} over time, averaged over trials.")
            yield safe_name(key), curves.trace_over_time(lines, styles, [key], title), caption
    with_surface = [score for score in group if any(details.get("surface") for details in score.details)]
    for rank, score in enumerate(with_surface[:_MOST_SURFACES], 1):
        caption = f"The reward that {score.label} predicts over its learned subspace, in one trial."
        yield f"surface-{rank}", learned.reward_surface(score, f"{title}: {short(score.label)}"), caption


def _reliance_tables(group: Sequence[Score]) -> list[TextTable]:
    """The features in full, where they have names: auto's, whose ratings are probabilities, or else the best's."""
    for score in sorted(group, key=lambda score: score.policy["type"] not in ("auto", "spike-slab")):
        leading = list(learned.reliance(score).items())[:_LISTED_FEATURES]
        if leading and not all(name.isdigit() for name, _ in leading):
            rows = [[name, f"{relevance:.2f}", f"{share:.0%}"] for name, (relevance, share) in leading]
            return [
                TextTable(
                    f"The features that {score.label} relied on",
                    ["feature", "relevance", "rounds read"],
                    rows,
                )
            ]
    return []


def _spending_section(sweep: spending.Sweep, position: int, styles: curves.Styles) -> Section:
    caption = (
        "Mean reward against what was spent, with 95% intervals. Beside each point is its budget or reward per cost. "
        "Reading nothing is the best single arm, and reading everything is auto with no limit."
    )
    name = (
        "reward-by-budget"
        if all(score.environment["budget"] is not None for score in sweep.scores)
        else "reward-by-cost"
    )
    section = Section("What money buys", [], [spending.options_table(sweep)])
    section.pictures.append(finished(spending.reward_by_cost(sweep, styles), f"{name}-{position}", caption))
    if (grid := spending.purchases_grid(sweep)) is not None:
        caption = "The share of rounds in which the best policy on each of the terms bought a feature, trials included."
        section.tables.append(spending.purchases_table(sweep))
        section.pictures.append(finished(grid, f"bought-{position}", caption))
    return section
