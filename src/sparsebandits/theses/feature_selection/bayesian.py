"""Bayesian feature selection, as Damyanov (2025) uses it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt, Le

from sparsebandits.core import limits
from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Count, Mask, Matrix, Positive, Probability, Random, Vector
from sparsebandits.models.ridge import check_dense
from sparsebandits.numerics.linear import condition, enlarged, lengthened, symmetric_inverse, widths
from sparsebandits.numerics.schedule import Geometric
from sparsebandits.theses.feature_selection.gibbs import Moments, SpikeAndSlab, sample_inclusion

Slab = Annotated[float, Gt(1), Le(1e12)]


@dataclass
class BayesianSelection(Model):
    """Spike-and-slab regression by Gibbs sampling (George and McCulloch 1993); `noise` is sampled unless given.

    The chain runs for `iterations` each time the rows have grown by a fifth. In between, the weights
    follow ridge regression with each prior variance set by its inclusion probability.

    Args:
        spike: The prior variance τ² of a weight that is left out.
        slab: How many times wider that variance is for one that is in.
        inclusion: The prior probability that it is in.
        noise: The reward's standard deviation; by default sampled.
        iterations: The Gibbs sampler's sweeps in one run.
    """

    spike: Positive = 1e-4
    slab: Slab = 1e4
    inclusion: Probability = 0.2
    noise: Positive | None = None
    iterations: Count = 60

    importance_is_chance = True
    most_columns = limits.DENSE_COLUMNS

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        check_dense(problem.features)
        self.prior = SpikeAndSlab(self.spike, self.slab, self.inclusion)
        self.data = Moments()
        self.schedule = Geometric(1.2)
        self.variance = (self.noise or 1.0) ** 2
        self.included: Mask = np.zeros(0, dtype=bool)
        self.probabilities: Vector = np.zeros(0)
        self.weights: Vector = np.zeros(0)
        self.inverse: Matrix = np.zeros((0, 0))

    def widen(self, width: int) -> None:
        check_dense(width)
        super().widen(width)
        self.data.widen(width)
        # Starting in the slab lets a weight find its size; from the spike it escapes only slowly.
        self.included = lengthened(self.included, width, True)
        self.probabilities = lengthened(self.probabilities, width, self.inclusion)
        self.weights = lengthened(self.weights, width)
        self.inverse = enlarged(self.inverse, width, self.spike * self.slab * self.inclusion / self.variance)

    def predict(self, rows: Matrix) -> Vector:
        return rows @ self.weights

    def forecast(self, rows: Matrix) -> tuple[Vector, Vector]:
        return self.predict(rows), self.variance**0.5 * widths(self.inverse, rows)

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.data.add(row, reward, weight)
        if self.schedule.tick() and self.width:
            self.refit(self.iterations)
        else:
            condition(self.weights, self.inverse, row, reward, weight)

    def refit(self, iterations: int) -> None:
        """Run the chain on from where it stood."""
        fixed = self.noise is not None
        self.probabilities, self.variance = sample_inclusion(
            self.data, self.prior, self.included, self.variance, fixed, iterations, self.rng
        )
        penalties = self.variance / self.prior.variances(self.probabilities) + 1e-9 * self.data.gram.diagonal()
        self.inverse = symmetric_inverse(self.data.gram + np.diag(penalties))
        self.weights = self.inverse @ self.data.moment

    def fade(self, factor: float) -> None:
        self.data.decay(factor)
        self.schedule.decay(factor)

    def importance(self) -> Vector:
        return self.probabilities
