"""Kalman filters on a forecast's errors, each with a memory of its own."""

import math

import numpy as np

from sparsebandits.core.records import Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.models.drift import filter_loops as loops
from sparsebandits.models.drift.filter_loops import FIRST_FEATURE, FORECAST, ONE
from sparsebandits.models.drift.leading_terms import LeadingTerms

# Each filter's memory in rewards. Then, in units of the noise, the variance of what it expects to change: the level
# of all arms, the weight that the forecast deserves, an arm's own level, and all of an arm's slopes together.
_MEMORIES, _SHARED, _FORECAST, _OWN, _SLOPES = np.array([
    (4000.0, 0.01, 0.1, 0.02, 0.08),
    (1000.0, 0.02, 0.3, 0.05, 0.15),
    (300.0, 0.05, 0.5, 0.2, 0.5),
    (1000.0, 0.05, 0.0, 0.2, 0.0),
    (300.0, 0.2, 0.1, 0.0, 0.0),
    (60.0, 0.05, 0.0, 0.4, 0.0),
    (10.0, 0.0, 0.0, 3.0, 0.0),
]).T  # fmt: skip
_RATES = 1 / _MEMORIES
# In nats: how much better than no correction a filter must have been, to be trusted as much. At first it starts further
# behind, since a forecast that is still learning errs as one would in a changing world.
_HEAD_START, _FIRST_SCORE = 4.0, -8.0
# A smaller share is not worth its time.
_LEAST_SHARE = 0.03
_JOINT = np.zeros(1, dtype=np.intp)


class Tracker(Stateful):
    """The filters count by how well each has foreseen the recent errors, and while nothing changes none does.

    Forecasts come standardised, as one more term. Errors and corrections are in rewards. `filter_loops` has the layout.
    """

    def __init__(self) -> None:
        self.leading = LeadingTerms.none()
        self.priors = _priors(self.leading)
        self.tallies: Matrix = np.zeros((2, 4))
        self.means: Matrix = np.zeros(self.priors.shape)
        self.covariances = _diagonal(self.priors)
        #: The calls that have decided, and the means as they were at the last.
        self.decisions, self.earlier = 0, self.means.copy()
        self.scores: Vector = np.full(len(_RATES), _FIRST_SCORE)
        self.shares: Vector = np.zeros(len(_RATES))

    def corrections(self, offer: Offer, forecasts: Vector) -> tuple[Vector, Vector]:
        """What to add to each forecast of the offer, and to its variance. A streak fades while rewards are awaited."""
        lines, ahead = _JOINT if offer.models is None else offer.models + 1, float(offer.lag)
        features = self.leading.terms.design(offer)
        shifts, variances = loops.corrections(features, forecasts, lines, ahead, self.shares, *self._state())
        return shifts, variances * self.tallies[0, loops.SQUARES]

    def shows_change(self, lag: int) -> bool:
        """Whether any correction will outlast so many decisions."""
        return bool(self.shares.any()) and bool((self.shares * np.exp(-_RATES * lag)).max() > _LEAST_SHARE)

    def noise(self) -> float:
        """The root mean squared error of late, over all arms."""
        return math.sqrt(self.tallies[0, loops.SQUARES])

    def noises(self, models: Indices, gaps: Matrix) -> Matrix:
        """Rounds × named arms: how far an arm's forecast may err, given its gap to the best."""
        return loops.noises(gaps, models + 1, self.tallies)

    def update(self, rows: Offer, lines: Indices, forecasts: Vector, errors: Vector, weights: Vector) -> None:
        """Learn the error of each row's forecast, on its model + 1."""
        if (line := int(lines.max())) + 1 >= len(self.tallies):
            source = np.minimum(np.arange(line + 2 + line // 4), len(self.tallies) - 1)
            self.tallies = self.tallies[source]
            self.means, self.earlier = self.means.take(source, axis=1), self.earlier.take(source, axis=1)
            self.covariances = self.covariances.take(source, axis=1)
        features = self.leading.terms.design(rows)
        loops.filtered(
            features, forecasts, lines, errors, weights, self.decisions, self.scores, self.earlier, *self._state()
        )
        scores = [0.0, *(self.scores - _HEAD_START).tolist()]
        odds = [math.exp(score - max(scores)) for score in scores]
        least = _LEAST_SHARE * (total := sum(odds))
        self.shares = np.array([each / total * (each > least) for each in odds[1:]])

    def follow(self, leading: LeadingTerms) -> None:
        """Go on with these terms. What is known of those that stay is kept."""
        _, *places = np.intersect1d(self.leading.terms.numbers, leading.terms.numbers, return_indices=True)
        old, new = (np.append(np.arange(FIRST_FEATURE), FIRST_FEATURE + own) for own in places)
        self.leading, self.priors = leading, _priors(leading)
        by_line = self.priors.take(np.minimum(np.arange(len(self.tallies)), 1), axis=1)
        means, earlier, covariances = np.zeros(by_line.shape), np.zeros(by_line.shape), _diagonal(by_line)
        means[..., new], earlier[..., new] = self.means[..., old], self.earlier[..., old]
        covariances[:, :-1, new[:, None], new] = self.covariances[:, :-1, old[:, None], old]
        self.means, self.earlier, self.covariances = means, earlier, covariances

    def _state(self) -> tuple[Vector, Indices, Matrix, Matrix, Matrix, Matrix]:
        sizes = np.where(_SLOPES > 0, self.means.shape[2], FIRST_FEATURE)
        return _RATES, sizes, self.priors, self.tallies, self.means, self.covariances


def _priors(leading: LeadingTerms) -> Matrix:
    """Arms with features have only the shared line, so their slopes stand there."""
    priors = np.zeros((len(_RATES), 2, FIRST_FEATURE + len(leading.terms)))
    priors[:, 0, ONE], priors[:, 0, FORECAST], priors[:, 1, ONE] = _SHARED, _FORECAST, _OWN
    priors[:, 0 if leading.is_joint else 1, FIRST_FEATURE:] = np.outer(_SLOPES, leading.shares)
    return priors


def _diagonal(variances: Matrix) -> Matrix:
    found: Matrix = np.ascontiguousarray(variances[..., None] * np.eye(variances.shape[-1]))
    return found
