"""Figures 1 to 4 of Chizi (2025), its published ranges, and its claims."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsebandits.core.types import Vector
from sparsebandits.core.wording import number
from sparsebandits.experiments.scores import Score
from sparsebandits.reports.curves import draw_band
from sparsebandits.reports.page import Section
from sparsebandits.reports.style import COLOURS, finished, line_styles
from sparsebandits.reports.text_table import TextTable
from sparsebandits.reports.theses.claims import METHOD, Claims, Study

HORIZON = 2000
PICTURED = ("linear features=25", "branin features=25")

_PROBLEMS, _FEATURES = ("linear", "branin"), (5, 15, 25)
_POLICIES, _KERNELS = ("si-bo", "si-bkb"), ("rbf", "rq", "matern")
_BESIDE = ("si-bo aligned", "si-bo defaults", "si-bkb defaults", "subspace-gp", "gp-ucb", "linucb", "uniform")
_PUBLISHED = {
    ("linear", "si-bo"): "58 to 109",
    ("linear", "si-bkb"): "50 to 88",
    ("branin", "si-bo"): "17 to 27",
    ("branin", "si-bkb"): "15 to 24",
}
_LAST_ROUNDS = 100
_AXIS = "regret / round, against the best fixed arm"


def _environment(problem: str, features: int) -> str:
    return f"{problem} features={features}"


def sections(study: Study) -> list[Section]:
    """The claims, the four figures, and the published ranges beside ours."""
    problems = [p for p in _PROBLEMS if any(study.get(_environment(p, n), "si-bo rbf") for n in _FEATURES)]
    if not problems:
        return []
    figures = Section("The thesis's figures")
    for first, draw, what in (
        (1, _summary, "RBF at the lowest and highest sparsity, and the last 100 rounds"),
        (3, _grid, "every kernel and dimension"),
    ):
        for problem in problems:
            count = first + _PROBLEMS.index(problem)
            caption = f"Figure {count}. The {problem} problem: {what}. Bands and bars are one standard deviation."
            figures.pictures.append(finished(draw(study, problem), f"figure-{count}-{problem}", caption))
    claims = [_claims(study, problem) for problem in problems]
    note = "Regret a round against the best fixed arm, at the horizon: the range over kernels and dimensions."
    return [
        Section(
            "The thesis's claims",
            [METHOD, "Regret is a round, against the best fixed arm."],
            [own.verdicts() for own in claims],
        ),
        figures,
        Section(
            "Published values",
            [note],
            [TextTable("", ["problem", "policy", "published", "ours"], list(_published(study, problems)), (0, 1))],
        ),
        Section("Each claim, by configuration", tables=[own.evidence() for own in claims]),
    ]


def _published(study: Study, problems: list[str]) -> Iterator[list[str]]:
    for problem, policy in product(problems, (*_POLICIES, *_BESIDE)):
        labels = [f"{policy} {kernel}" for kernel in _KERNELS] if policy in _POLICIES else [policy]
        scores = [study.get(_environment(problem, n), label) for n, label in product(_FEATURES, labels)]
        if values := [float(s.totals["regret_fixed_arm"].mean() / s.steps[-1]) for s in scores if s]:
            yield [
                problem,
                policy,
                _PUBLISHED.get((problem, policy), ""),
                f"{number(min(values))} to {number(max(values))}",
            ]


def _panel(axes: Axes, study: Study, problem: str, features: int, kernel: str) -> None:
    styles = line_styles((*_POLICIES, "subspace-gp"))
    for name, style in styles.items():
        if score := study.get(_environment(problem, features), f"{name} {kernel}" if name in _POLICIES else name):
            draw_band(axes, score.steps, score.regret_fixed_arm / score.steps, name, {**style, "label": name})
    axes.set(title=f"{kernel}, {features} features", xlim=(0, None))


def _late(score: Score) -> Vector:
    """Each trial's regret a round so far, averaged over the last rounds."""
    found: Vector = (score.regret_fixed_arm / score.steps)[:, score.steps > score.steps[-1] - _LAST_ROUNDS].mean(axis=1)
    return found


def _summary(study: Study, problem: str) -> Figure:
    figure = Figure(figsize=(11, 7.2), layout="constrained")
    curves, bars = figure.subplots(2, 2, sharey="row")
    for axes, features in zip(curves, (_FEATURES[0], _FEATURES[-1]), strict=True):
        _panel(axes, study, problem, features, "rbf")
        axes.set_xlabel("round")
    for axes, policy in zip(bars, _POLICIES, strict=True):
        for offset, (kernel, hatch) in enumerate(zip(_KERNELS, ("", "//", ".."), strict=True)):
            scores = [study.get(_environment(problem, n), f"{policy} {kernel}") for n in _FEATURES]
            late = [_late(score) if score else np.full(1, np.nan) for score in scores]
            look = {"color": COLOURS[3 + offset], "hatch": hatch, "label": kernel}
            axes.bar(
                np.arange(3) + 0.27 * (offset - 1),
                [v.mean() for v in late],
                0.25,
                yerr=[v.std() for v in late],
                **look,
            )
        axes.set_xticks(range(3), map(str, _FEATURES))
        axes.set(title=f"{policy}, last {_LAST_ROUNDS} rounds", xlabel="features")
        axes.margins(y=0.2)
    for axes in (curves[0], bars[0]):
        axes.set_ylabel(_AXIS)
        axes.legend(ncols=3, loc="upper right")
    return figure


def _grid(study: Study, problem: str) -> Figure:
    figure = Figure(figsize=(11, 8.4), layout="constrained")
    panels = figure.subplots(3, 3, sharex=True, sharey=True)
    for axes, (kernel, features) in zip(panels.flat, product(_KERNELS, _FEATURES), strict=True):
        _panel(axes, study, problem, features, kernel)
    figure.supxlabel("round")
    figure.supylabel(_AXIS)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _claims(study: Study, problem: str) -> Claims:
    """Sections 6 and 7 of the thesis. Each claim is tested on the problem of which it is made."""
    claims, horizon = Claims(f"The {problem} problem"), next(iter(study.cells.values())).steps[-1]

    def regret(label: str, features: int) -> Vector:
        found: Vector = study.mean([(_environment(problem, features), label)], "regret_fixed_arm") / horizon
        return found

    for kernel, n in product(_KERNELS, _FEATURES):
        sketched, exact = regret(f"si-bkb {kernel}", n), regret(f"si-bo {kernel}", n)
        claims.alike("SI-BKB matches SI-BO to within a tenth", f"{kernel}, {n} features", sketched, exact)
        if np.count_nonzero(known := ~np.isnan(sketched - exact)) > 1:
            deviation = float(exact[known].std(ddof=1))
            claims.alike(
                "SI-BKB is within one deviation of SI-BO", f"{kernel}, {n} features", sketched, exact, deviation
            )
    for n in _FEATURES:
        aligned, astray = regret("si-bo aligned", n), regret("si-bo rbf", n)
        claims.lower("Misalignment adds to the plateau", f"{n} features, aligned and as published", aligned, astray)
        claims.lower(
            "Misalignment causes most of it", f"{n} features, aligned and half as published", aligned, astray / 2
        )
    for policy, kernel in product(_POLICIES, _KERNELS):
        label = f"{policy} {kernel}"
        by_features = {n: regret(label, n) for n in _FEATURES}
        if problem == "branin":
            for n in (5, 25):
                claims.lower("Regret spikes at 15 features", f"{label}, {n} and 15", by_features[n], by_features[15])
            for n in _FEATURES if kernel != "rbf" else ():
                compared = f"{label} and rbf, {n} features"
                claims.alike("The kernel hardly matters", compared, by_features[n], regret(f"{policy} rbf", n))
        elif label != "si-bo rbf":
            claims.lower("Sparsity improves regret", f"{label}, 25 and 5 features", by_features[25], by_features[5])
    return claims
