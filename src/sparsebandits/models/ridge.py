"""Ridge regression, one row at a time."""

import math
from dataclasses import dataclass

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, NonNegative, Positive, Probability, Random, Vector
from sparsebandits.numerics.linear import condition, enlarged, lengthened, square_root, widths


def check_dense(width: int) -> None:
    """Refuse a width at which a width × width matrix is no longer reasonable."""
    limits.at_most("columns for a dense model", width, limits.DENSE_COLUMNS, "Use auto, which is linear in them.")


@dataclass
class Ridge(Model):
    """Ridge regression with rank-one updates.

    Args:
        ridge: The penalty on the weights' squared length.
        noise: The reward's standard deviation; by default estimated.
        delta: The probability that the "theory"'s bound may fail.
        norm: A bound on the true weights' length, for the "theory".
    """

    ridge: Positive = 1.0
    noise: Positive | None = None
    delta: Probability = 0.05
    norm: NonNegative = 1.0

    most_columns = limits.DENSE_COLUMNS
    #: One squared residual that is imagined, which keeps the noise's estimate off zero.
    imagined = 1.0

    def __post_init__(self) -> None:
        if not self.ridge > 0:
            raise InputError(f"The ridge weight must be above 0, not {self.ridge}.")

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.weights: Vector = np.zeros(0)
        self.inverse: Matrix = np.zeros((0, 0))
        self.count = self.residual = self.log_determinant = 0.0
        check_dense(max(problem.width, problem.features))

    def widen(self, width: int) -> None:
        check_dense(width)
        super().widen(width)
        self.weights = lengthened(self.weights, width)
        self.inverse = enlarged(self.inverse, width, 1 / self.ridge)

    def predict(self, rows: Matrix) -> Vector:
        return rows @ self.weights

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        error, growth = condition(self.weights, self.inverse, row, reward, weight)
        self.count += weight
        self.residual += weight * error * error / growth
        self.log_determinant += math.log(growth)

    def noise_level(self) -> float:
        """As given, or its evidence estimate."""
        return self.noise or math.sqrt((self.residual + self.imagined) / (self.count + 1))

    def forecast(self, rows: Matrix) -> tuple[Vector, Vector]:
        return self.predict(rows), self.noise_level() * widths(self.inverse, rows)

    def draw(self, rows: Matrix, count: int, rng: Random) -> Matrix:
        few_rows = len(rows) < self.width
        root = square_root(rows @ self.inverse @ rows.T) if few_rows else rows @ square_root(self.inverse)
        return self.predict(rows) + self.noise_level() * rng.standard_normal((count, root.shape[1])) @ root.T

    def radius(self) -> float:
        """√(log det(V/λ) + 2 log(1/δ)) + √λ‖θ‖/σ (Abbasi-Yadkori, Pál and Szepesvári 2011)."""
        from_noise = math.sqrt(self.log_determinant - 2 * math.log(self.delta))
        return from_noise + math.sqrt(self.ridge) * self.norm / self.noise_level()

    def fade(self, factor: float) -> None:
        # V becomes fV + (1 − f)λI: the rows fade and the prior does not.
        blend = factor * np.eye(self.width) + (1 - factor) * self.ridge * self.inverse
        self.weights = factor * np.linalg.solve(blend, self.weights)
        inverse = np.linalg.solve(blend, self.inverse)
        self.inverse = (inverse + inverse.T) / 2
        self.log_determinant = max(self.log_determinant + float(np.linalg.slogdet(blend)[1]), 0.0)
        self.count *= factor
        self.residual *= factor

    def importance(self) -> Vector:
        return np.abs(self.weights)
