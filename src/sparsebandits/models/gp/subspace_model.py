"""A Gaussian process that learns its own subspace, in bounded time and memory."""

import math
from dataclasses import dataclass

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Matrix, Random, Vector
from sparsebandits.models.gp.gaussian_process import GaussianProcess
from sparsebandits.models.gp.marginal_likelihood import Scales, column_ranges, imagined_signal, unvaried
from sparsebandits.models.gp.metric import Metric, evidence, mean_gradients
from sparsebandits.models.gp.metric_search import (
    MOST_RANK,
    best_map,
    length_scales,
    polished,
    principal_gradients,
    revived,
    score,
)
from sparsebandits.models.gp.posteriors import NystromPosterior, redundancy
from sparsebandits.models.ridge import check_dense
from sparsebandits.models.row_store import RowStore
from sparsebandits.numerics.cholesky import pivots
from sparsebandits.numerics.linear import lengthened, relative_sizes
from sparsebandits.numerics.schedule import Geometric

_LEAST_ROWS, _SEARCH_ROWS, _POLISH_ROWS = 5, 250, 700
# Noise counts as large from this share of the rewards' standard deviation.
_NOISY = 0.05
_EARLY_GROWTH, _LATE_GROWTH = 1.2, 1.6
# Once rows have been let go, a new metric costs what they taught, so it must win by this many nats.
_CLEAR_GAIN = 10.0
_LEAST_PRIORITY = 0.02
# Without a map, a direction is reported if the mean changes along it by this share of the steepest.
_SHOWN_GRADIENT = 0.05


@dataclass
class SubspaceModel(GaussianProcess):
    """Refits its metric on a geometric schedule, and between refits sketches every reward."""

    memory: int
    dictionary: int

    most_columns = limits.DENSE_COLUMNS

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        check_dense(problem.width)
        self.count = 0.0
        self.kept = RowStore()
        self.schedule = Geometric(_EARLY_GROWTH)
        self.origin: Vector = np.zeros(0)
        self.units: Vector = np.zeros(0)
        self.metric = self.lengths = Metric.isotropic(np.zeros(0, dtype=np.intp))
        self.scales = Scales()
        #: The directions in which the posterior mean changes, in `units`; the steeper, the longer.
        self.slopes: Matrix = np.zeros((0, 0))
        self._rebuild()

    def widen(self, width: int) -> None:
        check_dense(width)
        more = ((0, 0), (0, width - self.width))
        super().widen(width)
        self.origin, self.units = lengthened(self.origin, width), lengthened(self.units, width, 1.0)
        self.kept.widen(width)
        self.slopes = np.pad(self.slopes, more)

    def placed(self, rows: Matrix) -> Matrix:
        return self.metric.mapped((rows - self.origin) / self.units)

    def update(self, row: Vector, reward: float, weight: float = 1.0) -> None:
        self.count += weight
        known = self.posterior.information_gain
        room = len(self.posterior.points) < self.dictionary
        point = self.placed(row[None])[0]
        self.posterior.add(point, reward - self.scales.level, weight, self._tolerance() if room else math.inf)
        novelty = -math.expm1(2 * (known - self.posterior.information_gain))
        # A uniform sample would soon hold only the favourite arms, and lose the early rows that ruled the others out.
        priority = novelty + weight * (_LEAST_PRIORITY + 1 / math.sqrt(max(self.count, 1)))
        self.kept.add_by_key(row, reward, weight, self.memory, priority / (1 - self.rng.random()))
        self.schedule.growth = _EARLY_GROWTH if self.count < _SEARCH_ROWS else _LATE_GROWTH
        if self.schedule.tick():
            self._refit()

    def fade(self, factor: float) -> None:
        if factor < 1 and self.count:
            self.count *= factor
            self.kept.decay(factor)
            self.schedule.decay(factor)
            self._rebuild()

    def importance(self) -> Vector:
        return np.sqrt(relative_sizes(np.linalg.norm(self.slopes, axis=0)))

    def gauges(self) -> dict[str, float]:
        return {"dictionary size": float(len(self.posterior.points))}

    def _refit(self) -> None:
        rows, rewards = self.kept.leading(_POLISH_ROWS)
        origin, units = rows.mean(axis=0), column_ranges(self.kept.arrays()[0]) / math.sqrt(12)
        points = (rows - origin) / units
        metric = Metric.isotropic(np.arange(self.width))
        if unvaried(rewards):
            self.scales = Scales(level=float(rewards[0]), signal=imagined_signal(rewards))
            self.slopes = self.slopes[:0]
        else:
            centre, deviation = float(rewards.mean()), float(rewards.std())
            rewards = (rewards - centre) / deviation
            if not np.ptp(points, axis=0).any():
                metric.ridge = 1.0  # one point with several rewards shows only noise
            elif len(rows) >= _LEAST_ROWS:
                held = self.metric.rescaled(units / self.units)
                metric = self._searched(held, points, rewards)
                if self._still_serves(held, metric, points, rewards, deviation):
                    return
                self._note_slopes(metric, points, rewards)
            fit = evidence(metric.mapped(points), rewards, metric.linear, metric.ridge)
            self.scales = Scales(1.0, centre + deviation * fit.level, deviation * fit.signal, metric.ridge)
        self.origin, self.units, self.metric = origin, units, metric
        self._rebuild()

    def _searched(self, held: Metric, points: Matrix, rewards: Vector) -> Metric:
        """Search on the leading rows. Only noisy rewards leave enough uncertainty to pay for a look at the rest."""
        few, their_rewards = points[:_SEARCH_ROWS], rewards[:_SEARCH_ROWS]
        if unvaried(their_rewards) or not np.ptp(few, axis=0).any():
            return polished([Metric.isotropic(np.arange(self.width))], points, rewards)
        self.lengths = length_scales(self.lengths, few, their_rewards)
        metric = best_map(held, self.lengths, few, their_rewards)
        fit = evidence(metric.mapped(few), their_rewards, metric.linear, metric.ridge)
        if len(points) == len(few) or fit.signal * math.sqrt(metric.ridge) < _NOISY:
            return metric
        return polished([metric, revived(self.lengths)], points, rewards)

    def _still_serves(self, held: Metric, rival: Metric, points: Matrix, rewards: Vector, deviation: float) -> bool:
        """Whether to stay with the sketch, which alone knows the rows that have been let go."""
        if self.kept.complete or not len(self.slopes):
            return False
        signal = deviation * evidence(held.mapped(points), rewards, held.linear, held.ridge).signal
        gain = score(held, points, rewards) - score(rival, points, rewards)
        return gain < _CLEAR_GAIN and 0.5 < signal / self.scales.signal < 2

    def _note_slopes(self, metric: Metric, points: Matrix, rewards: Vector) -> None:
        sizes, directions = principal_gradients(mean_gradients(metric, points, rewards))
        rank = np.count_nonzero(sizes > _SHOWN_GRADIENT) if metric.diagonal else len(metric.weights)
        rank = min(rank, MOST_RANK, len(sizes))
        self.slopes = np.zeros((rank, self.width))
        self.slopes[:, metric.columns] = sizes[:rank, None] * directions[:rank]

    def _tolerance(self) -> float:
        return redundancy(self.scales.ridge, self.count)

    def _rebuild(self) -> None:
        rows, rewards, weights = self.kept.arrays()
        kernel, points = self.metric.kernel(), self.placed(rows)
        # A fifth of the dictionary is left for rows to come.
        spanning = pivots(kernel(points, points), self._tolerance())[: math.ceil(0.8 * self.dictionary)]
        targets = rewards - self.scales.level
        self.posterior = NystromPosterior(kernel, self.scales.ridge, points[spanning], points, targets, weights.copy())
