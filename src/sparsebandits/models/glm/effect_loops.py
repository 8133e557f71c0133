"""Compiled loops for a linear model of effects, whose rows stay sparse.

Term 0 is a one. Then come KNOTS hat functions for each of CURVES columns, and from FIRST_COLUMN the columns
themselves. `shapes` has a line for each column: its centre, its scale, and which curve it has or −1.
"""

import math

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.numerics.jit import compiled

CENTRE, SCALE, CURVE = range(3)
CURVES, KNOTS = 32, 7
FIRST_COLUMN = 1 + CURVES * KNOTS
# The knots span this many deviations on each side, and no term passes the second.
_REACH, _CLIP = 2.0, 5.0


@compiled
def expanded(
    starts: Indices, columns: Indices, values: Vector, partial: Mask, shapes: Matrix, centred: Indices, size: int
) -> tuple[Indices, Indices, Vector]:
    """The terms below `size` that are not zero, for rows in compressed form. `columns` repeats if it is the shorter.

    Only the `centred` columns have a term where they are zero. One that was not read has none.
    """
    room = (len(starts) - 1) * (1 + len(centred) + 2 * CURVES)
    for value in values:
        room += value != 0
    ends, terms, found = np.zeros(len(starts), np.intp), np.empty(room, np.intp), np.empty(room)
    used = 0
    for row in range(len(starts) - 1):
        terms[used], found[used] = 0, 1.0
        used += 1
        entry, slot, shift = starts[row], 0, starts[row] if len(columns) < len(values) else 0
        while True:
            waiting = centred[slot] if slot < len(centred) else len(shapes)
            while entry < starts[row + 1] and values[entry] == 0 and columns[entry - shift] < waiting:
                entry += 1
            column = min(columns[entry - shift], waiting) if entry < starts[row + 1] else waiting
            if column >= len(shapes) or FIRST_COLUMN + column >= size:
                break
            slot += column == waiting
            value = 0.0
            if entry < starts[row + 1] and columns[entry - shift] == column:
                value = values[entry]
                entry += 1
            elif partial[row]:
                continue
            value = min(max((value - shapes[column, CENTRE]) / shapes[column, SCALE], -_CLIP), _CLIP)
            terms[used], found[used] = FIRST_COLUMN + column, value
            used += 1
            if shapes[column, CURVE] >= 0:
                along = min(max((value / _REACH + 1) / 2, 0.0), 1 - 1e-9) * (KNOTS - 1)
                knot = 1 + int(shapes[column, CURVE]) * KNOTS + int(along)
                terms[used], terms[used + 1] = knot, knot + 1
                found[used], found[used + 1] = 1 - along % 1, along % 1
                used += 2
        ends[row + 1] = used
    return ends, terms[:used], found[:used]


@compiled
def summed(
    starts: Indices, terms: Indices, values: Vector, models: Indices, means: Matrix, variances: Matrix
) -> tuple[Vector, Vector]:
    """The sum of effects and its standard deviation, for each row and each of its `models`, one row after another.

    `models` has a line for each row, or one for all. Line 0 of `means` and `variances` has the effects that all
    share, and line m + 1 those of model m. The last line is the prior, and serves any model that has no line yet.
    """
    count, arms = len(starts) - 1, models.shape[1]
    sums, deviations = np.empty(count * arms), np.empty(count * arms)
    for row in range(count):
        shared = shared_variance = 0.0
        for entry in range(starts[row], starts[row + 1]):
            shared += means[0, terms[entry]] * values[entry]
            shared_variance += variances[0, terms[entry]] * values[entry] ** 2
        for arm in range(arms):
            line = min(models[min(row, len(models) - 1), arm] + 1, len(means) - 1)
            total, variance = shared, shared_variance
            for entry in range(starts[row], starts[row + 1] if line else 0):
                total += means[line, terms[entry]] * values[entry]
                variance += variances[line, terms[entry]] * values[entry] ** 2
            sums[row * arms + arm], deviations[row * arms + arm] = total, math.sqrt(variance)
    return sums, deviations


@compiled
def newton_steps(
    starts: Indices,
    terms: Indices,
    values: Vector,
    rows: Matrix,
    likelihood: int,
    level: float,
    dispersion: float,
    means: Matrix,
    variances: Matrix,
) -> Vector:
    """One step on each row in turn, in place; returns the target that was expected of each beforehand.

    `rows` holds each one's line, target and weight. The `likelihood` is 0, 1 or 2 for Gaussian, Bernoulli or gamma,
    and a gamma learns only from a target above 0.
    """
    expected = np.empty(len(rows))
    for row in range(len(rows)):
        line, target, weight, total, spread = int(rows[row, 0]), rows[row, 1], rows[row, 2], level, 0.0
        for layer in range(0, line + 1, max(line, 1)):
            for entry in range(starts[row], starts[row + 1]):
                total += means[layer, terms[entry]] * values[entry]
                spread += variances[layer, terms[entry]] * values[entry] ** 2
        if likelihood == 0:
            mean, slope, curvature = total, target - total, 1.0
        elif likelihood == 1:
            mean = 1 / (1 + math.exp(-total))
            slope, curvature = (target > 0) - mean, mean * (1 - mean)
        else:
            mean = math.exp(min(max(total, -30.0), 30.0))
            slope, curvature, weight = target / mean - 1, max(target / mean, 1.0), weight * (target > 0)
        expected[row], damping = mean, dispersion / weight + curvature * spread
        for layer in range(0, line + 1 if weight else 0, max(line, 1)):
            for entry in range(starts[row], starts[row + 1]):
                gain = variances[layer, terms[entry]] * values[entry]
                means[layer, terms[entry]] += gain * (slope / damping)
                variances[layer, terms[entry]] -= gain * gain * (curvature / damping)
    return expected
