"""Weights for experts, from the errors of forecasts that they made before they saw the rewards."""

import functools
import itertools
import math

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Vector

# In nats: what each expert in a blend costs.
_EXPERT_COST = 1.0
# The least say that an expert has in how much the experts disagree.
_LEAST_SAY = 0.1
_STEPS = 4


class Stacking(Stateful):
    """The posterior mean over blends of the experts, so that two which err differently both earn weight."""

    def __init__(self, experts: int) -> None:
        #: The sums of products of the experts' scaled errors, the rows behind them, and the blend's squared errors.
        self.products: Matrix = np.zeros((experts, experts))
        self.rows = self.squares = 0.0

    def add(self, forecasts: Matrix, rewards: Vector, weights: Vector, shares: Vector) -> None:
        """Count some rows' forecasts (experts × rows), which were blended in these shares.

        A row counts the less, the more the experts disagreed on it, so that one outlying forecast decides nothing.
        Its weight all but ignores its own reward, and so the true mean is still the best forecast.
        """
        blended, heard = shares @ forecasts, (shares + _LEAST_SAY) / (1 + _LEAST_SAY * len(shares))
        squares = float(weights @ (rewards - blended) ** 2)
        usual = (self.squares + squares / 10) / (self.rows + weights.sum() / 10) + 1e-300  # these rows keep it off 0
        errors = (rewards - forecasts) / np.sqrt(usual + heard @ (forecasts - blended) ** 2)
        self.products += (errors * weights) @ errors.T
        self.rows += float(weights.sum())
        self.squares += squares

    def error(self) -> float:
        """The blend's root mean squared error of late."""
        return math.sqrt(self.squares / self.rows) if self.squares else 0.0

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        self.products *= factor
        self.rows *= factor
        self.squares *= factor

    def weights(self, log_prior: Vector) -> Vector:
        """Each blend counts by its Gaussian likelihood, with the variance integrated out, times its prior."""
        blends = _blends(len(log_prior))
        squares = np.maximum(np.vecdot(blends @ self.products, blends), 1e-12 * self.products.trace() + 1e-300)
        scores = blends @ log_prior - _EXPERT_COST * np.count_nonzero(blends, axis=1)
        scores -= self.rows / 2 * np.log(squares)
        probabilities = np.exp(scores - scores.max())
        found: Vector = probabilities @ blends / probabilities.sum()
        return found


@functools.cache
def _blends(experts: int) -> Matrix:
    """Every way to share four quarters among the experts."""
    shares = itertools.combinations_with_replacement(range(experts), _STEPS)
    return np.array([np.bincount(share, minlength=experts) for share in shares]) / _STEPS
