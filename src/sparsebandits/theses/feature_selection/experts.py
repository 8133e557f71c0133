"""The regressor of FS-SCB: ridge experts on subsets of the features, and their aggregate."""

import math

import numpy as np

from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector
from sparsebandits.models.ridge import Ridge
from sparsebandits.numerics.linear import lengthened
from sparsebandits.theses.feature_selection.aggregation import aggregate

_ELIMINATION_RISK = 0.05


class Experts(Model):
    """One ridge regression for each row of `members` (models × features), which its policy may fill out.

    An expert weighs exp(−η × its squared error so far). The theory's η = 2 / range² barely moves the
    weights, so η is 1 / (2 × the best expert's mean squared error) where that is greater.
    """

    def __init__(self, members: Mask, ridge: float, eliminate: bool) -> None:
        self.members = members
        self.ridge = ridge
        self.eliminate = eliminate

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.problem = problem
        self.experts = [Ridge(self.ridge) for _ in self.members]
        for expert in self.experts:
            expert.start(Problem(), rng)
        self.columns: list[Indices] = [np.zeros(0, dtype=np.intp) for _ in self.members]
        self.weights: Matrix = np.zeros((0, len(self.members)))
        self.losses = np.zeros(len(self.members))
        self.alive = np.ones(len(self.members), dtype=bool)
        self.count, self.low, self.high = 0.0, 0.0, 0.0

    def widen(self, width: int) -> None:
        for number, expert in enumerate(self.experts):
            added = self.problem.columns_of(self.members[number].nonzero()[0])[self.width : width].nonzero()[0]
            self.columns[number] = np.append(self.columns[number], self.width + added)
            expert.widen(len(self.columns[number]))
        self.weights = lengthened(self.weights, width)
        super().widen(width)

    def log_weights(self) -> Vector:
        """The logarithm of each expert's weight, up to a constant."""
        best, span = float(self.losses[self.alive].min()), self.high - self.low
        rate = max(self.count / (2 * best), 2 / span**2) if best > 1e-200 and span > 1e-100 else 0.0
        return np.where(self.alive, rate * (best - self.losses), -np.inf)

    def predict(self, rows: Matrix) -> Vector:
        predictions = rows @ self.weights
        # The range stretches to the predictions: clipping them would tie the best arms.
        low, high = min(self.low, predictions.min()), max(self.high, predictions.max())
        return aggregate(predictions, self.log_weights(), low, high) if high - low > 1e-100 else predictions[:, 0]

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.losses += weight * (reward - row @ self.weights) ** 2
        self.count += weight
        self.low, self.high = min(self.low, reward), max(self.high, reward)
        for number in self.alive.nonzero()[0].tolist():
            expert, columns = self.experts[number], self.columns[number]
            expert.update(row[columns], reward, weight)
            self.weights[columns, number] = expert.weights
        if self.eliminate:
            # Further behind than the aggregate itself can be, at the theory's rate, but for a small risk.
            margin = (self.high - self.low) ** 2 / 2 * math.log(len(self.losses) / _ELIMINATION_RISK)
            self.alive &= self.losses <= self.losses[self.alive].min() + margin

    def fade(self, factor: float) -> None:
        self.losses *= factor
        self.count *= factor
        for number, expert in enumerate(self.experts):
            expert.fade(factor)
            self.weights[self.columns[number], number] = expert.weights

    def importance(self) -> Vector:
        return np.abs(self.weights @ np.exp(self.log_weights()))

    def gauges(self) -> dict[str, float]:
        return {"models in play": float(self.alive.sum())} if self.eliminate else {}
