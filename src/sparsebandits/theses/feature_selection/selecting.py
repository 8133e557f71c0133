"""The policies of Damyanov (2025) that read a new subset of the features in each round."""

from typing import Literal

import numpy as np

from sparsebandits.acquisition.affordable import affordable, check_subset, ranked, subset_size
from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.records import Example, Offer, Reading
from sparsebandits.core.types import Count, Indices, NonNegative, Positive, Probability, Random, Vector
from sparsebandits.exploration.rules import Belief, InverseGap, Optimism
from sparsebandits.models.ridge import Ridge
from sparsebandits.policies.baselines import GREED, RIDGE, WIDTH
from sparsebandits.policies.composed import ModelPolicy
from sparsebandits.theses.feature_selection.bayesian import BayesianSelection, Slab
from sparsebandits.theses.feature_selection.dantzig import Dantzig


class SubsetPolicy(ModelPolicy):
    """A model and a rule behind a choice of features. Following the thesis, the model sees the rest as zero.

    A reading's note, if any, is the factor by which each of its features enters the stored row.
    """

    subset: int | None

    def start(self, problem: Problem, rng: Random) -> None:
        check_subset(self.subset, problem)
        super().start(problem, rng)

    def first_of(self, wishes: Indices) -> Indices:
        """As many of these features as the subset and the budget allow."""
        return affordable(wishes, self.problem, subset_size(self.subset, self.problem))

    def scores(self, unknown: float = 0.0) -> Vector:
        """The models' view of each feature; `unknown` for one that has no column yet."""
        known = self.problem.per_feature(np.ones(self.problem.width)) > 0
        relevance = self.relevance()
        return np.where(known & bool(self.models), 0.0 if relevance is None else relevance, unknown)

    def stored_row(self, row: Vector, example: Example) -> Vector:
        if example.reading is None or example.reading.note is None:
            return row
        features, factors = example.reading.note
        by_feature = np.zeros(self.problem.features + 1)
        by_feature[features], by_feature[NO_FEATURE] = factors, 1.0
        first, second = self.problem.owners[:, : len(row)]
        scaled: Vector = row * by_feature[first] * by_feature[second]
        return scaled


class SubsetLinUCB(SubsetPolicy):
    """LinUCB on a fresh random subset of the features in each round.

    Other parameters are as in `linucb`.

    Args:
        subset: The number of features in a model; by default the budget, or else 40% of them.
    """

    def __init__(
        self,
        subset: Count | None = None,
        width: NonNegative | Literal["theory"] = WIDTH,
        ridge: Positive = RIDGE,
        noise: Positive | None = None,
    ) -> None:
        super().__init__(Ridge(ridge, noise), Optimism(width))
        self.subset = subset

    def request(self) -> Reading:
        return Reading(self.first_of(self.rng.permutation(self.problem.features)))


class SquareCBFSSLR(SubsetPolicy):
    """SquareCB over FSSLR (Kale et al. 2017): learns from a random subset, predicts from its `relevant` best.

    Other parameters are as in `dantzig` and `squarecb`.

    Args:
        subset: The number of features in a model; by default the budget, or else 40% of them.
        relevant: How many of the largest weights it predicts from. It reads those too, so under a budget the subset
            makes room.
        reads: "random", or "top-weights" for the features of greatest weight, a variant that the thesis set aside.
    """

    def __init__(
        self,
        subset: Count | None = None,
        relevant: Count = 5,
        reads: Literal["random", "top-weights"] = "random",
        tolerance: NonNegative = 0.25,
        noise: NonNegative = 0.1,
        delta: Probability = 0.95,
        greed: Positive = GREED,
        gamma: NonNegative | None = None,
    ) -> None:
        super().__init__(Dantzig(relevant, tolerance, noise, delta), InverseGap(greed, gamma))
        self.subset, self.relevant, self.reads = subset, relevant, reads

    def request(self) -> Reading:
        problem, scores = self.problem, self.scores()
        by_weight = ranked(scores, self.rng)
        order = by_weight if self.reads == "top-weights" else self.rng.permutation(problem.features)
        sampled = self.first_of(order)
        if problem.budget is not None and self.reads == "random" and not problem.covers(problem.cost(order)):
            fitting = len(affordable(order, problem))
            sampled = sampled[: max(fitting - self.relevant, (fitting + 1) // 2)]
        support = by_weight[: min(self.relevant, np.count_nonzero(scores))]
        read = affordable(np.append(sampled, support[~np.isin(support, sampled)]), problem)
        return Reading(read, (sampled, max(problem.features, 1) / max(len(sampled), 1)))

    def learn(self, example: Example, reward: float) -> None:
        model = self.taught(example.model)
        assert isinstance(model, Dantzig)
        model.share = 1 / example.reading.note[1] if example.reading and example.reading.note else 1.0
        super().learn(example, reward)


class SquareCBBayesian(SubsetPolicy):
    """SquareCB over Bayesian feature selection: predicts from the features most likely to matter.

    Other parameters are as in `bayesian` and `squarecb`.

    Args:
        subset: The number of features in a model; by default the budget, or else 40% of them.
        rows: What the model learns from: the "projected" row, where unread is zero; the "full" one, for which every
            feature is read; or the projected one "debiased" by inclusion probability, a variant that the thesis set
            aside.
    """

    def __init__(
        self,
        subset: Count | None = None,
        rows: Literal["projected", "full", "debiased"] = "projected",
        spike: Positive = 1e-4,
        slab: Slab = 1e4,
        inclusion: Probability = 0.2,
        noise: Positive | None = None,
        iterations: Count = 60,
        greed: Positive = GREED,
        gamma: NonNegative | None = None,
    ) -> None:
        super().__init__(BayesianSelection(spike, slab, inclusion, noise, iterations), InverseGap(greed, gamma))
        self.subset, self.rows, self.inclusion = subset, rows, inclusion
        self.chosen: Indices | None = None

    def request(self) -> Reading | None:
        probabilities = self.scores(self.inclusion)
        chosen = self.first_of(ranked(probabilities, self.rng))
        if self.rows == "full":
            self.chosen = chosen
            return None
        return Reading(
            chosen, (chosen, 1 / np.maximum(probabilities[chosen], 1e-3)) if self.rows == "debiased" else None
        )

    def belief(self, offer: Offer) -> Belief:
        belief = super().belief(offer)
        if self.chosen is not None:
            belief.rows = belief.rows * self.problem.columns_of(self.chosen)
        return belief
