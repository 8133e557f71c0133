"""A Gaussian process whose kernel sees points through a linear map, fitted by marginal likelihood.

The kernel is κ(‖B(x − x′)‖) + linear · (Bx)ᵀBx′ with κ Matérn 5/2. A diagonal B gives each feature a
length scale; a B with few rows is a subspace.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.gp.kernels import Kernel, matern52_and_slope, squared_distances

_LOG_RIDGES = (math.log(1e-8), math.log(1e2))
_LOG_LINEARS = (-8.0, 8.0)
_LOG_SCALES = (-9.0, 3.0)
_USUAL_RIDGE = 1e-2
# ‖B‖² for points of unit variance. Left freer, a few dozen rewards are explained by rough noise.
_USUAL_SIZE = 0.5
# A feature is nearly free below this share of ‖B‖², and costs _SPARSITY nats for each factor e above it.
_FREE_SHARE = 1e-2
_SPARSITY = 0.2
_STRIDE = 0.1
# Variances of the log-normal priors.
_SIZE_VARIANCE, _LINEAR_VARIANCE, _RIDGE_VARIANCE = 0.5, 9.0, 25.0


@dataclass(eq=False)
class Metric(Stateful):
    """B on the listed columns: `weights` is its diagonal, or else rank × columns."""

    columns: Indices
    weights: Matrix
    linear: float = 1.0
    ridge: float = _USUAL_RIDGE

    @classmethod
    def isotropic(cls, columns: Indices) -> "Metric":
        """The same length scale for each of these columns."""
        return cls(columns, np.full(len(columns), math.sqrt(_USUAL_SIZE / max(len(columns), 1))))

    @property
    def diagonal(self) -> bool:
        """Whether B only scales the columns."""
        return self.weights.ndim == 1

    def kernel(self) -> Kernel:
        """The kernel on mapped points."""
        return Kernel("matern", 2.5, linear=self.linear)

    def mapped(self, points: Matrix) -> Matrix:
        """Bx for each row x."""
        used = points[:, self.columns]
        return used * self.weights if self.diagonal else used @ self.weights.T

    def rescaled(self, factors: Vector) -> "Metric":
        """The same metric for points whose every column has been divided by its factor."""
        return replace(self, weights=self.weights * factors[self.columns])

    def shares(self) -> Vector:
        """Each listed column's share of ‖B‖²."""
        squares = np.atleast_2d(self.weights**2).sum(axis=0)
        shares: Vector = squares / max(squares.sum(), 1e-300)
        return shares


@dataclass(eq=False)
class Evidence:
    """−log of the marginal likelihood, with the level and the signal that go with it."""

    cost: float
    level: float
    signal: float
    #: C⁻¹(y − level), so that the posterior mean is level + k(x)ᵀ · dual.
    dual: Vector
    #: The cost's gradient in the mapped points, in log linear and in log ridge.
    by_points: Matrix
    by_linear: float
    by_ridge: float


def evidence(mapped: Matrix, rewards: Vector, linear: float, ridge: float) -> Evidence:
    """(n − 1)/2 · log rᵀC⁻¹r + ½ log det C + ½ log 1ᵀC⁻¹1, for C = K + ridge · I and r = y − level.

    The level is integrated out and the signal is at its best (Rasmussen and Williams 2006, 2.7 and 5.4).
    """
    count = len(rewards)
    covariance, slope = matern52_and_slope(squared_distances(mapped, mapped))
    covariance += mapped @ (linear * mapped.T)
    covariance.flat[:: count + 1] += ridge + 1e-12 * covariance.diagonal()
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return evidence(mapped, rewards, linear, 100 * ridge)
    volume = float(np.log(factor.diagonal()).sum())
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    ones, whitened = root.sum(axis=1), root @ rewards
    mass = float(ones @ ones)
    level = float(ones @ whitened) / mass
    whitened -= level * ones
    variance = max(float(whitened @ whitened), 1e-300) / (count - 1)
    dual = whitened @ root

    # Twice the gradient in C: C⁻¹, less one outer product for the level and one for the fit.
    outer = np.array([ones @ root / math.sqrt(mass), dual / math.sqrt(variance)])
    by_covariance = root.T @ root
    by_covariance -= outer.T @ outer.copy()
    through_linear = linear * (by_covariance @ mapped)
    slope *= by_covariance
    by_points = 2 * (slope.sum(axis=1)[:, None] * mapped - slope @ mapped) + through_linear
    cost = (count - 1) / 2 * math.log(variance) + volume + math.log(mass) / 2
    by_linear, by_ridge = float(np.vdot(through_linear, mapped)) / 2, ridge * float(by_covariance.trace()) / 2
    return Evidence(cost, level, math.sqrt(variance), dual, by_points, by_linear, by_ridge)


def weight_prior(weights: Matrix) -> tuple[float, Matrix]:
    """−log prior of B, and its gradient: Σⱼ log(1 + shareⱼ/free), plus a log-normal on ‖B‖².

    The first term favours few features, whatever the size of B.
    """
    squares = np.atleast_2d(weights**2).sum(axis=0)
    size = max(float(squares.sum()), 1e-100)
    shares, excess = squares / size, math.log(size / _USUAL_SIZE)
    pulls = _SPARSITY / (_FREE_SHARE + shares)
    cost = _SPARSITY * float(np.log1p(shares / _FREE_SHARE).sum()) + excess**2 / (2 * _SIZE_VARIANCE)
    return cost, 2 * weights * (pulls - pulls @ shares + excess / _SIZE_VARIANCE) / size


def objective(metric: Metric, points: Matrix, rewards: Vector) -> tuple[float, Vector]:
    """−log posterior of a metric, and its gradient in log linear, log ridge and the weights."""
    fit = evidence(metric.mapped(points), rewards, metric.linear, metric.ridge)
    used = points[:, metric.columns]
    prior, by_weights = weight_prior(metric.weights)
    by_weights += np.einsum("ij,ij->j", fit.by_points, used) if metric.diagonal else fit.by_points.T @ used
    linear, ridge = math.log(metric.linear), math.log(metric.ridge / _USUAL_RIDGE)
    cost = fit.cost + prior + (linear**2 / _LINEAR_VARIANCE + ridge**2 / _RIDGE_VARIANCE) / 2
    return cost, np.concatenate(
        [[fit.by_linear + linear / _LINEAR_VARIANCE, fit.by_ridge + ridge / _RIDGE_VARIANCE], by_weights.ravel()]
    )


def fitted(start: Metric, points: Matrix, rewards: Vector, steps: int) -> tuple[Metric, float]:
    """The metric after at most about this many steps of L-BFGS, and its objective.

    Length scales move in logarithms. A map moves in units of its rows' lengths, which can differ widely.
    """
    units = 1.0 if start.diagonal else _STRIDE * np.linalg.norm(start.weights, axis=1, keepdims=True) + 1e-9

    def unpacked(vector: Vector) -> Metric:
        weights = np.exp(vector[2:]) if start.diagonal else vector[2:].reshape(start.weights.shape) * units
        return replace(start, weights=weights, linear=math.exp(vector[0]), ridge=math.exp(vector[1]))

    def cost_and_gradient(vector: Vector) -> tuple[float, Vector]:
        metric = unpacked(vector)
        cost, gradient = objective(metric, points, rewards)
        chain = metric.weights if start.diagonal else np.broadcast_to(units, start.weights.shape)
        gradient[2:] *= chain.ravel()
        return cost, gradient

    free = np.log(start.weights) if start.diagonal else (start.weights / units).ravel()
    bounds = np.array([_LOG_LINEARS, _LOG_RIDGES, *[_LOG_SCALES if start.diagonal else (-1e3, 1e3)] * len(free)])
    vector = np.clip(np.concatenate([np.log([start.linear, start.ridge]), free]), *bounds.T)
    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5, "gtol": 1e-2, "maxcor": 20}
    found = optimize.minimize(
        cost_and_gradient,
        vector,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(*bounds.T),
        options=options,
    )
    return unpacked(found.x), float(found.fun)


def mean_gradients(metric: Metric, points: Matrix, rewards: Vector) -> Matrix:
    """The posterior mean's gradient at each point, n × the metric's columns."""
    mapped = metric.mapped(points)
    dual = evidence(mapped, rewards, metric.linear, metric.ridge).dual
    slope = matern52_and_slope(squared_distances(mapped, mapped))[1] * dual
    inner = 2 * (slope.sum(axis=1)[:, None] * mapped - slope @ mapped) + metric.linear * (dual @ mapped)
    gradients: Matrix = inner * metric.weights if metric.diagonal else inner @ metric.weights
    return gradients
