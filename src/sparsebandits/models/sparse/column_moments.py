"""The moments of the columns, and the terms that they give a sparse model."""

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Sparse, Vector
from sparsebandits.models.sparse import term_loops as shape
from sparsebandits.models.sparse.terms import FACTOR_TERM, Terms
from sparsebandits.numerics import column_sums as sums
from sparsebandits.numerics.linear import lengthened

_BINARY_SCALE = 0.5
_SKEWED = 2.0
_COMPRESSED_CENTRE, _COMPRESSED_SCALE = 0.25, 0.35


class ColumnMoments(Stateful):
    """Moments of each column over the rows in which it was read."""

    def __init__(self) -> None:
        self.sums: Matrix = np.zeros((0, 7))
        self.full_rows = 0.0

    def add(self, rows: Matrix | Sparse, columns: Indices, width: int, partial: bool) -> None:
        """Count rows that hold these columns."""
        if isinstance(rows, np.ndarray):
            self.add_cells(columns, rows.ravel(), width, 0 if partial else len(rows))
        else:
            self.add_cells(columns[rows.indices], rows.data, width, rows.shape[0])

    def add_cells(self, columns: Indices, values: Vector, width: int, full_rows: int) -> None:
        """Count cells; `full_rows` of the rows that they came from were zero in all other columns."""
        self.sums = lengthened(self.sums, width)
        self.full_rows += full_rows
        sums.add_moments(self.sums, columns, values)

    def standard(self, columns: Indices | slice) -> tuple[Vector, Vector]:
        """The mean and the standard deviation of these columns; the latter is 0 if rounding is all it shows."""
        table = self.sums[columns].T
        mean, square = self._about_origin(table, 1), self._about_origin(table, 2)
        variance, centre = square - mean * mean, mean + table[sums.ORIGIN]
        return centre, np.sqrt(variance * (variance > 1e-13 * square + 1e-26 * centre * centre + 1e-200))

    def _about_origin(self, table: Matrix, power: int) -> Vector:
        """The mean of (x − origin)^power, with the zeros that full rows left out."""
        zeros = np.maximum(self.full_rows - table[sums.COUNT], 0)
        total = table[sums.COUNT + power] + zeros * (-table[sums.ORIGIN]) ** power
        found: Vector = total / np.maximum(table[sums.COUNT] + zeros, 1)
        return found

    def terms(self, loadings: Vector | None, alike: bool) -> Terms:
        """A term for each column that varies, a twin for each skewed one, and the factor if there is one.

        Columns that may be `alike` in units are scaled towards their median deviation, by at most a factor
        of two: in like units, a wider column is likelier to have a large effect.
        """
        mean, deviation = self.standard(slice(None))
        columns = deviation.nonzero()[0]
        table, mean, deviation = self.sums[columns].T, mean[columns], deviation[columns]
        has_zeros = table[sums.COUNT] < self.full_rows
        low = np.where(has_zeros, np.minimum(table[sums.LOW], 0), table[sums.LOW])
        high = np.where(has_zeros, np.maximum(table[sums.HIGH], 0), table[sums.HIGH])
        variance = deviation * deviation
        # Only a column of two values reaches the bound of Bhatia and Davis (2000). Scaling one by its
        # deviation would grant a rare level an enormous effect.
        binary = variance > 0.9999 * (high - mean) * (mean - low)
        usual = np.clip(np.median(deviation), deviation / 2, deviation * 2) if alike and len(columns) else deviation
        shapes = np.zeros((6, len(columns)))
        shapes[shape.CENTRE] = mean
        shapes[shape.SCALE] = np.where(binary, (high - low) * _BINARY_SCALE, usual)
        shapes[shape.VARIANCE] = (deviation / shapes[shape.SCALE]) ** 2
        if loadings is not None:
            shapes[shape.LOADING] = lengthened(loadings, len(self.sums))[columns] * deviation / shapes[shape.SCALE]
        found = Terms(2 * columns, shapes)

        shift = mean - table[sums.ORIGIN]
        skew = (self._about_origin(table, 3) - shift * (shift * shift + 3 * variance)) / (variance * deviation)
        skewed = ((np.abs(skew) > _SKEWED) & ~binary).nonzero()[0]
        if len(skewed):
            twins = np.zeros((6, len(skewed)))
            twins[shape.CENTRE], twins[shape.SCALE] = _COMPRESSED_CENTRE, _COMPRESSED_SCALE
            twins[shape.VARIANCE] = 1
            twins[shape.PIVOT] = np.where(skew > 0, low, high)[skewed]
            twins[shape.KNEE] = mean[skewed] - twins[shape.PIVOT]
            found = found.joined(Terms(2 * columns[skewed] + 1, twins))
        if loadings is not None:
            factor = np.zeros((6, 1))
            factor[shape.SCALE] = factor[shape.VARIANCE] = factor[shape.LOADING] = 1
            found = found.joined(Terms(np.array([FACTOR_TERM]), factor))
        return found
