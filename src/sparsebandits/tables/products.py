"""Rows for arms with features under a shared context."""

import numpy as np
import scipy.sparse

from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.state import Stateful
from sparsebandits.core.types import Indices, Matrix, Sparse

MOST_PRODUCTS = 2048


class Products(Stateful):
    """A column for each product of a context column and an arm column that has been non-zero.

    Past MOST_PRODUCTS, further pairs are hashed into the columns that exist (Weinberger et al. 2009).
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.pairs: Indices = np.zeros(0, dtype=np.intp)
        self.columns: Indices = np.zeros(0, dtype=np.intp)

    def join(
        self,
        context: Matrix | Sparse,
        context_columns: Indices,
        arms: Matrix | Sparse,
        arm_columns: Indices,
        learn: bool,
    ) -> tuple[Matrix | Sparse, Indices]:
        """Each arm's row: the context, the arm's features, and their products. Sparse if either part is."""
        owners = self.problem.owners[0]
        shared, own = scipy.sparse.coo_array(context), scipy.sparse.coo_array(arms)
        left, right = context_columns[shared.col], arm_columns[own.col]
        varying = owners[left] != NO_FEATURE
        columns, signs = self._place((left[varying, None] << 32 | right).ravel(), learn)

        count, crossed = own.shape[0], np.count_nonzero(varying)
        values = [
            np.tile(shared.data, count),
            own.data,
            np.outer(shared.data[varying], own.data).ravel() * signs,
        ]
        arm = [np.repeat(np.arange(count), len(left)), own.row, np.tile(own.row, crossed)]
        column = [np.tile(left, count), right, columns]
        entries = np.concatenate(values), (np.concatenate(arm), np.concatenate(column))
        rows = scipy.sparse.coo_array(entries, shape=(count, self.problem.width))
        dense = isinstance(context, np.ndarray) and isinstance(arms, np.ndarray)
        return rows.toarray() if dense else rows.tocsr(), np.arange(self.problem.width)

    def _place(self, pairs: Indices, learn: bool) -> tuple[Indices, Indices]:
        """The column of each pair, and its sign: ±1 if hashed, 0 if it has no place."""
        if learn and len(self.pairs) < MOST_PRODUCTS:
            new = np.setdiff1d(pairs, self.pairs)[: MOST_PRODUCTS - len(self.pairs)]
            if len(new):
                owners = self.problem.owners[0]
                added = self.problem.add_columns(owners[new >> 32], owners[new & 0xFFFFFFFF])
                order = np.argsort(np.append(self.pairs, new))
                self.pairs, self.columns = (
                    np.append(self.pairs, new)[order],
                    np.append(self.columns, added)[order],
                )
        if not len(self.pairs):
            return np.zeros_like(pairs), np.zeros_like(pairs)
        places = np.minimum(np.searchsorted(self.pairs, pairs), len(self.pairs) - 1)
        placed = self.pairs[places] == pairs
        if len(self.pairs) < MOST_PRODUCTS:
            return self.columns[places], placed.astype(np.intp)
        mixed = (pairs.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)).astype(np.intp)
        hashed, sign = (mixed >> 1) % MOST_PRODUCTS, 1 - 2 * (mixed & 1)
        return self.columns[np.where(placed, places, hashed)], np.where(placed, 1, sign)
