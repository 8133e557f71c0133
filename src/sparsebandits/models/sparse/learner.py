"""The sparse model as a whole: a Kalman step for every reward, and a refit on a geometric schedule."""

import math

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Example, Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Random, Vector
from sparsebandits.models.sparse.column_moments import ColumnMoments
from sparsebandits.models.sparse.dense import DenseRival
from sparsebandits.models.sparse.evidence import Evidence, Rows
from sparsebandits.models.sparse.factor import CommonFactor
from sparsebandits.models.sparse.posterior import SupportPosterior
from sparsebandits.models.sparse.recent_rows import RecentRows
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.models.sparse.working_model import WorkingModel
from sparsebandits.numerics.column_sums import explained
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.schedule import Geometric
from sparsebandits.numerics.threads import one_thread

_MOST_CANDIDATES = 400
_GRAM_CELLS = 4_000_000
_ARMS_FOR_A_FACTOR = 8
_OFFERED_ROWS = 1000
_NO_FACTORS: Vector = np.zeros(0)

# Regret is made while the support is unknown, so that is when refits are frequent and long.
_GROWTH, _SWEEPS = 1.1, 60
_EAGER_GROWTH, _EAGER_SWEEPS = 1.02, 180
_EAGER_ROWS, _SETTLED_NOISE = 200, 0.03
_RESTING_GROWTH = 1.5


class SparseLearner(Stateful):
    """Spike-and-slab regression for a joint model and one model for each named arm."""

    def __init__(self, problem: Problem, rng: Random) -> None:
        self.problem = problem
        self.moments = ColumnMoments()
        self.factor: CommonFactor | None = None
        self.history = RecentRows()
        self.archive = Evidence.none()
        self.posterior = SupportPosterior(problem, rng)
        self.working = WorkingModel.blank()
        self.rival = DenseRival()
        self.schedule = Geometric(_GROWTH)
        self.offers = self.varying = self.models = self.rewards = 0
        #: How many features have never been read; they may matter as much as those that have.
        self.unseen = 0
        #: Whether its forecasts go unused for now, so that it refits less often.
        self.resting = False
        self.count = self.mean = self.squares = 0.0
        #: The rewards' mean and deviation at the last refit. The scale is 0 until two rewards differ.
        self.centre = self.scale = 0.0

    def watch(self, offer: Offer) -> None:
        """Learn the columns' scales, and their common factor, from all the arms on offer."""
        self.offers += 1
        partial = offer.reading is not None
        # Once the scales are known a dense offer is seldom worth its time, unless a column has yet to vary.
        settled = offer.width <= self.varying and self.moments.full_rows >= _OFFERED_ROWS
        if partial or not settled or self.offers % 64 == 0 or not isinstance(offer.rows, np.ndarray):
            self.moments.add(offer.rows, offer.columns, offer.width, partial)
        if partial and offer.arms >= _ARMS_FOR_A_FACTOR and len(offer.columns) > 2:
            self.factor = self.factor or CommonFactor()
            self.factor.update(self._standardised(offer.rows, offer.columns), offer.columns, offer.width)

    def factors(self, offer: Offer) -> Vector:
        """The common factor of each arm, where some features are unread and a factor is known."""
        if self.factor is None or offer.reading is None or offer.models is not None:
            return _NO_FACTORS
        known = offer.columns < len(self.factor.squares)
        columns = offer.columns[known]
        return self.factor.factors(self._standardised(offer.rows[:, known], columns), columns)

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        """Each arm's expected reward, and the standard deviation of that estimate."""
        sparse = self.working.forecast(offer, self.factors(offer))
        means, deviations = self.rival.blended(offer, *sparse) if offer.models is None else sparse
        return self.centre + self.scale * means, (self.scale or 1.0) * deviations

    def noise(self) -> float:
        """The standard deviation of what it cannot explain."""
        return (self.scale or 1.0) * math.sqrt(self.working.noise)

    def update(self, example: Example, reward: float) -> float:
        """Learn one reward, and return the error of its forecast beforehand.

        The example's note is its common factor, or None if `watch` has not seen it.
        """
        self.rewards += 1
        self.count += example.weight
        step = reward - self.mean
        self.mean += step * (example.weight / self.count)
        self.squares += example.weight * step * (reward - self.mean)
        self.models = max(self.models, example.model + 2)
        self.history.add(example, reward)
        unit = self.scale or 1.0
        standard = (reward - self.centre) / unit
        error = self.working.update(example, standard)
        if self.rival.model is not None and example.model == JOINT_MODEL:
            error = self.rival.weigh(error, self.rival.model.update(example, standard))
        self._refit_if_due(1, joint=example.model == JOINT_MODEL)
        return unit * error

    def update_many(self, examples: Examples, rewards: Vector) -> Vector:
        """The same for many, with a refit only when the rows have doubled or the history is full, and at the end."""
        errors, done = np.zeros(len(rewards)), 0
        while done < len(rewards):
            own = slice(done, done + min(self.history.room(examples.rows.shape[1]), self.rewards + 1))
            part, earned, unit = examples.take(own), rewards[own], self.scale or 1.0
            self.rewards, self.count, done = self.rewards + len(part), self.count + float(part.weights.sum()), own.stop
            steps = (earned - self.mean) * part.weights
            self.mean += float(steps.sum()) / self.count
            self.squares += float(steps @ (earned - self.mean))
            self.models = max(self.models, int(part.models.max()) + 2)
            self.history.add_many(part, earned)
            errors[own] = unit * self.working.update_many(part, (earned - self.centre) / unit)
            self._refit_if_due(len(part), joint=False)
        return errors

    def _refit_if_due(self, rows: int, joint: bool) -> None:
        # One rare reward can change the scale at a stroke: refit when it has doubled.
        rescaled = self.squares > 4 * self.count * self.scale**2
        if self.schedule.tick(rows) or rescaled or self.history.is_full():
            with one_thread:
                self._refit(joint)

    def decay(self, factor: float) -> None:
        """Multiply the weight of every row."""
        for part in (self.history, self.archive, self.schedule):
            part.decay(factor)
        self.rival.log_odds *= factor
        self.count *= factor
        self.squares *= factor

    def rows(self, count: int) -> Rows:
        """The first rows of the history. One that lacks a likely term counts as noisier, not as zero."""
        history, posterior = self.history, self.posterior
        precisions = history.weights
        if history.partial.any():
            real, variances = posterior.terms.columns >= 0, np.zeros(self.problem.width)
            np.add.at(variances, posterior.terms.columns[real], posterior.unread_variances()[real])
            totals = np.append(0, variances[history.columns[: history.starts[-1]]].cumsum())
            read = np.where(history.partial, np.diff(totals[history.starts]), variances.sum())
            precisions = precisions * posterior.noise / (posterior.noise + read.max() - read)
        return Rows(history, count, precisions, (history.rewards - self.centre) / (self.scale or 1.0), self.models)

    def _refit(self, joint: bool) -> None:
        """Sample the support afresh, from the archive and the recent rows."""
        history, posterior = self.history, self.posterior
        history.settle(self.moments, self.problem.width)
        self._restandardise()
        loadings = None if self.factor is None else self.factor.loadings()
        everything = (self.moments.terms(loadings, alike=self.models == 1) if self.scale else Terms.none()).joined(
            self.archive.terms
        )
        self.varying = int(np.count_nonzero((everything.numbers & 1 == 0) & (everything.numbers >= 0)))
        room = max(min(_MOST_CANDIDATES, math.isqrt(_GRAM_CELLS // self.models)), 4)
        passes = 3 if len(everything) > room else 1  # screening rests on the last sample, so they take turns
        sweeps = _EAGER_SWEEPS if self._is_eager(joint) else _SWEEPS
        rows = self.rows(len(history))
        for _ in range(passes):
            candidates = everything if len(everything) <= room else self._screened(everything, rows, room)
            evidence = self.archive.plus(rows, candidates)
            posterior.sample(evidence, len(everything) + self.unseen, max(sweeps // passes, 50 * joint))
        self.working = posterior.working_model(evidence)
        self.rival.model = None
        sees_all = 0 < len(everything) <= room and evidence.grams[0].any() and not history.partial.any()
        if sees_all and not self.rival.is_refuted():
            self.rival.refit(evidence)
        growth = _EAGER_GROWTH if self._is_eager(joint) else _RESTING_GROWTH if self.resting else _GROWTH
        self.schedule.due = self.schedule.count * growth
        if history.is_full():
            older = len(history) // 2
            self.archive = self.archive.plus(self.rows(older), candidates.take(posterior.leading(room * 3 // 4)))
            history.keep(np.arange(len(history)) >= older)

    def _is_eager(self, joint: bool) -> bool:
        return joint and not self.resting and self.rewards < _EAGER_ROWS and self.posterior.noise > _SETTLED_NOISE

    def _restandardise(self) -> None:
        scale = math.sqrt(max(self.squares, 0.0) / self.count)
        # Under a half-life a run of equal rewards shrinks the scale without end; it stops short of rounding.
        scale = max(scale, 1e-12 * abs(self.mean), 1e-100) if scale or self.scale else 0.0
        unit = scale or 1.0
        self.archive.shift_rewards((self.scale or 1.0) / unit, (self.centre - self.mean) / unit)
        self.centre, self.scale = self.mean, scale

    def _screened(self, everything: Terms, rows: Rows, room: int) -> Terms:
        """The likeliest terms so far, and those that best explain what they leave."""
        history, posterior = self.history, self.posterior
        residuals = posterior.residuals(rows)
        centres = lengthened(self.moments.standard(slice(None))[0], self.problem.width)
        stored = (history.starts, history.columns, history.values, history.partial)
        gains = np.zeros(len(centres))
        for part in rows.by_model:
            if part.stop > part.start:
                gains += explained(*stored, rows.order[part], rows.precisions[part], residuals[part], centres)
        scores = np.where(everything.columns < 0, np.inf, gains[everything.columns])
        likely = posterior.terms.numbers[posterior.leading(room // 2, 0.02)]
        scores[everything.positions_of(np.append(likely, posterior.support[: room // 4]))] = np.inf
        return everything.take(np.sort(np.argpartition(-scores, room)[:room]))

    def _standardised(self, rows: Matrix, columns: Indices) -> Matrix:
        mean, deviation = self.moments.standard(columns)
        standard: Matrix = (rows - mean) / np.where(deviation > 0, deviation, np.inf)
        return standard
