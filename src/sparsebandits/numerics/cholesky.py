"""Cholesky factors of kernel matrices, which are often singular to rounding."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.linear import enlarged

_BLOCK = 96


def inverse_factor(matrix: Matrix) -> Matrix:
    """L⁻¹ with LLᵀ = matrix. If rounding has made that impossible, the diagonal is raised until it works."""
    if not len(matrix):
        return np.zeros((0, 0))
    factor, failed = lapack.dpotrf(matrix, lower=True)
    for jitter in np.logspace(-14, 0, 15) if failed else ():
        factor, failed = lapack.dpotrf(matrix + np.diag(jitter * matrix.diagonal()), lower=True)
        if not failed:
            break
    return np.ascontiguousarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])


def pivots(matrix: Matrix, tolerance: float) -> Indices:
    """Rows that leave every other a variance below `tolerance`, the most telling first (pivoted Cholesky)."""
    if not len(matrix):
        return np.zeros(0, dtype=np.intp)
    _, order, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=True)
    return np.asarray(order[:rank] - 1, dtype=np.intp)


def roots_of(matrices: Matrix) -> NDArray[np.float32]:
    """Side by side, a square R with RRᵀ = each of these matrices, which need only be positive semi-definite."""
    roots = np.zeros(matrices.shape, np.float32)
    for matrix, root in zip(matrices, roots, strict=True):
        factor, order, rank, _ = lapack.dpstrf(matrix, lower=True)
        root[order - 1, :rank] = np.tril(factor)[:, :rank]
    return np.hstack([*roots])


class InverseCholesky(Stateful):
    """L⁻¹ for a matrix LLᵀ that grows by one row and column at a time.

    The inverse is kept because products run about twice as fast as triangular solves.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.size = len(matrix)
        self.inverse = inverse_factor(matrix)

    def __call__(self, columns: Matrix) -> Matrix:
        """L⁻¹ · columns, by blocks to skip the zero triangle. Fewer rows give its leading rows."""
        whitened = np.empty(columns.shape)
        for first in range(0, len(columns), _BLOCK):
            last = min(first + _BLOCK, len(columns))
            np.matmul(self.inverse[first:last, :last], columns[:last], out=whitened[first:last])
        return whitened

    def transposed(self, vector: Vector) -> Vector:
        """L⁻ᵀ · vector."""
        product = np.zeros(self.size)
        for first in range(0, self.size, _BLOCK):
            last = min(first + _BLOCK, self.size)
            product[:last] += vector[first:last] @ self.inverse[first:last, :last]
        return product

    def append(self, whitened: Vector, pivot: float) -> None:
        """Give L the new last row (whitened, pivot)."""
        size = self.size
        if size == len(self.inverse):
            self.inverse = enlarged(self.inverse, size + max(size // 8, 16))
        self.inverse[size, :size] = self.transposed(whitened) / -pivot
        self.inverse[size, size] = 1 / pivot
        self.size += 1

    def log_determinant(self) -> float:
        """log det LLᵀ."""
        return -2 * float(np.log(self.inverse.diagonal()[: self.size]).sum())
