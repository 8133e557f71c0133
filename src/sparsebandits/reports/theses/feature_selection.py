"""Figures 1 to 6 of Damyanov (2025), its published values, and its claims."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sparsebandits.core.types import Vector
from sparsebandits.reports.curves import draw_band
from sparsebandits.reports.page import Section
from sparsebandits.reports.style import finished, line_styles
from sparsebandits.reports.text_table import TextTable, with_span
from sparsebandits.reports.theses.claims import METHOD, Claims, Study
from sparsebandits.theses.feature_selection.coverage import capture_probability, models_needed

HORIZON = 1000
PICTURED = ("means by feature", "means by arm")

_ELIMINATION = (
    "Elimination cannot change our regret: a model that is far enough behind to go has long had no weight. "
    "So what is tested is whether any goes."
)

#: A line of a panel: its name, the policy's label, the published final regret, and `relevant`.
Line = tuple[str, str, int | None, int]
Panel = tuple[str, list[Line]]
_SUBSETS, _MODELS = (20, 40, 60, 80, 100), (1, 5, 10, 20, 40)


def _by_subset(policy: str, subsets: tuple[int, ...], published: tuple[int, ...]) -> list[Line]:
    return [(f"subset {n}", f"{policy} subset={n}", value, 5) for n, value in zip(subsets, published, strict=True)]


def _by_models(policy: str, published: tuple[int, ...]) -> list[Line]:
    return [(f"models {n}", _with_models(policy, n), value, 5) for n, value in zip(_MODELS, published, strict=True)]


def _with_models(policy: str, models: int) -> str:
    return f"{policy} subset=60" if models == 10 else f"{policy} models={models}"


def _everything(subset: int, published: tuple[int, ...]) -> Panel:
    names = ("linucb-subset", "squarecb-fsslr", "squarecb-bayesian", "fs-scb-random", "fs-scb-bayesian")
    labels = [f"{name} subset={subset}" + " models=15" * name.startswith("fs-scb") for name in names]
    lines: list[Line] = [("linucb as published", "linucb as published", published[0], 5)]
    lines += [(name, label, value, 5) for name, label, value in zip(names, labels, published[1:], strict=True)]
    return f"subset {subset}", lines + [
        (name, name, None, 5) for name in ("linucb with the noise level", "greedy", "auto")
    ]


_SPARSITY: list[Line] = [
    (f"relevant {n}", "squarecb-fsslr subset=60", value, n)
    for n, value in zip((1, 5, 10, 20, 40), (630, 795, 825, 980, 980), strict=True)
]
_ROWS: list[Line] = [
    ("full rows", "squarecb-bayesian rows=full", 220, 5),
    ("projected rows", "squarecb-bayesian subset=60", 410, 5),
]
_FIGURES: dict[int, tuple[str, Panel, Panel]] = {
    1: (
        "SquareCB with FSSLR",
        ("relevant 5", _by_subset("squarecb-fsslr", (60, 70, 80, 90, 100), (595, 620, 290, 187, 85))),
        ("subset 60", _SPARSITY),
    ),
    2: (
        "SquareCB with Bayesian feature selection",
        ("projected rows", _by_subset("squarecb-bayesian", _SUBSETS, (925, 715, 510, 255, 225))),
        ("subset 60", _ROWS),
    ),
    3: (
        "FS-SCB with 10 models",
        ("Bayesian", _by_subset("fs-scb-bayesian", _SUBSETS, (109, 100, 107, 113, 120))),
        ("random", _by_subset("fs-scb-random", _SUBSETS, (1300, 520, 355, 200, 160))),
    ),
    4: (
        "FS-SCB with subsets of 60",
        ("Bayesian", _by_models("fs-scb-bayesian", (100, 127, 108, 111, 108))),
        ("random", _by_models("fs-scb-random", (590, 385, 345, 375, 365))),
    ),
    6: (
        "All policies",
        _everything(40, (495, 1225, 1240, 965, 690, 103)),
        _everything(80, (485, 880, 370, 425, 225, 118)),
    ),
}


def _environment(means: str, relevant: int = 5) -> str:
    return f"means by {means}" if relevant == 5 else f"by {means} relevant={relevant}"


def sections(study: Study) -> list[Section]:
    """The claims, the figures under each reading of the problem, and the published values beside ours."""
    settings = [means for means in ("feature", "arm") if any(e == _environment(means) for e, _ in study.cells)]
    if not settings:
        return []
    count = (
        f"By Equation 5, 95% at 100 features, 5 relevant and subsets of 20 needs {models_needed(100, 5, 20):,} models."
    )
    claims = [_claims(study, means) for means in settings]
    found = [Section("The thesis's claims", [METHOD, _ELIMINATION, count], [own.verdicts() for own in claims])]
    for means in settings:
        section = Section(f"The thesis's figures, means by {means}")
        for number, (title, *panels) in _FIGURES.items():
            if number == 6:
                section.pictures.append(
                    finished(
                        _contours(),
                        f"figure-5-{means}",
                        "Figure 5. Equation 5, which no setting of the means changes.",
                    )
                )
            caption = f"Figure {number}. {title}: cumulative regret, in a band of one standard deviation."
            section.pictures.append(finished(_curves(study, means, title, panels), f"figure-{number}-{means}", caption))
        found.append(section)
    header = ["figure", "line", "published", *(f"ours, means by {means}" for means in settings)]
    note = 'Final regret, with 95% intervals. The published values were read from figures made with means = "feature".'
    return [
        *found,
        Section("Published values", [note], [TextTable("", header, list(_published(study, settings)), (0, 1))]),
        Section("Each claim, by configuration", tables=[own.evidence() for own in claims]),
    ]


def _published(study: Study, settings: list[str]) -> Iterator[list[str]]:
    for number, (title, *panels) in _FIGURES.items():
        for heading, lines in panels:
            for name, label, value, relevant in lines:
                scores = [study.get(_environment(means, relevant), label) for means in settings]
                ours = [with_span(score.interval()) if score else "" for score in scores]
                yield [f"{number}: {title}, {heading}", name, f"{value:,}" if value else "", *ours]


def _curves(study: Study, means: str, title: str, panels: list[Panel]) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, (heading, lines) in zip(figure.subplots(1, 2), panels, strict=True):
        styles = line_styles(name for name, *_ in lines)
        for name, label, _, relevant in lines:
            if score := study.get(_environment(means, relevant), label):
                draw_band(axes, score.steps, score.regret, name, {**styles[name], "label": name}, 0)
        axes.set(
            title=f"{title}, {heading}",
            xlabel="round",
            ylabel="cumulative regret",
            xlim=(0, None),
            ylim=(0, None),
        )
        if axes.get_lines():
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3 if len(lines) < 6 else 2)
    figure.set_figheight(3.9 + 0.11 * max(len(lines) for _, lines in panels))
    return figure


def _contours() -> Figure:
    figure = Figure(figsize=(11, 4.0), layout="constrained")
    subsets, counts = np.arange(1, 101), np.arange(1, 51)
    by_models = [[capture_probability(100, 5, int(n), int(models)) for n in subsets] for models in counts]
    by_relevant = [[capture_probability(100, int(relevant), int(n)) for n in subsets] for relevant in counts]
    panels = (
        ("models", "100 features, 5 relevant", by_models),
        ("relevant", "100 features, 1 model", by_relevant),
    )
    for axes, (label, title, probabilities) in zip(figure.subplots(1, 2), panels, strict=True):
        filled = axes.contourf(subsets, counts, probabilities, np.linspace(0, 1, 11), cmap="viridis")
        axes.set(xlabel="subset", ylabel=label, title=title)
        axes.grid(visible=False)
    figure.colorbar(filled, label="probability that a model holds every relevant feature")
    return figure


def _claims(study: Study, means: str) -> Claims:
    """Section 7 of the thesis, in its order. A trend is tested between each setting and the next."""
    claims = Claims(f"Means by {means}")
    lower, published = claims.lower, "linucb as published"

    def regret(label: str, relevant: int = 5, measure: Any = "regret") -> Vector:
        return study.mean([(_environment(means, relevant), label)], measure)

    def at(policy: str, subset: int) -> Vector:
        return regret(f"{policy} subset={subset}")

    def along(claim: str, policy: str, subsets: tuple[int, ...]) -> None:
        for better, worse in pairwise(subsets):
            lower(claim, f"subsets {better} and {worse}", at(policy, better), at(policy, worse))

    fsslr, bayesian, informed, random = "squarecb-fsslr", "squarecb-bayesian", "fs-scb-bayesian", "fs-scb-random"
    along("FSSLR gains from a larger subset", fsslr, (100, 90, 80, 70, 60))
    for pair in pairwise((1, 5, 10, 20, 40)):
        compared = "{} and {} relevant".format(*pair)
        lower("FSSLR gains from a sparser problem", compared, *(regret(f"{fsslr} subset=60", n) for n in pair))
    lower("Reading the top weights hurts FSSLR", "subset 60", at(fsslr, 60), regret(f"{fsslr} top-weights"))
    along("Bayesian SquareCB always gains from a larger subset", bayesian, _SUBSETS[::-1])
    lower("Full rows beat projected rows", "subset 60", regret(f"{bayesian} rows=full"), at(bayesian, 60))
    lower("Debiasing projected rows hurts", "subset 60", at(bayesian, 60), regret(f"{bayesian} rows=debiased"))
    for policy, subset in product((informed, random), _SUBSETS):
        first = regret(label := f"{policy} subset={subset}", measure=lambda s: s.regret[:, (len(s.steps) - 1) // 2])
        lower("FS-SCB's regret is sublinear", f"{label}, second and first half", regret(label) - first, first)
    for policy in (informed, random):
        by_models = {models: regret(_with_models(policy, models)) for models in _MODELS}
        for fewer, more in pairwise(_MODELS):
            lower("FS-SCB gains from more models", f"{policy}, {more} and {fewer}", by_models[more], by_models[fewer])
        gains = (by_models[10] - by_models[40]) / 30, (by_models[1] - by_models[10]) / 9
        lower("Those gains diminish", f"{policy}, gain a model from 10 to 40 and from 1 to 10", *gains)
        left = regret(
            f"{policy} eliminating", measure=lambda s: [d["trace"][-1].get("models in play", np.nan) for d in s.details]
        )
        claims.alike("Elimination removes no models", f"{policy}, models left of 10", left, np.full(len(left), 10.0))
    along("Bayesian FS-SCB gains from a smaller subset, up to a point", informed, _SUBSETS[1:])
    along("Random FS-SCB gains from a larger subset", random, _SUBSETS[::-1])
    for policy, subset in product((fsslr, random), (80, 100)):
        lower(
            "Random selection beats LinUCB at large subsets",
            f"{policy} subset={subset}",
            at(policy, subset),
            regret(published),
        )
    for (chosen, blind), subset in product(((bayesian, fsslr), (informed, random)), _SUBSETS):
        compared = f"{chosen} subset={subset}"
        lower(
            "Informed selection beats its random counterpart at every subset",
            compared,
            at(chosen, subset),
            at(blind, subset),
        )
        for baseline, theirs in ((published, regret(published)), ("linucb-subset", at("linucb-subset", subset))):
            lower(
                "Informed selection beats both baselines at every subset",
                f"{compared} and {baseline}",
                at(chosen, subset),
                theirs,
            )
    for heading, lines in _FIGURES[6][1:]:
        *rivals, best = (line for line in lines if line[2] is not None)
        for name, label, *_ in rivals:
            lower(
                "Bayesian FS-SCB is the best in every configuration",
                f"{heading} and {name}",
                regret(best[1]),
                regret(label),
            )
    return claims
