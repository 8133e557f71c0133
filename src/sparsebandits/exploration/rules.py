"""Exploration rules."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparsebandits.core.model import Model
from sparsebandits.core.records import Choice
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.exploration.distributions import best_of, inverse_gap_weights, share_of_wins, with_floor


@dataclass
class Belief:
    """What the models say of the offered arms: one model and many rows, or many models and one row."""

    models: Sequence[Model]
    rows: Matrix
    offsets: Vector | None = None

    def means(self) -> Vector:
        """Each arm's expected reward."""
        return self._offset(np.concatenate([model.predict(self.rows) for model in self.models]))

    def forecast(self) -> tuple[Vector, Vector]:
        """Each arm's expected reward and its standard deviation."""
        means, deviations = zip(*(model.forecast(self.rows) for model in self.models), strict=True)
        return self._offset(np.concatenate(means)), np.concatenate(deviations)

    def radii(self) -> Vector:
        """The theory's number of standard deviations, for each model."""
        return np.array([model.radius() for model in self.models])

    def draws(self, count: int, rng: Random) -> Matrix:
        """Joint posterior draws, count × arms."""
        return self._offset(np.hstack([model.draw(self.rows, count, rng) for model in self.models]))

    def _offset(self, rewards: Matrix) -> Matrix:
        return rewards if self.offsets is None else rewards + self.offsets


class Rule(Stateful, ABC):
    """Turns a belief into a probability for each arm."""

    def needs(self) -> tuple[str, ...]:
        """The methods that a model must have beyond `predict`."""
        return ()

    @abstractmethod
    def choose(self, belief: Belief, rng: Random) -> Choice:
        """The probability of each arm."""

    def observe(self, model: Model, row: Vector, reward: float) -> None:
        """See a reward just before the model learns it."""

    def decay(self, factor: float) -> None:
        """Multiply the weight of what was observed."""


@dataclass
class Greedy(Rule):
    """The best prediction, but a uniform arm with probability `epsilon`."""

    epsilon: float = 0.0

    def choose(self, belief: Belief, rng: Random) -> Choice:
        return Choice(with_floor(best_of(belief.means()), self.epsilon))


@dataclass
class Optimism(Rule):
    """The highest mean plus `width` standard deviations; "theory" asks the model for its bound."""

    width: float | Literal["theory"]

    def needs(self) -> tuple[str, ...]:
        return ("forecast", "radius") if self.width == "theory" else ("forecast",)

    def choose(self, belief: Belief, rng: Random) -> Choice:
        means, deviations = belief.forecast()
        width = belief.radii() if self.width == "theory" else self.width
        return Choice(best_of(means + width * deviations))


@dataclass
class Thompson(Rule):
    """Each arm as often as it wins among posterior draws, with their spread multiplied by `width`.

    Playing from the winners of fresh draws is exactly Thompson sampling; the probabilities are estimates.
    """

    width: float = 1.0
    draws: int = 64

    def needs(self) -> tuple[str, ...]:
        return ("draw",)

    def choose(self, belief: Belief, rng: Random) -> Choice:
        means = belief.means()
        return Choice(share_of_wins(means + self.width * (belief.draws(self.draws, rng) - means)), exact=False)


@dataclass
class InverseGap(Rule):
    """SquareCB (Foster and Rakhlin 2020), with a fixed `gamma` or else γ = greed · √(Kt) / error.

    The error is the root mean square of recent prediction errors, so γ follows the reward's scale.
    """

    greed: float
    gamma: float | None = None
    rewards: float = 0.0
    squared_error: float = 0.0
    worst: float = 0.0

    def choose(self, belief: Belief, rng: Random) -> Choice:
        means = belief.means()
        gamma = self.gamma
        if gamma is None:
            # The floor makes a model that has become perfect play greedily, not divide by zero.
            error = math.sqrt(max(self.squared_error, self.worst / (1 + self.rewards) ** 2))
            gamma = self.greed * math.sqrt(len(means) * self.rewards) / error if error > 1e-100 else 0.0
        return Choice(inverse_gap_weights(means, gamma))

    def observe(self, model: Model, row: Vector, reward: float) -> None:
        self.rewards += 1
        error = reward - float(model.predict(row[None])[0])
        self.worst = max(self.worst, error * error)
        # This step averages over about the last fifth of the rounds.
        self.squared_error += (error * error - self.squared_error) * min(1.0, 5 / self.rewards)

    def decay(self, factor: float) -> None:
        self.rewards *= factor
        self.worst *= factor
