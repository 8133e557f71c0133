"""The regressor of FSSLR."""

import math
from dataclasses import dataclass

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.model import Model
from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.types import Count, Matrix, NonNegative, Probability, Random, Vector
from sparsebandits.numerics.linear import lengthened
from sparsebandits.theses.feature_selection.dantzig_selector import dantzig_selector
from sparsebandits.theses.feature_selection.gibbs import Moments

_MOST_COLUMNS = 2000


def _check_width(width: int) -> None:
    limits.at_most("columns for the Dantzig selector", width, _MOST_COLUMNS, "Use auto, which is linear in them.")


@dataclass
class Dantzig(Model):
    """The Dantzig selector, refitted at powers of two and cut to its `relevant` largest weights (Kale et al. 2017).

    Whoever feeds it rows with only some entries, scaled up to be unbiased, sets `share` to the probability that an
    entry is present.

    Args:
        relevant: How many of the largest weights to keep; by default all.
        tolerance: The constant C of the selector's constraint. Damyanov (2025) has 0.1.
        noise: The reward's standard deviation, σ in that constraint.
        delta: Its δ.
    """

    relevant: Count | None = None
    tolerance: NonNegative = 0.1
    noise: NonNegative = 0.1
    delta: Probability = 0.95

    most_columns = _MOST_COLUMNS

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        _check_width(problem.features)
        self.problem = problem
        self.data = Moments()
        self.weights: Vector = np.zeros(0)
        self.share = 1.0
        self.excess: Vector = np.zeros(0)
        self.age, self.due = 0.0, 1.0

    def widen(self, width: int) -> None:
        _check_width(width)
        super().widen(width)
        self.data.widen(width)
        self.excess = lengthened(self.excess, width)
        self.weights = lengthened(self.weights, width)

    def predict(self, rows: Matrix) -> Vector:
        return rows @ self.weights

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.data.add(row, reward, weight)
        self.excess += weight * (1 - self.share) * row * row
        self.age += 1
        if self.age >= self.due and self.width:
            self.due = 2 * self.age
            self._refit()

    def bound(self) -> float:
        """C √(d log(td/δ) / (tk)) (σ + d/k), where k/d is `share`."""
        rounds = max(self.data.count, 1.0)
        deviation = math.sqrt(math.log(rounds * self.width / self.delta) / (rounds * self.share))
        return self.tolerance * deviation * (self.noise + 1 / self.share)

    def _refit(self) -> None:
        sampled = self.problem.owners[0, : self.width] != NO_FEATURE
        # Scaled entries overstate their squares, and D̂ = (1 − k/d) diag(X̂ᵀX̂) takes that out.
        gram = self.data.gram - np.diag(sampled * self.excess)
        weights = dantzig_selector(gram / self.data.count, self.data.moment / self.data.count, self.bound())
        if weights is not None:  # the early programs can be infeasible, and then the last weights stand
            sizes = self.problem.per_feature(np.abs(weights))
            kept = np.argsort(-sizes, kind="stable")[: self.relevant]
            self.weights = weights * self.problem.columns_of(kept)[: self.width]

    def fade(self, factor: float) -> None:
        self.data.decay(factor)
        self.excess *= factor
        self.age *= factor
        self.due *= factor

    def importance(self) -> Vector:
        return np.abs(self.weights)
