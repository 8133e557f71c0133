"""The sparse linear policy. docs/auto.md gives the method."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from sparsebandits.acquisition.feature_search import FeatureSearch
from sparsebandits.core.examples import Examples
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Choice, Example, Offer, Reading
from sparsebandits.core.types import Indices, Matrix, NonNegative, Random, Vector
from sparsebandits.exploration.optimism import Exploration, optimistic_probabilities
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.models.sparse.relevance import relevance
from sparsebandits.numerics.linear import lengthened


class Forecaster(Protocol):
    """What the policy asks of its model."""

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        """Each arm's expected reward in each round, and the standard deviation of that estimate."""

    def update(self, example: Example, reward: float) -> object:
        """Learn one reward."""

    def update_many(self, examples: Examples, rewards: Vector) -> object:
        """Learn many, and refit less often than it would for each alone."""


class SpikeSlab(Policy):
    """Sparse Bayesian regression that tunes itself, keeps to a budget, and rates each feature.

    A choice's note is each arm's common factor where arms have features, and else the favourite's place and mean.

    Args:
        width: Standard deviations of optimism. It is half as much again for arms with features under a budget.
    """

    standardised = False
    is_sparse = True
    heeds_charges = True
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

    def reads_all(self) -> bool:
        return self.search is None

    def decide(self, offer: Offer) -> Choice:
        means, probabilities = self._chosen(offer)
        favourite = int(means.argmax())
        note = self.learner.factors(offer) if offer.models is None else (favourite, means.item(favourite))
        return Choice(probabilities[0], note=note, means=means[0])

    def decide_many(self, offer: Offer) -> Choice:
        means, probabilities = self._chosen(offer)
        notes = np.column_stack([means.argmax(axis=1), means.max(axis=1)])
        return Choice(probabilities, note=notes[:, :0] if offer.models is None else notes, means=means)

    def ranker(self, offer: Offer) -> Callable[[Indices, Vector], Choice]:
        """The first slot's forecasts serve for all. With no note, the columns' scales come from the played arms."""
        (means, deviations), terms = self.forecast_to_decide(offer), Exploration(float(self.width))
        means = means if offer.charges is None else means - offer.charges

        def choice(left: Indices, waiting: Vector) -> Choice:
            offered, doubts = means[left][None], deviations[left][None]
            return Choice(optimistic_probabilities(offered, doubts, left[:0], self.counts, waiting, *terms)[0])

        return choice

    def _chosen(self, offer: Offer) -> tuple[Matrix, Matrix]:
        """Rounds × arms of means, and of probabilities."""
        if offer.models is None:
            self.learner.watch(offer)
        means, deviations = (part.reshape(offer.rounds, -1) for part in self.forecast_to_decide(offer))
        (waiting, arms), net = offer.outstanding(), means if offer.charges is None else means - offer.charges
        if offer.models is None:
            # Under a budget a feature teaches only while it is read, so each look has to count for more.
            terms = Exploration(self.width * (1.0 if offer.reading is None else 1.5))
            net = net + self.bonuses(offer)
        else:
            terms = self.exploration(offer, means)
        return means, optimistic_probabilities(net, deviations, arms, self.counts, waiting, *terms)

    def forecast_to_decide(self, offer: Offer) -> tuple[Vector, Vector]:
        """As `predict`, but it may leave a trace."""
        return self.predict(offer)

    def learn(self, example: Example, reward: float) -> None:
        if example.model != JOINT_MODEL:
            self.counts = lengthened(self.counts, example.model + 1)
            self.counts[example.model] += example.weight
            example.note = None
        elif example.note is not None:
            example.note = float(example.note[example.arm]) if len(example.note) else 0.0
        self.forecaster(example.model == JOINT_MODEL).update(example, reward - example.offset)

    def learn_many(self, examples: Examples, rewards: Vector) -> None:
        counts = np.bincount(examples.models, examples.weights, len(self.counts))
        self.counts = lengthened(self.counts, len(counts)) + counts
        self.forecaster(False).update_many(examples, rewards)

    def try_again(self, model: int) -> None:
        """A seldom played arm would never get the chance, so it is owed three times the plays that it has had."""
        if 0 <= model < len(self.counts) and 0 < self.counts[model] < self.counts.mean() / 2:
            self.counts[model] *= -2

    def forecaster(self, joint: bool) -> Forecaster:
        """What forecasts and learns the rewards of arms with features, or else of arms that share a context."""
        return self.learner

    def exploration(self, offer: Offer, means: Matrix) -> Exploration:
        """How to explore arms that share a context, and have these rounds × arms of means."""
        return Exploration(float(self.width), np.full((1, 1), self.learner.noise()))

    def bonuses(self, offer: Offer) -> Vector | float:
        """What to add to each arm with features, beyond the model's own doubt."""
        return 0.0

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

    def predict_many(self, offer: Offer) -> Matrix:
        means = self.forecaster(offer.models is None).forecast(offer, with_deviations=False)[0]
        return (means if offer.offsets is None else means + offer.offsets).reshape(offer.rounds, -1)

    def relevance(self) -> Vector:
        return relevance(self.learner)
