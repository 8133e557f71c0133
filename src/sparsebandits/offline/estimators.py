"""Estimates of a target policy's mean reward from another policy's log (Dudík, Langford and Li 2011).

Each takes one number a row. `weights` is the target's chance of the logged arm over the logger's.
`expected` is a reward model's value of the target's choice, and `fitted` its value of the logged arm.
"""

import math

import numpy as np
from scipy.special import stdtrit

from sparsebandits.core.types import Indices, Vector
from sparsebandits.numerics.intervals import Interval


def average(terms: Vector, pages: Indices | None = None) -> Interval:
    """The mean and its 95% interval. Rows of one of the `pages` count as one.

    Large weights put the variance in a few rows, so it is itself uncertain. Student's quantile allows for
    that, with the degrees of freedom that the terms' kurtosis gives (Satterthwaite 1946).
    """
    mean = float(terms.mean())
    deviations = terms - mean
    if pages is not None:
        sums = np.bincount(np.unique(pages, return_inverse=True)[1], deviations)
        deviations = np.asarray(sums * (len(sums) / len(terms)), dtype=np.float64)
    count = len(deviations)
    size = float(np.abs(deviations).max())
    if count < 2 or size == 0:
        return Interval(mean, *((math.nan, math.nan) if count < 2 else (mean, mean)))
    squares = (deviations / size) ** 2
    freedom = min(count - 1.0, max(float(squares.sum() ** 2 / (squares**2).sum()), 1.0))
    margin = float(stdtrit(freedom, 0.975)) * size * math.sqrt(squares.sum() / (count - 1) / count)
    return Interval(mean, mean - margin, mean + margin)


def inverse_propensity(weights: Vector, rewards: Vector, pages: Indices | None = None) -> Interval:
    """IPS: the mean of w r."""
    return average(weights * rewards, pages)


def self_normalised(weights: Vector, rewards: Vector, pages: Indices | None = None) -> Interval:
    """SNIPS: Σ w r / Σ w (Swaminathan and Joachims 2015), with an interval by the delta method."""
    if not weights.any():
        return Interval(math.nan, math.nan, math.nan)
    value = float(weights @ rewards / weights.sum())
    return Interval(value, *average(value + weights * (rewards - value) / weights.mean(), pages)[1:])


def doubly_robust_terms(weights: Vector, rewards: Vector, expected: Vector, fitted: Vector) -> Vector:
    """The model's value, corrected by its weighted error on the logged arm."""
    return expected + weights * (rewards - fitted)


def effective_rows(weights: Vector) -> float:
    """(Σ w)² / Σ w²: how many unweighted rows would be as informative."""
    scaled = weights / (weights.max() or 1.0)
    return float(scaled.sum() ** 2 / (scaled @ scaled)) if scaled.any() else 0.0
