"""Testing a claim against a study's trials."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsebandits.core.types import Vector
from sparsebandits.core.wording import number
from sparsebandits.experiments.scores import Score, Scores
from sparsebandits.numerics.intervals import Interval, mean_interval
from sparsebandits.reports.text_table import TextTable, with_span

HOLDS, FAILS, UNSURE = "holds", "does not hold", "cannot tell"
#: Two policies count as alike if their difference is surely within this share of their regret.
ALIKE = 0.1
METHOD = (
    "A claim is tested in each configuration that its wording covers, by a 95% interval of a difference in final "
    "regret, paired by trial. A difference holds if the interval lies on its side of 0. No difference holds if the "
    "interval lies within a tenth of the regret, and does not if it lies wholly outside. The claim holds if it does "
    "in every configuration, and does not if any contradicts it."
)


class Study:
    """Scores by the labels of their environment and policy."""

    def __init__(self, scores: Scores) -> None:
        self.cells = {(score.environment["label"], score.label): score for score in scores.cells}
        self.trials = scores.document["trials"]

    def get(self, environment: str, policy: str) -> Score | None:
        """A score, if the study has it."""
        return self.cells.get((environment, policy))

    def mean(self, pairs: Sequence[tuple[str, str]], measure: str | Callable[[Score], Any] = "regret") -> Vector:
        """For each trial, the mean over these environments and policies; NaN where one of them lacks it."""
        table: Any = np.full((len(pairs), self.trials), np.nan)
        for row, pair in zip(table, pairs, strict=True):
            if score := self.cells.get(pair):
                row[score.trials] = score.totals[measure] if isinstance(measure, str) else measure(score)
        found: Vector = table.mean(axis=0)
        return found


class Claims:
    """Claims, each with a verdict for every configuration in which it was tested. Absent trials are left out."""

    def __init__(self, title: str) -> None:
        self.title = title
        #: For each claim: the verdict, the configuration, the two means, and their difference.
        self.tests: dict[str, list[tuple[str, str, str, str]]] = {}

    def lower(self, claim: str, compared: str, first: Vector, second: Vector) -> None:
        """That the first is lower than the second."""
        if (gap := _gap(first, second)) is not None:
            self._add(claim, HOLDS if gap.high < 0 else FAILS if gap.low >= 0 else UNSURE, compared, first, second, gap)

    def alike(self, claim: str, compared: str, first: Vector, second: Vector, margin: float | None = None) -> None:
        """That the two do not differ by more than the margin, which by default is a share of the second."""
        if (gap := _gap(first, second)) is not None:
            margin = ALIKE * abs(float(np.nanmean(second))) if margin is None else margin
            within, outside = -margin <= gap.low and gap.high <= margin, gap.low > margin or gap.high < -margin
            self._add(claim, HOLDS if within else FAILS if outside else UNSURE, compared, first, second, gap)

    def verdicts(self) -> TextTable:
        """A row for each claim."""
        table = TextTable(self.title, ["claim", "verdict", "holds in", "contradicted by"], words=(0, 1, 3))
        for claim, tests in self.tests.items():
            held = sum(test[0] == HOLDS for test in tests)
            against = [f"{compared}: {gap}" for verdict, compared, _, gap in tests if verdict == FAILS]
            verdict = FAILS if against else HOLDS if held == len(tests) else UNSURE
            table.rows.append([claim, verdict, f"{held} of {len(tests)}", "; ".join(against)])
        return table

    def evidence(self) -> TextTable:
        """A row for each configuration."""
        header = ["claim", "verdict there", "compared", "means", "difference (95% interval)"]
        rows = [[claim, *test] for claim, tests in self.tests.items() for test in tests]
        return TextTable(self.title, header, rows, words=(0, 1, 2))

    def _add(self, claim: str, verdict: str, compared: str, first: Vector, second: Vector, gap: Interval) -> None:
        means = f"{number(float(np.nanmean(first)))} against {number(float(np.nanmean(second)))}"
        self.tests.setdefault(claim, []).append((verdict, compared, means, with_span(gap)))


def _gap(first: Vector, second: Vector) -> Interval | None:
    gaps = (first - second)[~np.isnan(first - second)]
    return mean_interval(gaps) if len(gaps) else None
