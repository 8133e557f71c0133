"""The Gaussian process of `subspace-gp`, on a budget of time."""

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.gp.metric import Metric, evidence
from sparsebandits.models.gp.metric_search import best_map, length_scales
from sparsebandits.models.gp.posteriors import NystromPosterior, redundancy
from sparsebandits.models.non_linear.regressor import Regressor, Task
from sparsebandits.models.window import Window
from sparsebandits.numerics.cholesky import pivots

# A search on this many rows takes about half a second, and is made each time the rows have grown this much. Half as
# many do not show a subspace that lies along no feature's axis.
_SEARCH_ROWS, _SEARCH_GROWTH = 250, 1.2
_MOST_INPUTS = 128
# The most rows that span its posterior.
_DICTIONARY = 160


class SubspaceProcess(Regressor):
    """Finds its features and subspace by marginal likelihood on a few rows, which is enough where noise is low.

    It serves one task. Its fits take turns: one searches for length scales, and the next for a subspace.
    """

    is_slow = True

    def __init__(self) -> None:
        self.inputs: Indices = np.zeros(0, dtype=np.intp)
        self.metric = self.lengths = Metric.isotropic(self.inputs)
        self.posterior: NystromPosterior | None = None
        self.level, self.signal = 0.0, 1.0
        self.searched, self.wants_map = 0, False

    def can_fit(self, window: Window, inputs: int) -> bool:
        """Unread inputs and rewards of two values are too much noise for it."""
        is_noisy = window.rows.partial.any() or window.two_values() is not None
        return inputs <= min(len(window), _MOST_INPUTS) and not is_noisy

    def fit(self, points: Matrix, inputs: Indices, tasks: list[Task], noise: float, rng: Random) -> None:
        (task,) = tasks
        rewards, count = task.targets[:, 0], len(points)
        if not np.array_equal(inputs, self.inputs):
            self.inputs, self.searched, self.wants_map = inputs, 0, False
            self.metric = self.lengths = Metric.isotropic(np.arange(len(inputs)))
        # Later rows crowd round the best places, and it takes the early ones to show the shape of the rest.
        order = np.argsort(rng.random(count) * np.arange(1, count + 1) ** 2 / task.weights)
        few = order[:_SEARCH_ROWS]
        if np.ptp(rewards[few]) and np.ptp(points[few], axis=0).any():
            if self.wants_map:
                self.metric, self.wants_map = best_map(self.metric, self.lengths, points[few], rewards[few]), False
            elif not self.searched / _SEARCH_GROWTH < count < self.searched * _SEARCH_GROWTH:
                self.lengths = length_scales(self.lengths, points[few], rewards[few])
                self.metric = self.lengths if self.metric.diagonal else self.metric
                self.searched, self.wants_map = count, True
        metric, mapped = self.metric, self.metric.mapped(points)
        found = evidence(mapped[few], rewards[few], metric.linear, metric.ridge)
        self.level, self.signal = found.level, found.signal
        kernel, some = metric.kernel(), mapped[order[: 4 * _DICTIONARY]]
        dictionary = some[pivots(kernel(some, some), redundancy(metric.ridge, count))[:_DICTIONARY]]
        self.posterior = NystromPosterior(kernel, metric.ridge, dictionary, mapped, rewards - self.level, task.weights)

    def forecast(self, points: Matrix, with_deviations: bool) -> tuple[Matrix, Matrix]:
        assert self.posterior is not None
        means, variances = self.posterior.marginals(self.metric.mapped(points))
        return self.level + means[:, None], self.signal * np.sqrt(variances)[:, None]

    def importance(self) -> Vector:
        shares = np.zeros(len(self.inputs))
        shares[self.metric.columns] = self.metric.shares()
        return shares
