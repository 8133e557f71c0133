"""Stochastic search variable selection (George and McCulloch 1993)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask, Matrix, Random, Vector
from sparsebandits.numerics.linear import add_outer, enlarged, lengthened


class Moments(Stateful):
    """XᵀX, Xᵀy, yᵀy and the number of rows, all weighted."""

    def __init__(self) -> None:
        self.gram: Matrix = np.zeros((0, 0))
        self.moment: Vector = np.zeros(0)
        self.squares = self.count = 0.0

    def widen(self, width: int) -> None:
        """Add columns that were zero so far."""
        self.gram, self.moment = enlarged(self.gram, width), lengthened(self.moment, width)

    def add(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        """Count one row."""
        add_outer(self.gram, row, weight)
        self.moment += weight * reward * row
        self.squares += weight * reward * reward
        self.count += weight

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        self.gram *= factor
        self.moment *= factor
        self.squares *= factor
        self.count *= factor


@dataclass(frozen=True)
class SpikeAndSlab(Stateful):
    """A weight is N(0, spike · slab) with probability `inclusion`, else N(0, spike): the thesis's τ² and c."""

    spike: float
    slab: float
    inclusion: float

    def variances(self, included: Vector | Mask) -> Vector:
        """The prior variance of each weight, given its indicator or the indicator's mean."""
        found: Vector = self.spike * (1 + (self.slab - 1) * included.astype(np.float64))
        return found

    def probabilities(self, weights: Vector) -> Vector:
        """P(γ = 1 | θ), from the log odds of the two Gaussians. It depends on θ² alone, not on the sign."""
        log_odds = weights**2 * (1 - 1 / self.slab) / (2 * self.spike) - math.log(self.slab) / 2
        log_odds += math.log(self.inclusion / (1 - self.inclusion))
        found: Vector = (1 + np.tanh(log_odds / 2)) / 2
        return found


def draw_weights(data: Moments, variance: float, prior_variances: Vector, rng: Random) -> Vector:
    """θ | γ: Gaussian with precision XᵀX/σ² + diag(1 / prior variances) and mean precision⁻¹ Xᵀy/σ²."""
    precision = data.gram / variance
    diagonal = np.einsum("ii->i", precision)
    diagonal *= 1 + 1e-11  # keeps duplicated columns factorable when the prior is tiny beside them
    diagonal += 1 / prior_variances
    factor, _ = lapack.dpotrf(precision.T, lower=1, clean=0, overwrite_a=1)
    half, _ = lapack.dtrtrs(factor, data.moment / variance, lower=1)
    weights: Vector = lapack.dtrtrs(factor, half + rng.standard_normal(len(half)), lower=1, trans=1)[0]
    return weights


def sample_inclusion(
    data: Moments,
    prior: SpikeAndSlab,
    included: Mask,
    variance: float,
    fixed: bool,
    iterations: int,
    rng: Random,
) -> tuple[Vector, float]:
    """Alternate θ | γ and γ | θ from `included`, which is updated in place; σ² too unless `fixed`.

    Returns each weight's posterior inclusion probability, averaged after the first fifth, and the last σ².
    """
    total = np.zeros(len(included))
    burn_in = iterations // 5
    for iteration in range(iterations):
        weights = draw_weights(data, variance, prior.variances(included), rng)
        probabilities = prior.probabilities(weights)
        included[:] = rng.random(len(probabilities)) < probabilities
        if iteration >= burn_in:
            total += probabilities
        if not fixed:
            residual = data.squares + weights @ (data.gram @ weights - 2 * data.moment)
            imagined = 0.01 * data.squares / data.count + prior.spike
            variance = (max(float(residual), 0.0) + imagined) / rng.chisquare(data.count + 1)
    return total / (iterations - burn_in), variance
