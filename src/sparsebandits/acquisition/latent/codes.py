"""Each feature's value as one of a few codes, cut where the rewards change."""

import numpy as np
import scipy.sparse

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Sparse, Vector
from sparsebandits.numerics.trees import Singles

# A column is cut at up to _COLUMN_CUTS of this many quantiles, and a feature keeps its best _FEATURE_CUTS.
_QUANTILES, _COLUMN_CUTS, _FEATURE_CUTS = 48, 4, 12
# Fewer rows than these make no code, and no side of a split.
LEAST_CODE_ROWS = 3
# The weight of a column's own rank among the targets by which it is cut.
_EVEN_CUTS = 0.3
# A cut may gain 1 + these × the logarithms of its rows and of its rivals, by luck. A stricter bar lost weak features.
_LUCK_A_LOG_ROW, _LUCK_A_LOG_CUT = 0.3, 0.8
# A feature is modelled if its best cut's gain over that, plus _RELEVANCE_SCORE × its relevance, passes 1; but only
# the best CLASS_FEATURES, since each costs time at every step.
_RELEVANCE_SCORE, CLASS_FEATURES = 4.0, 64


class Codes(Stateful):
    """A cut is a column and a threshold, and a feature's code is the last of its cuts that its value is above.

    The codes of all the features stand end to end as *slots*: `features[i]` has `sizes[i]`, from `starts[i]`.
    """

    def __init__(self, columns: Indices, thresholds: Vector, owners: Indices) -> None:
        """From cuts in order, and the feature of each."""
        self.columns, self.thresholds = columns, thresholds
        self.features, self.first_cuts, cuts = np.unique(owners, return_index=True, return_counts=True)
        self.ranks: Indices = np.arange(len(columns)) - self.first_cuts.repeat(cuts) + 1
        self.sizes: Indices = cuts + 1
        self.starts: Indices = self.sizes.cumsum() - self.sizes

    @classmethod
    def fitted(cls, values: Matrix, columns: Indices, owners: Indices, targets: Singles, relevance: Vector) -> "Codes":
        """The codes of those features that seem to tell the `targets` apart. `values` are NaN where unread."""
        places, thresholds, gains, scores = _cuts(values, targets.astype(np.float64))
        features, evidence = owners[places], np.zeros(len(relevance))
        np.maximum.at(evidence, features, scores + _RELEVANCE_SCORE * relevance[features])
        evidence[np.argsort(-evidence, kind="stable")[CLASS_FEATURES:]] = 0
        kept = np.lexsort((-gains, features))
        ranks = np.arange(len(kept)) - features[kept].searchsorted(features[kept])
        kept = kept[(ranks < _FEATURE_CUTS) & (evidence[features[kept]] > 1)]
        # A column with one cut is a level, or a mark of missing, and overrules a number.
        is_level, totals = np.bincount(places)[places] == 1, np.bincount(places, gains)[places]
        kept = kept[np.lexsort([key[kept] for key in (thresholds, places, totals, is_level, features)])]
        return cls(columns[places[kept]], thresholds[kept], features[kept])

    def of(self, values: Matrix | Vector) -> Indices:
        """Each feature's code, or −1 if it is unread, from the values of `columns`."""
        passed = (values > self.thresholds) * self.ranks - np.isnan(values)
        found: Indices = np.maximum.reduceat(passed, self.first_cuts, axis=-1)
        return found

    def marks(self, coded: Indices) -> Sparse:
        """Rows × slots, with 1 for each code that was read."""
        is_read = coded >= 0
        slots, starts = (self.starts + coded)[is_read], np.append(0, is_read.sum(axis=1).cumsum())
        return scipy.sparse.csr_array((np.ones(len(slots), np.float32), slots, starts), (len(coded), self.sizes.sum()))

    def totals(self, slots: Singles) -> Singles:
        """The sum over each feature's slots, along the first axis."""
        return np.add.reduceat(slots, self.starts)


def _cuts(values: Matrix, targets: Matrix) -> tuple[Indices, Vector, Vector, Vector]:
    """Each cut's column, threshold and gain; and what it explains of the targets, over what luck might."""
    edges, sums, variances = _quantiles(values, targets)
    places, everyone = np.arange(sums.shape[1]), np.arange(len(sums))
    gains, scores = np.zeros((2, *sums.shape[:2]))
    gains[:, [0, -1]] = np.inf
    for _ in range(_COLUMN_CUTS):
        below = np.maximum.accumulate(np.where(gains > 0, places, 0), axis=1)
        above = np.minimum.accumulate(np.where(gains > 0, places, places[-1])[:, ::-1], axis=1)[:, ::-1]
        left, right = sums - sums[everyone[:, None], below], sums[everyone[:, None], above] - sums
        lefts, rights = left[..., -1:], right[..., -1:]
        falls = (left * rights - right * lefts) ** 2 / np.maximum(lefts * rights * (lefts + rights), 1)
        falls *= np.minimum(lefts, rights) >= LEAST_CODE_ROWS
        best = falls.sum(axis=2).argmax(axis=1)
        gains[everyone, best] += falls[everyone, best].sum(axis=1)
        scores[everyone, best] += falls[everyone, best, :-2].sum(axis=1) / variances
    # Luck does more with many cuts to choose from, and less with many targets. More rows should show more.
    choices = np.count_nonzero(np.diff(sums[..., -1]), axis=1) - 1
    luck = _LUCK_A_LOG_ROW * np.log(sums[:, -1, -1] + 2) + _LUCK_A_LOG_CUT * np.log(np.maximum(choices, 1))
    scores /= 1 + luck[:, None] / max(targets.shape[1] - 1, 1) ** 0.7
    columns, cuts = np.nonzero(gains[:, 1:-1])
    return columns, edges[columns, cuts], gains[columns, cuts + 1], scores[columns, cuts + 1]


def _quantiles(values: Matrix, targets: Matrix) -> tuple[Matrix, Matrix, Vector]:
    """For each column: its quantiles; the running sums up to each of the targets, the ranks and 1; and their variance.

    With a little of its own rank as a target, a column that matters only beside others is cut evenly.
    """
    bins, width = _QUANTILES, values.shape[1]
    edges, sums, variances = np.zeros((width, bins)), np.zeros((width, bins + 1, targets.shape[1] + 2)), np.ones(width)
    for column, cells in enumerate(values.T):
        rows = np.flatnonzero(cells == cells)
        if len(rows):
            rows = rows[cells[rows].argsort(kind="stable")]
            ordered, own = cells[rows], targets[rows]
            ends = ordered.searchsorted(ordered[np.arange(bins) * (len(rows) - 1) // (bins - 1)], side="right")
            edges[column] = (ordered[ends - 1] + ordered.take(ends, mode="clip")) / 2
            ranks = _EVEN_CUTS * ends**2 / (2 * len(rows))
            sums[column, 1:] = np.column_stack([own.cumsum(axis=0)[ends - 1], ranks, ends])
            variances[column] = own.var(axis=0).sum() + 0.01
    return edges, sums, variances
