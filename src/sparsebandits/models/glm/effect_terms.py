"""The terms of a model of effects, and which of them are alike enough to share a variance."""

import numpy as np

from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.records import Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Vector
from sparsebandits.models.glm.effect_loops import CENTRE, CURVE, CURVES, FIRST_COLUMN, KNOTS, SCALE, expanded
from sparsebandits.models.window import Window
from sparsebandits.numerics import column_sums as sums
from sparsebandits.numerics.linear import lengthened

#: Rows of terms in compressed form: where each row starts, the terms, and their values.
Expanded = tuple[Indices, Indices, Vector]
KINDS = 6
INTERCEPT, NAME, FEATURE, PRODUCT, NAME_PRODUCT, BEND = range(KINDS)
# An item mostly stays in one slot of a page, so a tight prior on the slots would put their effect down to the items.
_SLOT = INTERCEPT


class EffectTerms(Stateful):
    """A column that is mostly zero stays so, and the others are standardised. A few numbers get a curve each."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.shapes: Matrix = np.zeros((0, 3))
        self.centred: Indices = np.zeros(0, dtype=np.intp)
        #: How many leading columns must keep their shapes, since rows that are gone were learned in them.
        self.fixed = 0

    def widen(self) -> None:
        """Take new columns as they come, until the next `reshape`."""
        new = np.tile([0.0, 1.0, -1.0], (self.problem.width - len(self.shapes), 1))
        self.shapes = np.vstack([self.shapes, new])

    def reshape(self, window: Window) -> None:
        """Set the columns' shapes from their moments."""
        moments, first = window.moments, self.fixed
        table, (mean, deviation) = moments.sums[first:].T, moments.standard(slice(first, None))
        held = np.where(moments.full_rows, table[sums.COUNT] / max(moments.full_rows, 1), 1.0).clip(1e-9, 1)
        low, high = np.minimum(table[sums.LOW], np.where(held < 1, 0, np.inf)), table[sums.HIGH]
        high = np.maximum(high, np.where(held < 1, 0, -np.inf))
        is_binary = deviation**2 > 0.9999 * (high - mean) * (mean - low)
        is_product = self.problem.is_product()[first : len(moments.sums)]
        is_centred = (held > 0.5) & (table[sums.COUNT] > 0) & ~(is_product & (deviation > 0))
        size = np.where(is_centred & ~is_binary, deviation, np.sqrt((deviation**2 + mean**2) / held))
        size = np.where(is_centred & is_binary, high - low, size)
        shapes = self.shapes[first : len(moments.sums)]
        shapes[:, CENTRE] = mean * is_centred
        shapes[:, SCALE] = np.where(is_product, 1.0, np.where(size > 0, size, np.maximum(np.abs(mean), 1)))
        self.centred = np.append(self.centred[self.centred < first], first + np.flatnonzero(is_centred))
        if not first:
            numbers = np.flatnonzero(is_centred & ~is_binary & (deviation > 0))
            shapes[:, CURVE] = -1
            if len(numbers) <= CURVES:
                shapes[numbers, CURVE] = np.arange(len(numbers))

    def of_rows(self, starts: Indices, columns: Indices, values: Vector, partial: Mask, size: int) -> Expanded:
        """The first `size` terms of rows in compressed form."""
        return expanded(starts, columns, values, partial, self.shapes, self.centred, size)

    def of_offer(self, offer: Offer, size: int) -> Expanded:
        """The first `size` terms of an offer's rows."""
        return self.of_rows(*offer.cells(), np.full(offer.rows.shape[0], offer.reading is not None), size)

    def by_feature(self, scores: Vector) -> Vector:
        """Scores of the leading terms, gathered by feature."""
        scores = lengthened(scores, FIRST_COLUMN + len(self.shapes))
        by_column, curves = scores[FIRST_COLUMN:].copy(), self.shapes[:, CURVE].astype(np.intp)
        by_column[curves >= 0] = np.maximum(by_column, scores[1 + KNOTS * curves])[curves >= 0]
        return self.problem.per_feature(by_column)

    def families(self, size: int) -> tuple[Indices, Indices]:
        """The kind of each term, and its group: the terms of that kind that come from the same features."""
        first, second = self.problem.owners[:, : len(self.shapes)]
        is_named = first == NO_FEATURE
        kinds = np.where(second != NO_FEATURE, PRODUCT + is_named, FEATURE - is_named)
        kinds[self.problem.slot_columns[self.problem.slot_columns < len(kinds)]] = _SLOT
        groups = (kinds << 48) + ((first + 1) << 24) + second + 1
        bends = np.arange(FIRST_COLUMN - 1) // KNOTS + (BEND << 48)
        kinds = np.concatenate([[INTERCEPT], np.full(len(bends), BEND), kinds])
        groups = np.concatenate([[0], bends, groups])
        return kinds[:size], np.unique(groups[:size], return_inverse=True)[1]
