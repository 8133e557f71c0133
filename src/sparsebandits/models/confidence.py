"""The online-to-confidence-set conversion (Abbasi-Yadkori, Pál and Szepesvári 2012)."""

import math

from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.models.ridge import Ridge


class ConfidenceSet(Model):
    """The ellipsoid {θ : ‖θ‖² + Σ (ŷₜ − θᵀxₜ)² ≤ ‖θ*‖² + β} round an online regressor's predictions ŷₜ.

    Its centre is ridge regression on those predictions, each made before its reward was seen.
    `regret` stands for the regressor's bound B in β.
    """

    def __init__(self, regressor: Model, noise: float | None, delta: float, norm: float, regret: float) -> None:
        self.regressor = regressor
        self.importance_is_chance = regressor.importance_is_chance
        self.centre = Ridge(1.0)
        self.most_columns = regressor.most_columns or self.centre.most_columns
        self.noise, self.delta, self.norm, self.regret = noise, delta, norm, regret

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.regressor.start(problem, rng)
        self.centre.start(problem, rng)
        self.loss = 0.0

    def widen(self, width: int) -> None:
        super().widen(width)
        self.regressor.widen(width)
        self.centre.widen(width)

    def check_room(self, width: int, rows: int) -> None:
        self.regressor.check_room(width, rows)
        self.centre.check_room(width, rows)

    def predict(self, rows: Matrix) -> Vector:
        return self.centre.predict(rows)

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        predicted = float(self.regressor.predict(row[None])[0])
        self.loss += weight * (reward - predicted) ** 2
        self.centre.update(row, predicted, weight)
        self.regressor.update(row, reward, weight)

    def _noise_level(self) -> float:
        return self.noise or math.sqrt((self.loss + 1) / (self.centre.count + 1))

    def forecast(self, rows: Matrix) -> tuple[Vector, Vector]:
        means, deviations = self.centre.forecast(rows)
        return means, deviations * self._noise_level() / self.centre.noise_level()

    def radius(self) -> float:
        """With β = 1 + 2B + 32σ² log((σ√8 + √(1 + B)) / δ), less what the centre itself leaves unexplained."""
        noise = self._noise_level()
        beta = 1 + 2 * self.regret + 32 * noise**2 * math.log((noise * 8**0.5 + (1 + self.regret) ** 0.5) / self.delta)
        return math.sqrt(max(self.norm**2 + beta - self.centre.residual, 0.0)) / noise

    def fade(self, factor: float) -> None:
        self.regressor.fade(factor)
        self.centre.fade(factor)
        self.loss *= factor

    def importance(self) -> Vector | None:
        return self.regressor.importance()
