"""A bounded sample of past rows, for models that cannot learn from one row at a time."""

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.numerics.linear import lengthened

_MOST_CELLS = 8_000_000


class RowSample(Stateful):
    """Every row until it is full, then a uniform reservoir (Vitter 1985) that favours new rows once decayed."""

    def __init__(self, capacity: int, rng: Random) -> None:
        self.capacity = capacity
        self.rng = rng
        self.rows: list[Vector] = []
        self.rewards: list[float] = []
        self.weights: list[float] = []
        self.seen = 0.0

    def add(self, row: Vector, reward: float, weight: float) -> None:
        """Offer one row to the sample."""
        self.seen += 1
        held = len(self.rows)
        if held < min(self.capacity, max(_MOST_CELLS // max(len(row), 1), 50)):
            self.rows.append(row.copy())
            self.rewards.append(reward)
            self.weights.append(weight)
        elif self.rng.random() * self.seen < held:
            place = int(self.rng.integers(held))
            self.rows[place], self.rewards[place], self.weights[place] = row.copy(), reward, weight

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row held."""
        self.seen *= factor
        self.weights = [weight * factor for weight in self.weights]

    def arrays(self, width: int) -> tuple[Matrix, Vector, Vector]:
        """Rows at this width, their rewards, and their weights."""
        rows = np.array([lengthened(row, width) for row in self.rows]).reshape(len(self.rows), width)
        return rows, np.array(self.rewards), np.array(self.weights)
