"""The sparse linear policy. docs/auto.md gives the method."""

from typing import Protocol

import numpy as np

from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Choice, Example, Offer, Reading
from sparsebandits.core.types import NonNegative, Random, Vector
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.models.sparse.relevance import relevance
from sparsebandits.numerics.linear import lengthened
from sparsebandits.numerics.optimism import forced_exploration, optimistic_probabilities
from sparsebandits.selection.feature_search import FeatureSearch


class Forecaster(Protocol):
    """What the policy asks of its model."""

    def forecast(self, offer: Offer) -> tuple[Vector, Vector]:
        """Each arm's expected reward, and the standard deviation of that estimate."""

    def noise(self) -> float:
        """The standard deviation of what it cannot explain."""

    def update(self, example: Example, reward: float) -> object:
        """Learn one reward."""


class SpikeSlab(Policy):
    """Sparse Bayesian regression that tunes itself, keeps to a budget, and rates each feature.

    A choice's note is each arm's common factor where arms have features, and else the favourite's place and mean.

    Args:
        width: Standard deviations of optimism. It is half as much again for arms with features under a budget.
    """

    standardised = False
    is_sparse = True
    uses_blas = False  # except in refits, which see to it themselves

    def __init__(self, width: NonNegative = 0.6) -> None:
        self.width = width

    def start(self, problem: Problem, rng: Random) -> None:
        self.begin(problem, rng)
        self.heed_prices()

    def begin(self, problem: Problem, rng: Random) -> None:
        """Get ready for all but prices."""
        super().start(problem, rng)
        self.learner = SparseLearner(problem, rng)
        self.search: FeatureSearch | None = None
        #: The rewards that each named arm has had, less those that it is owed.
        self.counts: Vector = np.zeros(0)

    def heed_prices(self) -> None:
        problem, earlier = self.problem, self.search
        self.search, self.learner.unseen = None, 0
        if not problem.covers(problem.cost(problem.cheapest_order(problem.on_sale()))):
            self.search = FeatureSearch(problem, self.rng)
            self.search.reads += self.rounds_read() if earlier is None else np.nan_to_num(earlier.reads, posinf=0)
            self.search.rounds = self.learner.count if earlier is None else earlier.rounds

    def rounds_read(self) -> Vector:
        """For each feature, in how many rewarded rounds it has been read, where all that was given was."""
        return self.problem.per_feature(np.full(self.problem.width, self.learner.count))

    def request(self) -> Reading | None:
        if self.search is None:
            return None
        features = self.search.choose(*self.outlook())
        self.learner.unseen = int(np.count_nonzero(self.search.reads == 0))
        return Reading(features)

    def decide(self, offer: Offer) -> Choice:
        joint = offer.models is None
        if joint:
            self.learner.watch(offer)
        (means, deviations), (waiting, arms) = self.predict(offer), offer.outstanding()
        # Under a budget a feature teaches only while it is read, so each look has to count for more.
        width = self.width * (1.5 if joint and offer.reading is not None else 1.0)
        bonuses, neglect = forced_exploration(len(means), arms, self.counts, waiting)
        optimism, bonus, curiosity = (1.0, 0.0, neglect) if joint else self.exploration(means, neglect)
        scores = means + bonus * self.forecaster(joint).noise() * bonuses
        probabilities = optimistic_probabilities(scores, optimism * width * deviations, float(waiting.sum()), curiosity)
        favourite = int(means.argmax())
        return Choice(probabilities, note=self.learner.factors(offer) if joint else (favourite, means.item(favourite)))

    def learn(self, example: Example, reward: float) -> None:
        if example.model != JOINT_MODEL:
            self.counts = lengthened(self.counts, example.model + 1)
            self.counts[example.model] += example.weight
            example.note = None
        elif example.note is not None:
            example.note = float(example.note[example.arm]) if len(example.note) else 0.0
        self.forecaster(example.model == JOINT_MODEL).update(example, reward - example.offset)

    def try_again(self, model: int) -> None:
        """A seldom played arm would never get the chance, so it is owed three times the plays that it has had."""
        if 0 <= model < len(self.counts) and 0 < self.counts[model] < self.counts.mean() / 2:
            self.counts[model] *= -2

    def forecaster(self, joint: bool) -> Forecaster:
        """What forecasts and learns the rewards of arms with features, or else of arms that share a context."""
        return self.learner

    def exploration(self, means: Vector, neglect: Vector) -> tuple[float, float, Vector]:
        """For arms that share a context: the shares of the optimism and of the bonus to use, and their curiosity."""
        return 1.0, 1.0, 0 * neglect

    def outlook(self) -> tuple[Vector, float, float]:
        """The share of the variance that each feature should explain, the prior's share, and the pace of learning."""
        posterior = self.learner.posterior
        pace = posterior.typical_slab / max(int(np.count_nonzero(self.counts)), 1)
        return posterior.by_feature(posterior.unread_variances(), np.add), posterior.prior_variance(), pace

    def fade(self, factor: float) -> None:
        self.learner.decay(factor)
        self.counts *= factor
        if self.search is not None:
            self.search.decay(factor)

    def predict(self, offer: Offer) -> tuple[Vector, Vector]:
        means, deviations = self.forecaster(offer.models is None).forecast(offer)
        return means if offer.offsets is None else means + offer.offsets, deviations

    def relevance(self) -> Vector:
        return relevance(self.learner)
