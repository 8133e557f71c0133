"""Columns for matrices and sparse input, which pass as they are but for missing and outlying cells."""

import math

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Block, Indices, Mask, Matrix, Span, Sparse, Vector
from sparsebandits.features.ranges import Ranges
from sparsebandits.numerics.linear import lengthened

_UNSET = -1


class MatrixEncoder(Stateful):
    """Gives each feature a column, and one more to mark it missing once it has been."""

    def __init__(self, problem: Problem, ranges: Ranges) -> None:
        self.problem = problem
        self.ranges = ranges
        self.plain_columns: Indices = np.zeros(0, dtype=np.intp)
        self.missing_columns: Indices = np.zeros(0, dtype=np.intp)
        self.last_seen: Vector = np.zeros(0)
        self.known_columns: dict[Span, Indices] = {}

    def encode(self, rows: Matrix | Sparse, span: Span, features: Indices, read: Mask | None, learn: bool) -> Block:
        """The matrix whose columns are these `features`, which stand at `span`."""
        rows = self._clipped(rows, features, learn)
        cells = rows.ravel() if isinstance(rows, np.ndarray) else rows.data
        complete = not math.isnan(np.add.reduce(cells))
        if complete and span in self.known_columns:
            return rows, self.known_columns[span]
        if len(self.plain_columns) <= self.problem.features:
            size = self.problem.features + 1
            self.plain_columns = lengthened(self.plain_columns, size, _UNSET)
            self.missing_columns = lengthened(self.missing_columns, size, _UNSET)
            self.last_seen = lengthened(self.last_seen, size)
        columns = self._columns(self.plain_columns, features, learn)
        if not complete:
            if isinstance(rows, np.ndarray):
                rows, columns = self._filled(rows, columns, features, read, learn)
            else:
                rows = rows.copy()
                np.nan_to_num(rows.data, copy=False)
        if len(columns) and (columns[0] == _UNSET or np.count_nonzero(columns[1:] <= columns[:-1])):
            order = np.argsort(columns)[np.count_nonzero(columns == _UNSET) :]
            return rows[:, order] if isinstance(rows, np.ndarray) else rows[:, order].sorted_indices(), columns[order]
        if complete and learn:
            self.known_columns[span] = columns
        return rows, columns

    def _clipped(self, rows: Matrix | Sparse, features: Indices, learn: bool) -> Matrix | Sparse:
        everything = np.arange(self.problem.features + 1)  # the last place is NO_FEATURE's
        if isinstance(rows, np.ndarray):
            return self.ranges.clipped(rows.ravel(), features, everything, learn).reshape(rows.shape)
        cells = self.ranges.clipped(rows.data, features[rows.indices], everything, learn)
        return type(rows)((cells, rows.indices, rows.indptr), shape=rows.shape)

    def _filled(
        self, rows: Matrix, columns: Indices, features: Indices, read: Mask | None, learn: bool
    ) -> tuple[Matrix, Indices]:
        """Missing cells take the mean of the other arms, and a column marks them."""
        absent = np.isnan(rows)
        wanted = np.ones(len(features), dtype=bool) if read is None else read[features]
        present = len(rows) - absent.sum(axis=0)
        means = np.where(present, np.nansum(rows, axis=0) / np.maximum(present, 1), self.last_seen[features])
        if learn:
            self.last_seen[features[wanted]] = means[wanted]
        marked = wanted & (present < len(rows))
        marks = self._columns(self.missing_columns, features[marked], learn)
        return np.hstack([np.where(absent, means, rows), absent[:, marked]]), np.append(columns, marks)

    def _columns(self, table: Indices, features: Indices, learn: bool) -> Indices:
        columns = table[features]
        if learn and np.count_nonzero(new := columns == _UNSET):
            columns[new] = table[features[new]] = self.problem.add_columns(features[new])
        return columns
