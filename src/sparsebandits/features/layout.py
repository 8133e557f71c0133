"""Rows for arms with features under a shared context."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsebandits.core.problem import NO_FEATURE
from sparsebandits.core.types import Block, Indices, Sparse, Vector
from sparsebandits.features.products import Products

_ONE = np.ones(1)


class Layout:
    """Each arm's row: the context, each block of the arm's columns, and their products.

    Every entry is a number of the arm's times 1 or one of the context's values, so a layout serves all contexts
    that are zero in the same columns. The rows are sparse if any part is, or if they may be and are mostly zero.
    """

    def __init__(
        self, context: Block, sides: Sequence[tuple[Block, Products]], learn: bool, may_be_sparse: bool
    ) -> None:
        ((first, _), products), columns = sides[0], entries(*context)[2]
        problem, count, size = products.problem, first.shape[0], len(columns)
        varying = np.flatnonzero(problem.owners[0, columns] != NO_FEATURE)
        everywhere = np.arange(size).repeat(count)
        parts = [(np.ones(size * count), everywhere, np.arange(size * count) % count, columns[everywhere])]
        for block, products in sides:
            values, arms, own = entries(*block)
            crossed, signs = products.placed(columns[varying], own, learn)
            parts += [(values, np.full(len(own), size), arms, own)]
            each = np.arange(len(crossed)) % max(len(own), 1)
            parts += [(values[each] * signs, varying.repeat(len(own)), arms[each], crossed)]
        self.factors, self.sources, arms, own = map(np.concatenate, zip(*parts, strict=True))
        self.shape, self.places = (count, problem.width), arms * problem.width + own
        self.columns = np.arange(problem.width)
        self.blank: Sparse | None = None
        is_dense = all(isinstance(rows, np.ndarray) for rows, _ in (context, *(block for block, _ in sides)))
        if not is_dense or (may_be_sparse and 8 * len(own) < count * problem.width):
            held, self.places = np.unique(self.places, return_inverse=True)
            starts = held.searchsorted(np.arange(count + 1) * problem.width)
            self.blank = scipy.sparse.csr_array((np.zeros(len(held)), held % problem.width, starts), shape=self.shape)

    def filled(self, context: Vector) -> Block:
        """The rows for a context with these values that are not zero."""
        cells = self.factors * np.concatenate([context, _ONE])[self.sources]
        if self.blank is None:
            dense: Any = np.bincount(self.places, cells, self.shape[0] * self.shape[1])
            return dense.reshape(self.shape), self.columns
        rows = copy.copy(self.blank)  # which spares checking its structure again
        rows.data = np.bincount(self.places, cells, len(rows.data))
        return rows, self.columns


def entries(rows: Sparse, columns: Indices) -> tuple[Vector, Indices, Indices]:
    """A block's values that are not zero, with the row and the column of each."""
    if isinstance(rows, np.ndarray):
        cells = rows.ravel()
        held = (cells != 0).nonzero()[0]
        arm, place = np.divmod(held, max(rows.shape[1], 1))
        return cells[held], arm, columns[place]
    found = rows.tocoo()
    return found.data, found.row.astype(np.intp), columns[found.col]


def side_by_side(left: Block, right: Block) -> Block:
    """Two blocks as one, with its columns rising."""
    columns = np.concatenate([left[1], right[1]])
    order = columns.argsort(kind="stable")
    if isinstance(left[0], np.ndarray) and isinstance(right[0], np.ndarray):
        return np.hstack([left[0], right[0]]).take(order, axis=1), columns[order]
    rows = scipy.sparse.hstack([scipy.sparse.csr_array(left[0]), scipy.sparse.csr_array(right[0])], format="csr")
    return rows[:, order].sorted_indices(), columns[order]
