"""An isotropic Gaussian process's length, noise and size, by marginal likelihood."""

import math
from dataclasses import dataclass

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.gp.kernels import Kernel, squared_distances

#: The least variance of noise, as a share of the prior's, that a factorisation is trusted with.
LEAST_RIDGE = 1e-10
_LENGTHS = 2.0 ** np.arange(-3, 4)
_RIDGES = np.logspace(-7, 2, 37)
_USUAL_RIDGE = 0.03
_SPREAD_ROWS, _RECENT_ROWS = 88, 40


@dataclass
class Scales(Stateful):
    """Rewards are level + signal · (f + √ridge · η), with f of unit variance and this length."""

    length: float = 1.0
    level: float = 0.0
    signal: float = 1.0
    ridge: float = _USUAL_RIDGE


def ridge_of(noise: float, signal: float) -> float:
    """(noise / signal)², kept to what can be factorised."""
    return max(min(noise / signal, 1e12) ** 2, LEAST_RIDGE)


def column_ranges(rows: Matrix) -> Vector:
    """Each column's range; one that has not varied takes its size, or else 1.

    Unlike a standard deviation, the range holds up when play narrows to a few arms.
    """
    ranges, sizes = np.ptp(rows, axis=0), np.abs(rows).max(axis=0)
    return np.where(ranges > 1e-12 * sizes + 1e-100, ranges, np.where(sizes > 1e-100, sizes, 1.0))


def unvaried(rewards: Vector) -> bool:
    """Whether the rewards are all the same, to rounding."""
    return bool(np.ptp(rewards) <= 1e-12 * np.abs(rewards).max() + 1e-100)


def imagined_signal(rewards: Vector) -> float:
    """A size for rewards that have not varied: as if one had been off by its own size, or else by 1."""
    size = abs(float(rewards[0]))
    return (size if size > 1e-100 else 1.0) / math.sqrt(len(rewards))


def telling_sample(points: Matrix) -> Indices:
    """Enough points to fit scales on: some far apart, to show the signal, and some recent, to show the noise.

    Play crowds round the best arms, so a plain sample would miss how bad the others are.
    """
    if len(points) <= _SPREAD_ROWS + _RECENT_ROWS:
        return np.arange(len(points))
    chosen = np.linspace(len(points) * 2 // 3, len(points) - 1, _RECENT_ROWS).astype(np.intp).tolist()
    gaps = squared_distances(points[chosen], points).min(axis=0)
    gaps[chosen] = -1
    for _ in range(_SPREAD_ROWS):
        chosen.append(int(gaps.argmax()))
        np.minimum(gaps, squared_distances(points[chosen[-1:]], points)[0], out=gaps)
        gaps[chosen[-1]] = -1
    return np.unique(chosen)


def likeliest_scales(
    kernel: Kernel,
    points: Matrix,
    rewards: Vector,
    length: float | None,
    noise: float | None,
    signal: float | None,
) -> Scales:
    """Whichever of length, noise and signal are None, from a grid. A given signal fixes the level at 0.

    Weak log-normal priors decide while there are too few rows for the likelihood to.
    """
    squared = squared_distances(points, points)
    typical = length or math.sqrt(squared.mean()) or math.sqrt(max(points.shape[1], 1))
    if signal is None and unvaried(rewards):
        size = max(imagined_signal(rewards), noise or 0.0)
        return Scales(typical, float(rewards[0]), size, ridge_of(noise, size) if noise else _USUAL_RIDGE)
    ridges = np.array([ridge_of(noise, signal)]) if noise and signal else _RIDGES
    found = []
    for factor in _LENGTHS if length is None else [1.0]:
        correlations = kernel.profile(squared / (factor * typical) ** 2)
        costs, levels, signals = _costs(correlations, rewards, ridges, noise, signal)
        costs += math.log(factor) ** 2 / 2 + np.log(ridges / _USUAL_RIDGE) ** 2 / 32
        best = costs.argmin()
        scales = Scales(float(factor * typical), float(levels[best]), float(signals[best]), float(ridges[best]))
        found.append((costs[best], scales))
    return min(found, key=lambda pair: pair[0])[1]


def _costs(
    correlations: Matrix, rewards: Vector, ridges: Vector, noise: float | None, signal: float | None
) -> tuple[Vector, Vector, Vector]:
    """For each ridge: ½ rᵀC⁻¹r + ½ log det C with C = signal² (K + ridge · I), the level, and the signal.

    One eigendecomposition serves every ridge. An unknown level is integrated out under a flat prior.
    """
    values, vectors = np.linalg.eigh(correlations)
    precisions = 1 / (np.maximum(values, 0) + ridges[:, None])
    centre = 0.0 if signal else float(rewards.mean())
    turned, ones = (rewards - centre) @ vectors, vectors.sum(axis=0)
    volumes, levels, count = -np.log(precisions).sum(axis=1), np.zeros(len(ridges)), len(rewards)
    if signal is None:
        masses = precisions @ ones**2
        levels = precisions @ (ones * turned) / masses
        volumes, count = volumes + np.log(masses), count - 1
    misfits = np.vecdot(precisions, (turned - levels[:, None] * ones) ** 2)
    if signal:
        signals = np.full(len(ridges), signal)
    elif noise:
        signals = noise / np.sqrt(ridges)
    else:
        signals = np.sqrt(misfits / count)
    return (misfits / signals**2 + volumes) / 2 + count * np.log(signals), centre + levels, signals
