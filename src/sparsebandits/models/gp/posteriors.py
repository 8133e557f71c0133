"""Gaussian-process posteriors that take one row at a time.

All have prior mean 0 and work in units of the prior's variance, in which the noise's variance is `ridge`.
A row of weight w has noise ridge / w.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Mask, Matrix, Vector
from sparsebandits.models.gp.kernels import Kernel
from sparsebandits.numerics.cholesky import InverseCholesky, inverse_factor
from sparsebandits.numerics.linear import condition, enlarged, lengthened

#: A variance below this cannot be told from rounding.
RESOLUTION = 1e-11
_JITTER = RESOLUTION / 20
_CHUNK = 1024
_WORTH_SCREENING = 200


def redundancy(ridge: float, count: float) -> float:
    """The variance that a sketch may miss of a row: a tenth of the least that `count` rewards can leave."""
    return max(0.1 * min(ridge / max(count, 1.0), 1.0), RESOLUTION)


class Posterior(Stateful, ABC):
    """Knows a point through z(x) = L⁻¹k(x), its whitened covariance with the points that are held."""

    kernel: Kernel
    ridge: float
    points: Matrix
    inverse_factor: InverseCholesky
    #: The posterior mean is z(x)ᵀ · mean.
    mean: Vector
    #: ½ log det(I + K/σ²) (Srinivas et al. 2010).
    information_gain: float

    def embed(self, points: Matrix) -> Matrix:
        """z(x) for n points, as held × n."""
        return self.inverse_factor(self.kernel(self.points, points))

    @abstractmethod
    def explained(self, embedded: Matrix) -> Matrix:
        """Gz, where the posterior covariance is κ(x, x′) − z(x)ᵀGz(x′)."""

    @abstractmethod
    def add(self, point: Vector, target: float, weight: float, tolerance: float = 0.0) -> None:
        """Condition on one more row. It need not be held if those that are miss at most `tolerance` of it."""

    def means(self, points: Matrix) -> Vector:
        """The posterior mean of each point."""
        return self.inverse_factor.transposed(self.mean) @ self.kernel(self.points, points)

    def marginals(self, points: Matrix) -> tuple[Vector, Vector]:
        """The posterior mean and variance of each point."""
        if len(points) > _CHUNK:
            parts = [self.marginals(points[first : first + _CHUNK]) for first in range(0, len(points), _CHUNK)]
            means, variances = np.concatenate(parts, axis=1)
            return means, variances
        embedded = self.embed(points)
        variances = self.kernel.diagonal(points) - np.einsum("ij,ij->j", embedded, self.explained(embedded))
        return self.mean @ embedded, np.maximum(variances, 0)

    def upper(self, points: Matrix, width: float) -> Vector:
        """mean + width · deviation for each point; one that cannot be the highest may get a looser bound."""
        means, variances = self.marginals(points)
        return means + width * np.sqrt(variances)

    def joint(self, points: Matrix) -> tuple[Vector, Matrix]:
        """The posterior mean of each point, and their covariance."""
        embedded = self.embed(points)
        return self.mean @ embedded, self.kernel(points, points) - embedded.T @ self.explained(embedded)

    def widen(self, width: int) -> None:
        """Give the points more coordinates, in which those held are zero."""
        self.points = np.pad(self.points, ((0, 0), (0, width - self.points.shape[1])))

    def _residual(self, point: Vector) -> tuple[Vector, float]:
        """z(x), and the prior variance κ(x, x) − zᵀz that it leaves out."""
        embedded = self.embed(point[None])[:, 0]
        return embedded, max(float(self.kernel.diagonal(point[None])[0] - embedded @ embedded), 0.0)

    def _hold(self, point: Vector, embedded: Vector, pivot: float) -> None:
        self.inverse_factor.append(embedded, pivot)
        self.points = np.vstack([self.points, point])


class DensePosterior(Posterior):
    """μ = kᵀ(K + σ²I)⁻¹y and σ² = κ − kᵀ(K + σ²I)⁻¹k (Chizi 2025, equation 5), with LLᵀ = K + σ²I."""

    def __init__(self, kernel: Kernel, ridge: float, points: Matrix, targets: Vector, weights: Vector) -> None:
        self.kernel, self.ridge, self.points = kernel, ridge, points
        self.inverse_factor = InverseCholesky(kernel(points, points) + np.diag(ridge / weights))
        self.mean = self.inverse_factor(targets[:, None])[:, 0].copy()
        #: (K + σ²I)⁻¹y.
        self.dual = self.inverse_factor.transposed(self.mean)
        self.information_gain = (self.inverse_factor.log_determinant() - float(np.log(ridge / weights).sum())) / 2

    def explained(self, embedded: Matrix) -> Matrix:
        return embedded

    def upper(self, points: Matrix, width: float) -> Vector:
        """A quarter of the rows bound each variance for a sixteenth of the work, and rule most points out."""
        if len(self.points) < _WORTH_SCREENING or len(points) > _CHUNK:
            return super().upper(points, width)
        covariances, priors = self.kernel(self.points, points), self.kernel.diagonal(points)
        means = self.dual @ covariances

        def bounds(chosen: Mask | slice, rows: int) -> Vector:
            embedded = self.inverse_factor(covariances[:rows, chosen])
            variances = priors[chosen] - np.einsum("ij,ij->j", embedded, embedded)
            found: Vector = means[chosen] + width * np.sqrt(np.maximum(variances, 0))
            return found

        upper = bounds(slice(None), len(self.points) // 4)
        contending = upper >= means.max()
        if np.count_nonzero(contending) > 1:
            upper[contending] = bounds(contending, len(self.points))
        return upper

    def add(self, point: Vector, target: float, weight: float, tolerance: float = 0.0) -> None:
        embedded, variance = self._residual(point)
        pivot = math.sqrt(variance + self.ridge / weight)
        self.mean = np.append(self.mean, (target - embedded @ self.mean) / pivot)
        self.information_gain += math.log1p(variance * weight / self.ridge) / 2
        self._hold(point, embedded, pivot)
        held = len(self.mean)
        self.dual = np.append(self.dual, 0.0) + self.mean[-1] * self.inverse_factor.inverse[held - 1, :held]


class NystromPosterior(Posterior):
    """Ridge regression on the Nyström embedding of a dictionary (Calandriello et al. 2019).

    With LLᵀ the dictionary's kernel matrix and V = ZᵀZ + σ²I, the mean is zᵀV⁻¹Zᵀy and the variance is
    κ(x, x) − zᵀZᵀZV⁻¹z. L⁻¹ stands for the paper's K^(−1/2), from which it differs by a rotation.
    """

    def __init__(
        self,
        kernel: Kernel,
        ridge: float,
        dictionary: Matrix,
        points: Matrix,
        targets: Vector,
        weights: Vector,
    ) -> None:
        self.kernel, self.ridge, self.points = kernel, ridge, dictionary
        jitter = np.diag(_JITTER * kernel.diagonal(dictionary))
        self.inverse_factor = InverseCholesky(kernel(dictionary, dictionary) + jitter)
        precision, moment = np.eye(len(dictionary)), np.zeros(len(dictionary))
        for first in range(0, len(points), _CHUNK):
            part = slice(first, first + _CHUNK)
            roots = np.sqrt(weights[part] / ridge)
            scaled = self.embed(points[part]) * roots
            precision += scaled @ scaled.T
            moment += scaled @ (targets[part] * roots)
        root = inverse_factor(precision)
        #: σ²V⁻¹, the covariance of the regression's weights.
        self.covariance = root.T @ root
        self.mean = root.T @ (root @ moment)
        self.information_gain = -float(np.log(root.diagonal()).sum())

    def explained(self, embedded: Matrix) -> Matrix:
        return embedded - self.covariance @ embedded

    def add(self, point: Vector, target: float, weight: float, tolerance: float = 0.0) -> None:
        self.offer(point, target, weight, tolerance, 0.0)

    def offer(self, point: Vector, target: float, weight: float, tolerance: float, bar: float) -> float:
        """As `add`, but only a row whose variance is above `bar` may be held. Returns that variance."""
        embedded, residual = self._residual(point)
        prior = residual + float(embedded @ embedded)
        variance = residual + max(float(embedded @ self.covariance @ embedded), 0.0)
        if variance > bar and residual > max(tolerance, RESOLUTION * prior):
            pivot = math.sqrt(residual + _JITTER * prior)
            self._extend(point, embedded, pivot)
            embedded = np.append(embedded, residual / pivot)
        _, growth = condition(self.mean, self.covariance, embedded, target, weight / self.ridge)
        self.information_gain += math.log(growth) / 2
        self._keep(point, embedded, target, weight)
        return variance

    def _extend(self, point: Vector, embedded: Vector, pivot: float) -> None:
        """Add a coordinate in which earlier rows count as zero (Csató and Opper 2002)."""
        self._hold(point, embedded, pivot)
        self.mean = np.append(self.mean, 0.0)
        self.covariance = enlarged(self.covariance, len(self.mean), 1.0)

    def _keep(self, point: Vector, embedded: Vector, target: float, weight: float) -> None:
        """A sketch keeps no rows."""


class SpanningPosterior(NystromPosterior):
    """A Nyström posterior that keeps its rows, so that they count in full when the dictionary grows.

    While the dictionary spans every row to rounding, this is the dense posterior at a fraction of the cost.
    """

    def __init__(
        self,
        kernel: Kernel,
        ridge: float,
        dictionary: Matrix,
        points: Matrix,
        targets: Vector,
        weights: Vector,
    ) -> None:
        super().__init__(kernel, ridge, dictionary, points, targets, weights)
        self.rows, self.targets, self.weights = points, targets, weights.copy()
        self.embedded = np.ascontiguousarray(self.embed(points).T)

    def widen(self, width: int) -> None:
        super().widen(width)
        self.rows = np.pad(self.rows, ((0, 0), (0, width - self.rows.shape[1])))

    def _extend(self, point: Vector, embedded: Vector, pivot: float) -> None:
        """Border V with the earlier rows' new coordinate, through the Schur complement."""
        earlier = self.embedded[: len(self.rows)]
        column = (self.kernel(self.rows, point[None])[:, 0] - earlier @ embedded) / pivot
        precisions = self.weights / self.ridge
        overlap = self.covariance @ ((precisions * column) @ earlier)
        novel = column - earlier @ overlap
        schur = 1 + float(precisions @ novel**2 + overlap @ overlap)
        step = float((precisions * column) @ (self.targets - earlier @ self.mean)) / schur

        super()._extend(point, embedded, pivot)
        direction = np.append(-overlap, 1.0)
        self.covariance[-1, -1] = 0
        self.covariance += np.outer(direction, direction / schur)
        self.mean += step * direction
        self.information_gain += math.log(schur) / 2
        self.embedded = np.column_stack([self.embedded, lengthened(column, len(self.embedded))])

    def _keep(self, point: Vector, embedded: Vector, target: float, weight: float) -> None:
        if len(self.rows) == len(self.embedded):
            self.embedded = lengthened(self.embedded, len(self.rows) + 128)
        self.embedded[len(self.rows)] = embedded
        self.rows = np.vstack([self.rows, point])
        self.targets, self.weights = np.append(self.targets, target), np.append(self.weights, weight)
