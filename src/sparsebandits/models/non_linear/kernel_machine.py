"""A recursive feature machine (Radhakrishnan and others 2024): a kernel whose metric follows its own gradients."""

import math

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.non_linear.gradient_metric import GradientMetric
from sparsebandits.models.non_linear.regressor import Regressor, Task
from sparsebandits.numerics.cholesky import roots_of
from sparsebandits.numerics.linear import symmetric_inverse
from sparsebandits.numerics.trees import Singles

# Centres cost their square in time. A fit gets some for each degree of freedom that the last one used.
_FEWEST_CENTRES, _CENTRES_A_FREEDOM, _MOST_CENTRES = 100, 4, 400
# A bound on arms × centres², which is the cost of a forecast's uncertainty.
_CENTRE_CELLS = 160_000
# The rows at which gradients are taken.
_GRADIENT_ROWS = 600
# Distances are in single precision, which leaves the centres' covariance this far from positive.
_JITTER = 1e-5
_SMALL_FIT = 200


class KernelMachine(Regressor):
    """A Matérn-3/2 process for each task, on shared random centres (Williams and Seeger 2001).

    Each fit makes one step of the metric, and one of the noise (MacKay 1992).
    """

    wants_compressed = True

    def __init__(self) -> None:
        self.metric = GradientMetric()
        #: The noise's variance over the signal's, and the degrees of freedom that a task used.
        self.ridge, self.freedom = 0.1, 0.0
        self.centres: Matrix = np.zeros((0, 0))
        self.norms: Vector = np.zeros(0)
        self.duals: Matrix = np.zeros((0, 0))
        self.levels: Vector = np.zeros(0)
        self.signal = self.usual_deviation = 1.0
        #: Side by side, each task's R for its variance 1 − |Rᵀk|². Unlike RRᵀ, it is exact enough in single precision.
        #: Outputs that share their rows all get the `usual_deviation`.
        self.roots: Singles | None = None

    def fit(self, points: Matrix, inputs: Indices, tasks: list[Task], noise: float, rng: Random) -> None:
        self.metric.renew(points, inputs, noise)
        wanted = _FEWEST_CENTRES + int(_CENTRES_A_FREEDOM * self.freedom)
        size = min(wanted, _MOST_CENTRES, math.isqrt(_CENTRE_CELLS // len(tasks)))
        mapped, chosen = self.metric.mapped(points), rng.permutation(len(points))[:size]
        self.centres = mapped[chosen]
        self.norms = np.vecdot(self.centres, self.centres)
        near = self._near(mapped).astype(np.float64)
        self._solve(near, near[chosen] + _JITTER * np.eye(len(chosen)), tasks)
        self.metric.follow(self._gradients(mapped, tasks, rng))

    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        near = self._near(self.metric.mapped(points))
        means = near @ self.duals + self.levels
        if not with_deviations or self.roots is None:
            return means, np.full((len(points), 1), self.usual_deviation)
        explained = (near @ self.roots).reshape(*means.shape, -1)
        return means, self.signal * np.sqrt(np.maximum(1 - np.vecdot(explained, explained), _JITTER), dtype=np.float64)

    def importance(self) -> Vector:
        return self.metric.slopes

    def _distances(self, mapped: Matrix) -> Matrix:
        squares = (-2 * mapped) @ self.centres.T
        squares += self.norms
        squares += np.vecdot(mapped, mapped)[:, None]
        found: Matrix = np.sqrt(np.abs(squares, out=squares), out=squares)
        return found

    def _near(self, mapped: Matrix) -> Matrix:
        distances = self._distances(mapped)
        near = np.exp(-distances)
        distances += 1
        near *= distances
        return near

    def _solve(self, near: Matrix, among: Matrix, tasks: list[Task]) -> None:
        """The duals, from the covariances of the rows with the centres and `among` the centres."""
        sums, total = [], sum(float(task.weights.sum()) for task in tasks)
        for task in tasks:
            roots = np.sqrt(task.weights)[:, None]
            rows = near if len(task.rows) == len(near) else near[task.rows]
            rows, targets = rows if roots.min() == 1 else rows * roots, (task.targets - task.level) * roots
            sums.append((rows.T @ rows, rows.T @ targets, rows, targets))
        for _ in range(1 + (len(among) * len(tasks) < _SMALL_FIT)):
            duals, covariances, residual, norm, used = [], [], 0.0, 0.0, 0.0
            for gram, pulls, rows, targets in sums:
                inverse = symmetric_inverse(gram + self.ridge * among)
                duals.append(inverse @ pulls)
                covariances.append(self.ridge * inverse)
                residual += float(((targets - rows @ duals[-1]) ** 2).sum())
                norm += float(np.vdot(duals[-1], among @ duals[-1]))
                used += max(len(among) - float(np.vdot(covariances[-1], among)), 0.0)
            variance, signal = residual / max(total - used, 1e-3), (max(norm, 0.0) + 0.3) / (used + 1)
            self.ridge = min(max(variance / signal, _JITTER, self.ridge / 10), 1e3)
        outputs = duals[0].shape[1]
        self.duals, self.levels = np.hstack(duals), np.concatenate([task.level for task in tasks])
        self.freedom, self.signal = used / len(tasks), math.sqrt(signal / outputs)
        self.usual_deviation = math.sqrt(variance / outputs * min(max(used, 1) / total, 1))
        self.roots = roots_of(symmetric_inverse(among) - np.array(covariances)) if outputs == 1 else None

    def _gradients(self, mapped: Matrix, tasks: list[Task], rng: Random) -> Matrix:
        """At some rows, the gradient in the mapped point of a random signed sum of that row's outputs."""
        picked, outputs = rng.permutation(len(mapped))[:_GRADIENT_ROWS], tasks[0].targets.shape[1]
        signs = np.zeros((len(mapped), len(tasks), outputs))
        for place, task in enumerate(tasks):
            signs[task.rows, place] = rng.choice([-1.0, 1.0], (len(task.rows), outputs))
        duals = (signs[picked].reshape(len(picked), -1) @ self.duals.T).astype(np.float32)
        pulls = np.exp(-self._distances(mapped[picked])) * duals
        found: Matrix = pulls @ self.centres - pulls.sum(axis=1)[:, None] * mapped[picked]
        return found


class LongRunKernel(KernelMachine):
    """In a short run a forest does as well in less time. In a long one its steps show against a smooth reward."""

    first_rows = 8192
