"""Estimates of a target policy's mean reward from another policy's log (Dudík, Langford and Li 2011).

Each takes one number a row. `weights` is the target's probability of the logged arm over the logger's.
`expected` is a reward model's value of the target's choice, and `fitted` its value of the logged arm.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sparsebandits.core.types import Indices, Mask, Vector
from sparsebandits.numerics.intervals import Interval


class Sampling(NamedTuple):
    """How rows came to be in a log. Those of one of the `pages` came together, and each stands for `counts` rows."""

    pages: Indices | None = None
    counts: Vector | None = None

    def of(self, rows: Mask) -> "Sampling":
        """The same, for some of the rows."""
        return Sampling(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]

    def mean(self, terms: Vector) -> float:
        """The mean of all the rows that these stand for."""
        return float(np.average(terms, weights=self.counts))

    def units(self, terms: Vector) -> Vector:
        """One number for each page, or else each row, with that same mean."""
        terms = terms if self.counts is None else terms * (self.counts / self.counts.mean())
        if self.pages is None:
            return terms
        sums = np.bincount(np.unique(self.pages, return_inverse=True)[1], terms)
        return np.asarray(sums * (len(sums) / len(terms)), dtype=np.float64)


PLAIN = Sampling()


def average(terms: Vector, sampling: Sampling = PLAIN) -> Interval:
    """The mean and its 95% interval.

    Large weights put the variance in a few rows, so it is itself uncertain. Student's quantile allows for
    that, with the degrees of freedom that the terms' kurtosis gives (Satterthwaite 1946).
    """
    mean = sampling.mean(terms)
    deviations = sampling.units(terms - mean)
    count, size = len(deviations), float(np.abs(deviations).max())
    if count < 2 or size == 0:
        return Interval(mean, *((math.nan, math.nan) if count < 2 else (mean, mean)))
    squares = (deviations / size) ** 2
    freedom = min(count - 1.0, max(float(squares.sum() ** 2 / (squares**2).sum()), 1.0))
    margin = float(stdtrit(freedom, 0.975)) * size * math.sqrt(squares.sum() / (count - 1) / count)
    return Interval(mean, mean - margin, mean + margin)


def inverse_propensity(weights: Vector, rewards: Vector, sampling: Sampling = PLAIN) -> Interval:
    """IPS: the mean of w r."""
    return average(weights * rewards, sampling)


def self_normalised(weights: Vector, rewards: Vector, sampling: Sampling = PLAIN) -> Interval:
    """SNIPS: Σ w r / Σ w (Swaminathan and Joachims 2015), with an interval by the delta method."""
    if not weights.any():
        return Interval(math.nan, math.nan, math.nan)
    value = sampling.mean(weights * rewards) / (mean := sampling.mean(weights))
    return Interval(value, *average(value + weights * (rewards - value) / mean, sampling)[1:])


def doubly_robust_terms(weights: Vector, rewards: Vector, expected: Vector, fitted: Vector) -> Vector:
    """The model's value, corrected by its weighted error on the logged arm."""
    return expected + weights * (rewards - fitted)


def effective_rows(weights: Vector) -> float:
    """(Σ w)² / Σ w²: how many unweighted rows would be as informative."""
    scaled = weights / (weights.max() or 1.0)
    return float(scaled.sum() ** 2 / (scaled @ scaled)) if scaled.any() else 0.0
