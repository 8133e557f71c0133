"""Dense past rows, for models that cannot learn from one row at a time."""

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.numerics.linear import lengthened

_REWARD, _WEIGHT, _KEY, _ROW = range(4)
_MOST_CELLS = 8_000_000
_LEAST_WEIGHT = 1e-12


class RowStore(Stateful):
    """Rows with their rewards and weights. It keeps every one, a uniform sample, or those with the highest keys."""

    def __init__(self) -> None:
        self.size = 0
        self.table: Matrix = np.zeros((0, _ROW))
        #: How many rows have been offered, decayed; and whether it has let none of them go.
        self.seen, self.complete = 0.0, True

    def add(self, row: Vector, reward: float, weight: float, key: float = 0.0) -> None:
        """Keep one more row."""
        if self.size == len(self.table):
            self.table = lengthened(self.table, self.size + self.size // 4 + 8)
        self.size, self.seen = self.size + 1, self.seen + 1
        self._put(self.size - 1, row, reward, weight, key)

    def add_to_sample(self, row: Vector, reward: float, weight: float, capacity: int, rng: Random) -> None:
        """Once it is full it is a uniform reservoir (Vitter 1985), which favours new rows after it has decayed."""
        if self.size < min(capacity, max(_MOST_CELLS // max(len(row), 1), 50)):
            self.add(row, reward, weight)
            return
        self.seen, self.complete = self.seen + 1, False
        if rng.random() * self.seen < self.size:
            self._put(int(rng.integers(self.size)), row, reward, weight, 0.0)

    def add_by_key(self, row: Vector, reward: float, weight: float, capacity: int, key: float) -> None:
        """Once it is full, the row takes the place of one with a lower key."""
        if self.size < capacity:
            self.add(row, reward, weight, key)
            return
        self.complete, place = False, int(self.table[: self.size, _KEY].argmin())
        if key > self.table[place, _KEY]:
            self._put(place, row, reward, weight, key)

    def widen(self, width: int) -> None:
        """Fill out the rows with zeros."""
        if (more := _ROW + width - self.table.shape[1]) > 0:
            self.table = np.pad(self.table, ((0, 0), (0, more)))

    def decay(self, factor: float, forgotten: float = 0.0) -> None:
        """Multiply every weight and key, and drop the rows whose weights fall to what is `forgotten`."""
        held, self.seen = self.table[: self.size], self.seen * factor
        held[:, _WEIGHT] = np.maximum(held[:, _WEIGHT] * factor, _LEAST_WEIGHT)
        held[:, _KEY] *= factor
        if forgotten:
            self.table = held[held[:, _WEIGHT] > forgotten]
            self.size = len(self.table)

    def arrays(self) -> tuple[Matrix, Vector, Vector]:
        """The rows, their rewards and their weights. They are views of its own."""
        held = self.table[: self.size]
        return held[:, _ROW:], held[:, _REWARD], held[:, _WEIGHT]

    def leading(self, count: int) -> tuple[Matrix, Vector]:
        """The rows with the highest keys among those that have not decayed far, and their rewards."""
        rows, rewards, weights = self.arrays()
        current = np.flatnonzero(weights >= weights.max() / 10)
        chosen = current[np.argsort(-self.table[current, _KEY], kind="stable")[:count]]
        return rows[chosen], rewards[chosen]

    def _put(self, place: int, row: Vector, reward: float, weight: float, key: float) -> None:
        self.widen(len(row))
        self.table[place, :_ROW], self.table[place, _ROW:] = (reward, weight, key), row
