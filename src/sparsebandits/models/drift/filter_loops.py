"""Compiled loops for a bank of Kalman filters, whose states fade as Ornstein-Uhlenbeck processes do.

Each filter has a state for each line: line 0 is shared by all arms, line m + 1 is model m's own, and the last serves
any model that has none yet. `priors` (filters × 2 × terms) has the stationary variances of the shared state and of an
arm's own, in units of the noise, and a filter uses only the first of its `sizes` terms. A line is brought up to date
only when it is used. `tallies` has for each line when that last was, its rows, and their recent mean squared error.
"""

import math

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

TIME, ROWS, SQUARES = range(3)
#: The terms before the features': a one, and the forecast that is to be corrected.
ONE, FORECAST, FIRST_FEATURE = range(3)
# In standard deviations: no term passes this, so that one odd row cannot claim a large correction.
_CLIP = 4.0
# In rows: the longest memory of a mean squared error, and the memory of a filter's score.
_NOISE_MEMORY, _SCORE_MEMORY = 500.0, 600.0
# An arm's noise is drawn towards that of all arms by this many imagined rows.
_IMAGINED_ROWS = 5.0


@helper
def _fill(row: Vector, features: Vector, forecast: float) -> None:
    row[ONE], row[FORECAST] = 1.0, min(max(forecast, -_CLIP), _CLIP)
    for term in range(len(row) - FIRST_FEATURE):
        row[FIRST_FEATURE + term] = min(max(features[term], -_CLIP), _CLIP)


@helper
def _variance(row: Vector, size: int, kept: float, prior: Vector, covariance: Matrix) -> float:
    known = unknown = 0.0
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += covariance[i, j] * row[j]
        known, unknown = known + row[i] * total, unknown + row[i] ** 2 * prior[i]
    return max(unknown + kept**2 * (known - unknown), 0.0)


@compiled
def corrections(
    features: Matrix,
    forecasts: Vector,
    lines: Indices,
    ahead: float,
    shares: Vector,
    rates: Vector,
    sizes: Indices,
    priors: Matrix,
    tallies: Matrix,
    means: Matrix,
    covariances: Matrix,
) -> Matrix:
    """For each row of `features` on each of the `lines`: the filters' mean, and the variance of the line's own part.

    The filters are averaged in these `shares`. Each looks so many rows `ahead`.
    """
    found, row = np.zeros((2, len(forecasts))), np.empty(means.shape[2])
    for at in range(len(forecasts)):
        _fill(row, features[at // len(lines)], forecasts[at])
        own = min(lines[at % len(lines)], len(tallies) - 1)
        for member in range(len(shares)):
            for line in range(0, own + 1 if shares[member] else 0, max(own, 1)):
                kept = math.exp(-rates[member] * (tallies[0, TIME] + ahead - tallies[line, TIME]))
                for i in range(sizes[member]):
                    found[0, at] += shares[member] * kept * row[i] * means[member, line, i]
                if line == own:
                    prior, covariance = priors[member, min(line, 1)], covariances[member, line]
                    found[1, at] += shares[member] * _variance(row, sizes[member], kept, prior, covariance)
    return found


@compiled
def experience(
    features: Matrix, forecasts: Matrix, lines: Indices, priors: Matrix, tallies: Matrix, covariances: Matrix
) -> Matrix:
    """Rounds × `lines`, twice: a line's noise; and the share of its rows that are like this one, by the first filter.

    A ridge regression knows a row as well as the mean of 1 / xᵀPx rewards would. How far a line is behind the best
    counts as one more error, so that it has a scale even where all errors have been 0.
    """
    found, row = np.empty((2, len(features), len(lines))), np.empty(covariances.shape[2])
    freedoms = np.ones(len(lines))
    for place in range(len(lines)):
        for term in range(FIRST_FEATURE, len(row)):
            line = min(lines[place], len(tallies) - 1)
            freedoms[place] += 1 - covariances[0, line, term, term] / (priors[0, 1, term] + 1e-300)
    for at in range(len(features)):
        _fill(row, features[at], 0.0)
        best = -math.inf
        for place in range(len(lines)):
            best = max(best, forecasts[at, place])
        for place in range(len(lines)):
            line = min(lines[place], len(tallies) - 1)
            rows, gap = tallies[line, ROWS], best - forecasts[at, place]
            squares = rows * tallies[line, SQUARES] + _IMAGINED_ROWS * tallies[0, SQUARES] + gap**2
            variance = _variance(row, len(row), 1.0, priors[0, 1], covariances[0, line])
            found[0, at, place] = math.sqrt(squares / (rows + _IMAGINED_ROWS + 1))
            found[1, at, place] = 1 / max(variance * (1 + rows) / freedoms[place], 1.0)
    return found


@compiled
def filtered(
    features: Matrix,
    forecasts: Vector,
    lines: Indices,
    errors: Vector,
    weights: Vector,
    scores: Vector,
    rates: Vector,
    sizes: Indices,
    priors: Matrix,
    tallies: Matrix,
    means: Matrix,
    covariances: Matrix,
) -> None:
    """A Kalman step on each row's error in turn, in place. The shared state and an arm's own are kept independent.

    A filter's score is the recent log likelihood ratio of its corrections, against making none.
    """
    row, gains = np.empty(means.shape[2]), np.empty((2, means.shape[2]))
    for at in range(len(errors)):
        _fill(row, features[at], forecasts[at])
        own, now = lines[at], tallies[0, TIME] + 1
        for line in range(0, own + 1, max(own, 1)):
            tallies[line, ROWS] += 1
            pace = max(2 / (tallies[line, ROWS] + 1), 1 / _NOISE_MEMORY)
            tallies[line, SQUARES] += pace * (errors[at] ** 2 - tallies[line, SQUARES])
        for member in range(len(rates)):
            size, expected, variance = sizes[member], 0.0, 1 / weights[at]
            for line in range(0, own + 1, max(own, 1)):
                kept, layer = math.exp(-rates[member] * (now - tallies[line, TIME])), min(line, 1)
                mean, covariance = means[member, line], covariances[member, line]
                for i in range(size):
                    mean[i] *= kept
                    for j in range(size):
                        covariance[i, j] *= kept * kept
                    covariance[i, i] += (1 - kept * kept) * priors[member, layer, i]
                    total = 0.0
                    for j in range(size):
                        total += covariance[i, j] * row[j]
                    gains[layer, i] = total
                    expected, variance = expected + mean[i] * row[i], variance + total * row[i]
            gained = expected * (errors[at] - expected / 2) / (tallies[0, SQUARES] + 1e-300)
            scores[member] += weights[at] * gained - scores[member] / _SCORE_MEMORY
            for line in range(0, own + 1, max(own, 1)):
                gain, mean, covariance = gains[min(line, 1)], means[member, line], covariances[member, line]
                for i in range(size):
                    step = gain[i] / variance
                    mean[i] += step * (errors[at] - expected)
                    for j in range(size):
                        covariance[i, j] -= step * gain[j]
        tallies[0, TIME] = tallies[own, TIME] = now
