"""Isotropic kernels of unit length and unit variance (Rasmussen and Williams 2006, section 4.2)."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Matrix, Vector

KernelName: TypeAlias = Literal["rbf", "rq", "matern"]

# Past this many columns, distances from a matrix product are faster than from differences.
_FEW_COLUMNS = 6
# exp(−this) is zero for every purpose, and keeps clear of denormal numbers, which are slow.
_FAR = 150.0


def squared_distances(left: Matrix, right: Matrix, precise: bool = False) -> Matrix:
    """‖x − x′‖² for n × d and m × d rows, as n × m. `precise` keeps the digits of the smallest ones."""
    squared: Matrix
    if not left.shape[1]:
        return np.zeros((len(left), len(right)))
    if left.shape[1] > _FEW_COLUMNS and not precise:
        lengths = np.vecdot(left, left)
        if lengths.max(initial=0.0) < 1e3:
            squared = left @ (-2 * right.T)
            squared += lengths[:, None]
            squared += np.vecdot(right, right)
            return np.abs(squared, out=squared)
    squared = cdist(left, right, "sqeuclidean")
    return squared


def _decay(exponent: Matrix) -> Matrix:
    """exp(−exponent)."""
    values = np.minimum(exponent, _FAR)
    return np.exp(np.negative(values, out=values), out=values)


def rbf(squared: Matrix) -> Matrix:
    """exp(−r²/2)."""
    return _decay(squared / 2)


def rational_quadratic(squared: Matrix, alpha: float) -> Matrix:
    """(1 + r²/2α)^−α."""
    inverse = 2 * alpha / (2 * alpha + squared)
    return inverse if alpha == 1 else inverse**alpha


def matern(squared: Matrix, nu: float) -> Matrix:
    """2^(1−ν)/Γ(ν) · s^ν K_ν(s) with s = √(2ν) r, in closed form for ν = 1/2, 3/2 and 5/2."""
    scaled = np.sqrt(2 * nu * squared)
    np.minimum(scaled, 4 * _FAR, out=scaled)
    if nu in (0.5, 1.5, 2.5):
        values = _decay(scaled)
        if nu > 0.5:
            values *= 1 + scaled if nu == 1.5 else 1 + scaled * (1 + scaled * (1 / 3))
        return values
    with np.errstate(all="ignore"):
        values = 2 ** (1 - nu) / math.gamma(nu) * scaled**nu * special.kv(nu, scaled)
    # The Bessel function overflows only where the kernel is 1 to rounding.
    return np.where(np.isfinite(values) & (values < 1), values, 1.0)


def matern52_and_slope(squared: Matrix) -> tuple[Matrix, Matrix]:
    """Matérn 5/2, and its derivative in r², which is −(5/6)(1 + s) exp(−s)."""
    squared = 5 * squared
    scaled = np.sqrt(squared)
    decay = _decay(scaled)
    scaled += 1
    scaled *= decay
    decay *= squared
    decay *= 1 / 3
    decay += scaled
    scaled *= -5 / 6
    return decay, scaled


@dataclass
class Kernel(Stateful):
    """κ(‖x − x′‖) + linear · xᵀx′, on points that are already divided by their length scale."""

    name: KernelName = "rbf"
    nu: float = 2.5
    alpha: float = 1.0
    linear: float = 0.0

    def __call__(self, left: Matrix, right: Matrix) -> Matrix:
        """The covariance of n × d and m × d points, as n × m."""
        rough = self.name == "matern" and self.nu < 1
        values = self.profile(squared_distances(left, right, precise=rough))
        if self.linear:
            values += left @ (self.linear * right.T)
        return values

    def profile(self, squared: Matrix) -> Matrix:
        """κ at these squared distances."""
        if self.name == "rbf":
            return rbf(squared)
        return rational_quadratic(squared, self.alpha) if self.name == "rq" else matern(squared, self.nu)

    def diagonal(self, points: Matrix) -> Vector:
        """The prior variance of each point."""
        variances: Vector = 1 + self.linear * np.vecdot(points, points) if self.linear else np.ones(len(points))
        return variances
