"""The Lasso, on a bounded sample of rows."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Positive, Random, Vector
from sparsebandits.models.row_store import RowStore
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.schedule import Geometric

PENALTY = 0.1
_SAMPLE_ROWS = 5000


@dataclass
class Lasso(Model):
    """The Lasso at λ = penalty × the rewards' deviation × √((4 log t + 2 log d) / t), refitted geometrically.

    The rate is that of Oh, Iyengar and Zeevi (2021); the loss is half the mean squared error.

    Args:
        penalty: The constant in the Lasso's λ. It is refitted each time the rows grow by a tenth, on at most 5,000.
    """

    penalty: Positive = PENALTY

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.sample = RowStore()
        self.schedule = Geometric(1.1)
        self.weights: Vector = np.zeros(0)
        self.intercept = 0.0

    def widen(self, width: int) -> None:
        super().widen(width)
        self.weights = lengthened(self.weights, width)

    def predict(self, rows: Matrix) -> Vector:
        return rows @ self.weights + self.intercept

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.sample.add_to_sample(row, reward, weight, _SAMPLE_ROWS, self.rng)
        if self.schedule.tick():
            self.refit()

    def refit(self) -> None:
        """Fit now, starting from the last weights."""
        self.sample.widen(self.width)
        rows, rewards, weights = map(np.array, self.sample.arrays())
        count, deviation = len(rows), float(rewards.std())
        if not (deviation > 0 and self.width):
            self.weights, self.intercept = np.zeros(self.width), float(rewards.mean())
            return
        rate = math.sqrt((4 * math.log(count) + 2 * math.log(self.width)) / count)
        lasso = linear_model.Lasso(self.penalty * deviation * rate, warm_start=True, max_iter=200)
        lasso.coef_ = self.weights.copy()
        with warnings.catch_warnings():  # an unfinished fit is carried on by the next one
            warnings.simplefilter("ignore", ConvergenceWarning)
            lasso.fit(rows, rewards, sample_weight=weights)
        self.weights, self.intercept = np.ravel(lasso.coef_), float(lasso.intercept_)

    def fade(self, factor: float) -> None:
        self.sample.decay(factor)
        self.schedule.decay(factor)

    def importance(self) -> Vector:
        return np.abs(self.weights)
