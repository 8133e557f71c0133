"""Compiled loops for a bank of Kalman filters, whose states fade as Ornstein-Uhlenbeck processes do.

Each filter has a state for each line: line 0 is shared by all arms, line m + 1 is model m's own, and the last serves
any model that has none yet. `priors` (filters × 2 × terms) has the stationary variances of the shared state and of an
arm's own, in units of the noise, and a filter uses only the first of its `sizes` terms. A line is brought up to date
only when it is used. `tallies` has for each line when that last was, its rows, their recent mean squared error, and
the number of decisions before it.
"""

import math

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

TIME, ROWS, SQUARES, DECISIONS = range(4)
#: The terms before the features': a one, and the forecast that is to be corrected.
ONE, FORECAST, FIRST_FEATURE = range(3)
# In standard deviations: no term passes this, so that one odd row cannot claim a large correction.
_CLIP = 4.0
# In rows: the longest memory of a mean squared error, and the memory of a filter's score.
_NOISE_MEMORY, _SCORE_MEMORY = 500.0, 600.0
# An arm's noise is drawn towards that of all arms by this many imagined rows.
_IMAGINED_ROWS = 5.0
# Its gap to the best is spread over at least this many.
_GAP_ROWS = 3.0


@helper
def _fill(row: Vector, features: Vector, forecast: float) -> None:
    row[ONE], row[FORECAST] = 1.0, min(max(forecast, -_CLIP), _CLIP)
    for term in range(len(row) - FIRST_FEATURE):
        row[FIRST_FEATURE + term] = min(max(features[term], -_CLIP), _CLIP)


@helper
def _variance(row: Vector, first: int, size: int, kept: float, prior: Vector, covariance: Matrix) -> float:
    known = unknown = 0.0
    for i in range(first, size):
        total = 0.0
        for j in range(first, size):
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
    """For each row of `features` on each of the `lines`: the filters' mean, and its variance.

    The filters are averaged in these `shares`. Each looks so many rows `ahead`. The variance leaves out what moves
    all arms together, since that is no reason to try any one; and what will have faded by the time a reward comes.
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
                    first = ONE if own else FIRST_FEATURE
                    lasting = shares[member] * math.exp(-2 * rates[member] * ahead)
                    found[1, at] += lasting * _variance(row, first, sizes[member], kept, prior, covariance)
    return found


@compiled
def noises(gaps: Matrix, lines: Indices, tallies: Matrix) -> Matrix:
    """Rounds × `lines`: the root of a line's mean squared error.

    Its gap to the best counts as one more error among its rows, so that it has a scale even where all its errors
    have been 0.
    """
    found = np.empty(gaps.shape)
    for at in range(len(gaps)):
        for place in range(len(lines)):
            rows, own = tallies[min(lines[place], len(tallies) - 1), ROWS : SQUARES + 1]
            squares = (rows * own + _IMAGINED_ROWS * tallies[0, SQUARES]) / (rows + _IMAGINED_ROWS + 1)
            found[at, place] = math.sqrt(squares + gaps[at, place] ** 2 / (rows + _GAP_ROWS))
    return found


@compiled
def filtered(
    features: Matrix,
    forecasts: Vector,
    lines: Indices,
    errors: Vector,
    weights: Vector,
    decisions: int,
    scores: Vector,
    earlier: Matrix,
    rates: Vector,
    sizes: Indices,
    priors: Matrix,
    tallies: Matrix,
    means: Matrix,
    covariances: Matrix,
) -> None:
    """A Kalman step on each row's error in turn, in place. The shared state and an arm's own are kept independent.

    A filter's score is the recent log likelihood ratio of its corrections, against making none. It is scored by its
    `earlier` means, those of the last decision. Rewards may come sorted, as sales do before silence, and to foresee
    one from the last would then be of no use.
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
            size, expected, foreseen, variance = sizes[member], 0.0, 0.0, 1 / weights[at]
            for line in range(0, own + 1, max(own, 1)):
                kept, layer = math.exp(-rates[member] * (now - tallies[line, TIME])), min(line, 1)
                mean, covariance, then = means[member, line], covariances[member, line], earlier[member, line]
                for i in range(size):
                    mean[i] *= kept
                    then[i] = then[i] * kept if tallies[line, DECISIONS] == decisions else mean[i]
                    foreseen += then[i] * row[i]
                    for j in range(size):
                        covariance[i, j] *= kept * kept
                    covariance[i, i] += (1 - kept * kept) * priors[member, layer, i]
                    total = 0.0
                    for j in range(size):
                        total += covariance[i, j] * row[j]
                    gains[layer, i] = total
                    expected, variance = expected + mean[i] * row[i], variance + total * row[i]
            gained = foreseen * (errors[at] - foreseen / 2) / (tallies[0, SQUARES] + 1e-300)
            scores[member] += weights[at] * gained - scores[member] / _SCORE_MEMORY
            for line in range(0, own + 1, max(own, 1)):
                gain, mean, covariance = gains[min(line, 1)], means[member, line], covariances[member, line]
                for i in range(size):
                    step = gain[i] / variance
                    mean[i] += step * (errors[at] - expected)
                    for j in range(size):
                        covariance[i, j] -= step * gain[j]
        tallies[0, TIME] = tallies[own, TIME] = now
        tallies[0, DECISIONS] = tallies[own, DECISIONS] = decisions
