"""Compiled loops over terms: the standardised functions of columns that a sparse model is linear in.

A term is a column of `shapes`, 6 × terms. It reads one column x, as (f(x) − centre) / scale. With a knee
of 0, f(x) = x; otherwise f(x) = u / (1 + u) for u = max((x − pivot) / knee, 0), which compresses a long tail.
Where the column was not read, the term is guessed as loading × the row's common factor. Its variance is 1,
or less for a rare level. Rows come in compressed form, where `columns` repeats if it is shorter than the values.
"""

import math

import numpy as np

from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

CENTRE, SCALE, PIVOT, KNEE, VARIANCE, LOADING = range(6)
# A column that has hardly varied would otherwise give absurd forecasts when it first does.
_FARTHEST = 100.0


@helper
def _term(shapes: Matrix, term: int, value: float) -> float:
    if shapes[KNEE, term] != 0:
        value = max((value - shapes[PIVOT, term]) / shapes[KNEE, term], 0.0)
        value /= 1 + value
    return float(min(max((value - shapes[CENTRE, term]) / shapes[SCALE, term], -_FARTHEST), _FARTHEST))


@helper
def _locate(columns: Indices, wanted: Indices, places: Indices) -> None:
    """Where each wanted column is among `columns`, or −1. Both rise."""
    low, count = 0, len(columns)
    for term in range(len(wanted)):
        column = wanted[term]
        if 0 <= column < count and columns[column] == column:
            low = column
        stride = 1
        while low < count and columns[low] < column:
            if low + stride < count and columns[low + stride] <= column:
                low, stride = low + stride, stride * 2
            else:
                low, stride = low + 1, 1
        places[term] = low if low < count and columns[low] == column else -1


@helper
def _fill(row: Vector, values: Vector, places: Indices, partial: bool, factor: float, shapes: Matrix) -> None:
    for term in range(len(places)):
        if places[term] >= 0:
            row[term] = _term(shapes, term, values[places[term]])
        elif partial:
            row[term] = shapes[LOADING, term] * factor
        else:
            row[term] = _term(shapes, term, 0.0)
    row[len(places)] = 1.0


@compiled
def design(
    starts: Indices,
    columns: Indices,
    values: Vector,
    partial: Mask,
    factors: Vector,
    order: Indices,
    wanted: Indices,
    shapes: Matrix,
) -> Matrix:
    """The terms of stored rows, taken in `order`, then a column of ones and a spare one."""
    rows, places = np.empty((len(order), len(wanted) + 2)), np.empty(len(wanted), np.intp)
    for line, row in enumerate(order):
        if len(columns) >= len(values):
            _locate(columns[starts[row] : starts[row + 1]], wanted, places)
        elif line == 0:
            _locate(columns, wanted, places)
        _fill(rows[line], values[starts[row] : starts[row + 1]], places, partial[row], factors[row], shapes)
    return rows


@compiled
def forecast(
    starts: Indices,
    columns: Indices,
    values: Vector,
    partial: bool,
    factors: Vector,
    models: Indices,
    wanted: Indices,
    shapes: Matrix,
    means: Matrix,
    covariances: Matrix,
) -> tuple[Vector, Vector]:
    """The mean and the standard deviation of each of the `models` for each row, one row after another.

    The last of `means` and `covariances` is the prior, and serves any model that has no place yet.
    """
    count, size = len(starts) - 1, len(wanted) + 1
    places, row = np.empty(len(wanted), np.intp), np.empty(size)
    expected, deviations = np.empty(count * len(models)), np.empty(count * len(models))
    for at in range(count):
        if len(columns) >= len(values):
            _locate(columns[starts[at] : starts[at + 1]], wanted, places)
        elif at == 0:
            _locate(columns, wanted, places)
        _fill(row, values[starts[at] : starts[at + 1]], places, partial, factors[at] if len(factors) else 0.0, shapes)
        for place in range(len(models)):
            model, mean, variance = min(models[place] + 1, len(means) - 1), 0.0, 0.0
            for i in range(size):
                below = 0.0
                for j in range(i):
                    below += covariances[model, i, j] * row[j]
                variance += row[i] * (2 * below + covariances[model, i, i] * row[i])
                mean += row[i] * means[model, i]
            expected[at * len(models) + place] = mean
            deviations[at * len(models) + place] = math.sqrt(max(variance, 0.0))
    return expected, deviations


@helper
def _kalman_step(row: Vector, reward: float, noise: float, mean: Vector, covariance: Matrix, gain: Vector) -> float:
    error, variance = reward, 0.0
    for i in range(len(row)):
        total = 0.0
        for j in range(len(row)):
            total += covariance[i, j] * row[j]
        gain[i] = total
        variance += total * row[i]
        error -= mean[i] * row[i]
    variance = max(variance, 0.0) + noise
    for i in range(len(row)):
        step = gain[i] / variance
        mean[i] += step * error
        for j in range(len(row)):
            covariance[i, j] -= step * gain[j]
    return error


@compiled
def absorb(
    values: Vector,
    columns: Indices,
    partial: bool,
    factor: float,
    reward: float,
    noise: float,
    wanted: Indices,
    shapes: Matrix,
    unread_variances: Vector,
    mean: Vector,
    covariance: Matrix,
) -> float:
    """One Kalman step, in place; returns the error of the prediction beforehand.

    Each unread term adds its variance to the row's noise.
    """
    places, row = np.empty(len(mean) - 1, np.intp), np.empty(len(mean))
    _locate(columns, wanted, places)
    _fill(row, values, places, partial, factor, shapes)
    for term in range(len(places) if partial else 0):
        noise += unread_variances[term] if places[term] < 0 else 0.0
    return _kalman_step(row, reward, noise, mean, covariance, np.empty(len(mean)))


@compiled
def absorb_many(
    rows: Matrix, lines: Indices, rewards: Vector, noises: Vector, means: Matrix, covariances: Matrix
) -> Vector:
    """The same for each row of a `design` in turn, on its own line of the means and covariances."""
    size = means.shape[1]
    errors, gain = np.empty(len(rows)), np.empty(size)
    for at, line in enumerate(lines):
        errors[at] = _kalman_step(rows[at][:size], rewards[at], noises[at], means[line], covariances[line], gain)
    return errors
