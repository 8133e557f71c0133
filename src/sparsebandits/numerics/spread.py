"""A running standard deviation."""

import math

from sparsebandits.core.stateful import Stateful


class Spread(Stateful):
    """The `count` of some numbers, their `mean`, and their `squares` about it (Chan, Golub and LeVeque 1983)."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def add(self, mean: float, count: int = 1, variance: float = 0.0) -> None:
        """Take in a number, or some that have this mean and variance."""
        gap, self.count = mean - self.mean, self.count + count
        self.mean += gap * count / self.count
        self.squares += count * (variance + gap * (mean - self.mean))

    def deviation(self) -> float:
        """1 until two numbers differ."""
        return math.sqrt(self.squares / self.count) if self.squares > 0 else 1.0
