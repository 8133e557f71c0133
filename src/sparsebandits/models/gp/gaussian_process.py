"""What the Gaussian-process models share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from sparsebandits.core import limits
from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, NonNegative, Positive, Probability, Random, Vector
from sparsebandits.models.gp.kernels import Kernel, KernelName
from sparsebandits.models.gp.marginal_likelihood import (
    Scales,
    column_ranges,
    likeliest_scales,
    ridge_of,
    telling_sample,
)
from sparsebandits.models.gp.posteriors import RESOLUTION, Posterior
from sparsebandits.models.row_store import RowStore
from sparsebandits.numerics.linear import lengthened, square_root
from sparsebandits.numerics.schedule import Geometric

Shape = Annotated[float, Ge(0.05), Le(30)]
Dictionary = Annotated[int, Ge(1), Le(5_000)]

_FORGOTTEN = 1e-4
_TUNING_GROWTH = 1.4


class GaussianProcess(Model):
    """Answers from a posterior over placed rows, in the units of the rewards."""

    posterior: Posterior
    scales: Scales
    #: The total weight of the rewards learned.
    count: float

    @abstractmethod
    def placed(self, rows: Matrix) -> Matrix:
        """The rows as the kernel sees them."""

    def predict(self, rows: Matrix) -> Vector:
        return self.scales.level + self.posterior.means(self.placed(rows))

    def forecast(self, rows: Matrix) -> tuple[Vector, Vector]:
        means, variances = self.posterior.marginals(self.placed(rows))
        return self.scales.level + means, self.scales.signal * np.sqrt(variances)

    def upper(self, rows: Matrix, width: float) -> Vector:
        """Scores whose highest is that of mean + width · standard deviation."""
        return self.scales.level + self.posterior.upper(self.placed(rows), width * self.scales.signal)

    def draw(self, rows: Matrix, count: int, rng: Random) -> Matrix:
        limits.at_most("arms for a joint draw", len(rows), limits.DENSE_COLUMNS, "Use bkb or squarecb.")
        means, covariance = self.posterior.joint(self.placed(rows))
        root = self.scales.signal * square_root(covariance + RESOLUTION * np.eye(len(rows)))
        return self.scales.level + means + rng.standard_normal((count, len(rows))) @ root.T


@dataclass
class IsotropicGP(GaussianProcess):
    """A Gaussian process with one length scale, which keeps its rows and rebuilds when its scales change.

    Whichever of `length`, `noise` and `signal` (the prior's standard deviation) is None is chosen by
    marginal likelihood. Without a `length` each column is divided by its range; with a `signal` the prior
    mean is 0. `nu` shapes "matern" and `alpha` "rq". `delta` and `norm` serve only the theory's radius.
    """

    kernel: KernelName = "rbf"
    length: Positive | None = None
    noise: Positive | None = None
    signal: Positive | None = None
    nu: Shape = 2.5
    alpha: Shape = 1.0
    delta: Probability = 0.05
    norm: NonNegative = 1.0

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.count = 0.0
        self.history = RowStore()
        self.schedule = Geometric(_TUNING_GROWTH)
        self.covariance = Kernel(self.kernel, self.nu, self.alpha)
        self.origin: Vector = np.zeros(0)
        self.units: Vector = np.zeros(0)
        self.scales = Scales(self.length or 1.0, 0.0, self.signal or max(self.noise or 0.0, 1.0))
        if self.noise:
            self.scales.ridge = ridge_of(self.noise, self.scales.signal)
        self.rebuild(*self.observations())

    @abstractmethod
    def rebuild(self, points: Matrix, targets: Vector, weights: Vector) -> None:
        """Make the posterior afresh from all placed rows."""

    @abstractmethod
    def absorb(self, point: Vector, target: float, weight: float) -> None:
        """Bring the posterior up to date with the newest row of the history."""

    def widen(self, width: int) -> None:
        super().widen(width)
        self.origin, self.units = lengthened(self.origin, width), lengthened(self.units, width, 1.0)
        self.history.widen(width)
        self.posterior.widen(width)

    def placed(self, rows: Matrix) -> Matrix:
        return (rows - self.origin) / (self.units * self.scales.length)

    def observations(self) -> tuple[Matrix, Vector, Vector]:
        """The history as a posterior takes it."""
        rows, rewards, weights = self.history.arrays()
        return self.placed(rows), rewards - self.scales.level, weights

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.history.add(row, reward, weight)
        self.count += weight
        if self.schedule.tick():
            self._tune()
            self.rebuild(*self.observations())
        else:
            self.absorb(self.placed(row[None])[0], reward - self.scales.level, weight)

    def fade(self, factor: float) -> None:
        if factor < 1 and self.history.size:
            self.count *= factor
            self.history.decay(factor, _FORGOTTEN)
            self.schedule.decay(factor)
            self.rebuild(*self.observations())

    def _tune(self) -> None:
        rows, rewards, weights = self.history.arrays()
        self.origin = rows.mean(axis=0)
        if self.length is None:
            self.units = column_ranges(rows)
        if self.length and self.noise and self.signal:
            return
        used = np.flatnonzero(weights >= weights.max() / 10)
        points = (rows[used] - self.origin) / self.units
        chosen = telling_sample(points)
        points, used = points[chosen], used[chosen]
        self.scales = likeliest_scales(self.covariance, points, rewards[used], self.length, self.noise, self.signal)
