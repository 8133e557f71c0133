"""The best question about one column, for some rows that have a score for each arm.

A question may pay only with the next one. So it is judged by a soft maximum of the arms' means on each side, which
gives credit for bringing an arm nearer to being the best.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper
from sparsebandits.trees.askable import MOST_LEVELS, Askable
from sparsebandits.trees.question import Question

Bins = NDArray[np.uint8]
# A rare case lies in a tail, so the bins are narrow there. The last bin is for what is missing or rare.
_QUANTILES, _LAST_BIN = ndtr(np.linspace(-2.7, 2.7, 27)), MOST_LEVELS
_BINNED_ROWS = 20_000
# Past so many bounds × arms, only some of the bounds are tried.
_MOST_CELLS = 16_384
# Levels are put in order by the lead of the best arm over each of so many others.
_RIVALS = 3
# A bound stays this share clear of the value above it, which may be that very bound in single precision.
_SINGLE = 1e-6
# Levels that have no name are few if they come to less than this share of the rows.
_RARE = 0.05


class Cut(NamedTuple):
    """A question, and the total that it gains."""

    gain: float
    question: Question


def binned(askables: list[Askable]) -> Bins:
    """Rows × columns of coarse codes, for `screened`."""
    bins = np.empty((len(askables), len(askables[0].values)), dtype=np.uint8)
    for own, (_, values, levels, _) in zip(bins, askables, strict=True):
        known = (sample := values[:: len(values) // _BINNED_ROWS + 1])[sample == sample]
        if levels is not None:
            own[:] = np.where(values < len(levels), values, _LAST_BIN)
        else:
            edges = np.unique(np.quantile(known, _QUANTILES, method="lower")) if len(known) else known
            own[:] = np.where(values == values, edges.searchsorted(values), _LAST_BIN)
    return np.ascontiguousarray(bins.T)


@helper
def _soft(sums: Vector, others: Vector, sign: float, count: float, softness: float) -> float:
    """The `count` of some rows times the soft maximum of their means. Their totals are sums + sign × others."""
    best, total = -math.inf, 0.0
    for arm in range(len(sums)):
        best = max(best, sums[arm] + sign * others[arm])
    for arm in range(len(sums)):
        total += math.exp((sums[arm] + sign * others[arm] - best) / (count * softness))
    return best + count * softness * math.log(total)


@compiled
def screened(bins: Bins, are_ordered: Bins, rows: Indices, scores: Matrix, fewest: float, softness: float) -> Vector:
    """About what each column's best question gains: one bound between bins, or one level against the rest."""
    columns, arms = bins.shape[1], scores.shape[1]
    sums, counts = np.zeros((columns, _LAST_BIN + 1, arms)), np.zeros((columns, _LAST_BIN + 1))
    whole, side, gains = np.zeros(arms), np.zeros(arms), np.zeros(columns)
    for row in rows:
        for arm in range(arms):
            whole[arm] += scores[row, arm]
        for column in range(columns):
            code = bins[row, column]
            counts[column, code] += 1
            for arm in range(arms):
                sums[column, code, arm] += scores[row, arm]
    unsplit = _soft(whole, whole, 0.0, len(rows), softness)
    for column in range(columns):
        for start in range(2 if are_ordered[column] and counts[column, _LAST_BIN] else 1):
            count = 0.0
            for step in range(_LAST_BIN + 1):
                code = (step - start) % (_LAST_BIN + 1)  # the second time, what is missing goes with the lowest
                if counts[column, code]:
                    kept = 1.0 if are_ordered[column] and count else 0.0
                    count = kept * count + counts[column, code]
                    for arm in range(arms):
                        side[arm] = kept * side[arm] + sums[column, code, arm]
                    if fewest <= count <= len(rows) - fewest:
                        other = _soft(whole, side, -1.0, len(rows) - count, softness)
                        gains[column] = max(gains[column], _soft(side, side, 0.0, count, softness) + other - unsplit)
    return gains


def best_cut(askable: Askable, rows: Indices, scores: Matrix, fewest: float, softness: float) -> Cut | None:
    """`scores` are those of the `rows`. Each side gets no fewer than so many."""
    values = askable.values[rows]
    if askable.levels is None:
        return _best_bound(askable.question, values, scores, fewest, softness)
    codes, others = values.astype(np.intp), len(askable.levels)
    counts = np.bincount(codes, minlength=others + 1)
    sums, present = np.column_stack([np.bincount(codes, own, others + 1) for own in scores.T]), np.flatnonzero(counts)
    orders = _orders(askable, sums[present] / counts[present, None], counts[present], present)
    is_named, sides = present < others, [np.tri(len(present), dtype=bool)[:, own.argsort().argsort()] for own in orders]
    # A level that is rare or new answers no. Unless many are, it should go with the larger side.
    sides = [np.eye(len(present), dtype=bool)] * (not askable.is_ordered) + sides
    named = np.vstack([*sides, ~np.vstack(sides)]) & is_named
    gains = _gains(named @ sums[present], sizes := named @ counts[present], scores, fewest, softness)
    if len(present) == 2 and is_named.all() and "1" in askable.one_of(present).spellings:  # "is yes" reads best
        gains *= ["1" in askable.one_of(present[own]).spellings for own in named]
    elif counts[others] < _RARE * len(rows) and len(askable.levels) > 1:
        gains *= 2 * sizes <= len(rows)
    place = gains.argmax()
    return Cut(gains[place], askable.one_of(present[named[place]])) if gains[place] > 0 else None


def _orders(askable: Askable, means: Matrix, counts: Indices, present: Indices) -> list[Vector]:
    """Bands keep their own order, with what is missing at either end. Other levels go by the best arm's lead."""
    if askable.is_ordered:
        levels = askable.levels or ()
        is_band = np.array([place < len(levels) and "" not in levels[place].spellings for place in present.tolist()])
        return [np.where(is_band, present, end) for end in (-1.0, np.inf)]
    best, *rivals = np.argsort(-counts @ means)
    rivals.sort(key=lambda rival: -(counts @ np.maximum(means[:, rival] - means[:, best], 0)))
    return [means[:, best] - means[:, rival] for rival in rivals[:_RIVALS]]


def _best_bound(question: Question, values: Vector, scores: Matrix, fewest: float, softness: float) -> Cut | None:
    order = values.argsort()[: np.count_nonzero(values == values)]
    if not len(order):
        return None
    values, running = values[order], scores[order].cumsum(axis=0)
    ends = np.flatnonzero(np.diff(values))
    ends = ends[:: len(ends) * scores.shape[1] // _MOST_CELLS + 1]
    sums, counts = [running[ends]], [ends + 1]
    if len(order) < len(scores):  # a missing value answers no, so "at most" and "above" differ
        sums, counts = (
            [*sums, running[-1] - sums[0], running[-1:]],
            [*counts, len(order) - counts[0], np.array([len(order)])],
        )
    gains = _gains(np.vstack(sums), np.concatenate(counts), scores, fewest, softness)
    if not len(gains) or not gains[place := int(gains.argmax())] > 0:
        return None
    if place == 2 * len(ends):
        return Cut(gains[place], question)
    end = ends[place % len(ends)]
    is_above = place >= len(ends) or (len(order) == len(scores) and 2 * (end + 1) > len(order))
    bound = roundest(values.item(end), values.item(end + 1)) if question.part == "number" else values.item(end)
    return Cut(gains[place], question._replace(relation="above" if is_above else "at most", bound=bound))


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is at least `low` and below `high`, and near their middle."""
    for digits in range(-math.floor(math.log10(max(abs(low), abs(high)))) - 1, 340):
        for near in (round(low / 2 + high / 2, digits), round(low, digits)):
            if low <= near < high - min(_SINGLE * abs(high), (high - low) / 4):
                return near + 0.0  # not minus zero
    return low


def _gains(sums: Matrix, counts: Indices, scores: Matrix, fewest: float, softness: float) -> Vector:
    """Of parting the rows into some that have these sums and counts, and the rest."""

    def soft(sums: Matrix, counts: Indices) -> Vector:
        best, scale = sums.max(axis=1), np.maximum(counts, 1) * softness
        return np.asarray(best + scale * np.log(np.exp((sums - best[:, None]) / scale[:, None]).sum(axis=1)))

    whole, count = scores.sum(axis=0, keepdims=True), np.array([len(scores)])
    gains = soft(sums, counts) + soft(whole - sums, count - counts) - soft(whole, count)
    return np.where(np.minimum(counts, count - counts) >= fewest, gains, 0.0)
