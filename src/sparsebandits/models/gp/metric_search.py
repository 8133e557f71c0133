"""The search for the metric that explains the rewards best: which features, and at what rank."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.gp.metric import Metric, fitted, mean_gradients, objective

MOST_RANK = 8
_STEPS = 30
# A fresh map's first guess at the rank counts the rows that are at least this share of the longest.
_PROMINENT = 0.4
_SURVIVING_SHARE = 2e-3
_NEGLIGIBLE_SHARE = 2e-5
_MOST_MAPPED = 100
_SHARPENINGS = 5


def unknowns(rank: int, columns: int) -> int:
    """The free numbers in a map, which a rotation of its rows leaves as it is."""
    return rank * columns - rank * (rank - 1) // 2


def complexity(metric: Metric, count: int) -> float:
    """What a map pays for its freedom, in nats: the BIC, with a small-sample correction like AICc's.

    One number a column is left out, since the prior on features has already charged for it.
    """
    if metric.diagonal:
        return 0.0
    free = unknowns(*metric.weights.shape)
    correction = free * (free + 1) / max(count - free - 1, 1)
    return (free - len(metric.columns)) * math.log(count) / 2 + correction


def score(metric: Metric, points: Matrix, rewards: Vector) -> float:
    """The measure by which metrics of any shape are compared; lower is better."""
    return objective(metric, points, rewards)[0] + complexity(metric, len(points))


def principal_gradients(gradients: Matrix) -> tuple[Vector, Matrix]:
    """The sizes and directions of the gradients' mean outer product, the largest first."""
    _, singular, directions = np.linalg.svd(gradients, full_matrices=False)
    return singular / max(singular[0], 1e-300), directions


def revived(scales: Metric) -> Metric:
    """A diagonal metric with its dropped features brought back far enough for descent to feel them."""
    return replace(scales, weights=np.maximum(scales.weights, 0.03 * np.linalg.norm(scales.weights) + 1e-6))


def length_scales(last: Metric, points: Matrix, rewards: Vector) -> Metric:
    """The best diagonal metric, from the last one and from scratch."""
    fresh = Metric.isotropic(np.flatnonzero(np.ptp(points, axis=0) > 0))
    known = np.zeros(points.shape[1])
    known[last.columns] = last.weights
    starts = [revived(replace(last, columns=fresh.columns, weights=known[fresh.columns])), fresh]
    return min((fitted(start, points, rewards, _STEPS) for start in starts), key=lambda pair: pair[1])[0]


def best_map(held: Metric, scales: Metric, points: Matrix, rewards: Vector) -> Metric:
    """The best map that can be found from the one held and from these length scales, or else those."""
    count = len(points)
    tried = [(_pruned(scales), score(scales, points, rewards))]
    maps = []
    # Every start gets a short descent, and the best of them a long one.
    for start in _starts(held, scales, points, rewards):
        if 2 * unknowns(*start.weights.shape) <= count:
            metric, cost = fitted(start, points, rewards, _STEPS // 2)
            maps.append((metric, cost + complexity(metric, count)))
    if maps:
        metric = min(maps, key=lambda pair: pair[1])[0]
        metric = _pruned(fitted(_upright(metric), points, rewards, 2 * _STEPS)[0])
        tried.append((metric, score(metric, points, rewards)))
    return min(tried, key=lambda pair: pair[1])[0]


def polished(metrics: list[Metric], points: Matrix, rewards: Vector) -> Metric:
    """The best of these metrics after a short descent, for when there are too many rows for a search."""
    found = [fitted(metric, points, rewards, _STEPS // 2) for metric in metrics]
    return min(found, key=lambda pair: pair[1] + complexity(pair[0], len(points)))[0]


def _starts(held: Metric, scales: Metric, points: Matrix, rewards: Vector) -> Iterator[Metric]:
    """Maps to descend from: the one held, its neighbours in rank and features, and fresh ones."""
    order = np.argsort(-scales.shares(), kind="stable")[:_MOST_MAPPED]
    survivors = scales.columns[order[scales.shares()[order] > _SURVIVING_SHARE]]
    everything = np.union1d(scales.columns[order], [] if held.diagonal else held.columns).astype(np.intp)
    rank = 0 if held.diagonal else len(held.weights)
    if rank:
        held = _upright(held)
        yield held
        if len(everything) > len(held.columns):
            yield _on(held, everything)
        if rank > 1:
            yield replace(held, weights=held.weights[:-1])
    for columns in [np.sort(survivors), everything][: 1 + (len(everything) > len(survivors))]:
        if 1 < len(columns) <= len(points) / 2:
            sharp = _sharpened(columns, points, rewards)
            sizes = np.linalg.norm(sharp.weights, axis=1)
            apparent = int(np.count_nonzero(sizes > _PROMINENT * sizes[0]))
            for fresh in sorted({apparent, rank + 1, max(rank, 2)}):
                if fresh <= min(MOST_RANK, len(columns) - 1, len(sizes)):
                    yield replace(sharp, weights=sharp.weights[:fresh])


def _sharpened(columns: Indices, points: Matrix, rewards: Vector) -> Metric:
    """A full map, stretched again and again along the posterior mean's gradients.

    Descent on a random low-rank map gets stuck; this finds the right valley in a few factorisations.
    """
    metric = replace(Metric.isotropic(columns), ridge=1e-3)
    size = float(np.linalg.norm(metric.weights))
    for _ in range(_SHARPENINGS):
        sizes, directions = principal_gradients(mean_gradients(metric, points, rewards))
        sizes = np.sqrt(sizes)
        metric = replace(
            metric, weights=directions * (sizes * size / max(float(np.linalg.norm(sizes)), 1e-300))[:, None]
        )
    return metric


def _upright(metric: Metric) -> Metric:
    """The same map with orthogonal rows, the longest first."""
    _, sizes, directions = np.linalg.svd(metric.weights, full_matrices=False)
    return replace(metric, weights=sizes[:, None] * directions)


def _on(metric: Metric, columns: Indices) -> Metric:
    """The same map on more columns."""
    weights = np.zeros((len(metric.weights), len(columns)))
    weights[:, np.searchsorted(columns, metric.columns)] = metric.weights
    return replace(metric, columns=columns, weights=weights)


def _pruned(metric: Metric) -> Metric:
    """The metric without the columns that it all but ignores."""
    kept = metric.shares() > min(_NEGLIGIBLE_SHARE, metric.shares().max() / 2)
    return replace(metric, columns=metric.columns[kept], weights=np.ascontiguousarray(metric.weights[..., kept]))
