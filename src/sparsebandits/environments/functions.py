"""Reward functions of a few coordinates, and where each sits among the features."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.types import Matrix, Vector

_WEIGHTS = np.array([8.0, 32.0, 0.0, 0.0, -16.0])
_SLOPE = float(np.linalg.norm(_WEIGHTS))

_HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
_SHARPNESS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_PEAKS = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


@dataclass(frozen=True, eq=False)
class Landscape:
    """f(x) = reward(Ax) on a box. `directions` is A on the leading features, with orthonormal rows."""

    reward: Callable[[Matrix], Vector]
    directions: Matrix
    box: tuple[float, float]


def linear(points: Matrix) -> Vector:
    """8x₀ + 32x₁ − 16x₄ − 45 (Chizi 2025), along the one direction in which it changes; n × 1 to n."""
    return _SLOPE * points[:, 0] - 45


def branin(points: Matrix) -> Vector:
    """Branin's function negated, n × 2 to n. Its three maxima are −0.397887."""
    u, v = points.T
    valley = v - 5.1 * u**2 / (4 * math.pi**2) + 5 * u / math.pi - 6
    rewards: Vector = -(valley**2) - 10 * (1 - 1 / (8 * math.pi)) * np.cos(u) - 10
    return rewards


def hartmann6(points: Matrix) -> Vector:
    """Hartmann's four peaks on the unit cube, n × 6 to n. Its maximum is 3.32237."""
    rewards: Vector = np.exp(-np.vecdot((points[:, None] - _PEAKS) ** 2, _SHARPNESS)) @ _HEIGHTS
    return rewards


@dataclass(frozen=True)
class Pointwise:
    """A user's function of one point, applied to each row."""

    function: Callable[[Vector], float]

    def __call__(self, points: Matrix) -> Vector:
        return np.array([self._checked(point) for point in points])

    def _checked(self, point: Vector) -> float:
        value = self.function(point.copy())
        try:
            reward = float(value)
        except (TypeError, ValueError):
            reward = math.nan
        if not math.isfinite(reward):
            raise InputError(f"The function must return one finite number, but gave {quoted(value)} at {point}.")
        return reward


LANDSCAPES = {
    "linear": Landscape(linear, _WEIGHTS[None] / _SLOPE, (-10.0, 10.0)),
    "branin": Landscape(branin, np.tile(np.eye(2), 2) / math.sqrt(2), (-5.0, 15.0)),
    "hartmann6": Landscape(hartmann6, np.eye(6), (0.0, 1.0)),
}
