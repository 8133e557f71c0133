"""FS-SCB (Moradipari et al. 2022) with subsets of the features as its models (Damyanov 2025)."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from sparsebandits.acquisition.affordable import subset_size, weighted_order
from sparsebandits.core import limits
from sparsebandits.core.errors import InputError
from sparsebandits.core.model import Model
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Example, Reading
from sparsebandits.core.types import Count, Mask, NonNegative, Positive, Probability, Random, Vector
from sparsebandits.exploration.rules import InverseGap
from sparsebandits.models.ridge import Ridge, check_dense
from sparsebandits.policies.baselines import GREED
from sparsebandits.policies.composed import ModelPolicy
from sparsebandits.theses.feature_selection.bayesian import BayesianSelection, Slab
from sparsebandits.theses.feature_selection.experts import Experts

Models = Annotated[int, Ge(1), Le(10_000)]
WarmUp = Annotated[int, Ge(1), Le(100_000)]
_MOST_CELLS = 250_000_000


class _FSSCB(ModelPolicy):
    """SquareCB over experts. Until `members` (models × features) is drawn, one model has every feature."""

    def __init__(self, subset: int | None, models: int, ridge: float, eliminate: bool, rule: InverseGap) -> None:
        super().__init__(Ridge(ridge), rule)
        self.subset, self.count, self.ridge, self.eliminate = subset, models, ridge, eliminate
        self.members: Mask | None = None

    def start(self, problem: Problem, rng: Random) -> None:
        cells = self.count * subset_size(self.subset, problem) ** 2
        limits.at_most(
            "numbers in the experts (models × subset²)", cells, _MOST_CELLS, "Use auto, or a smaller subset."
        )
        super().start(problem, rng)

    def new_model(self) -> Model:
        if self.members is None:
            return super().new_model()
        model = Experts(self.members, self.ridge, self.eliminate)
        model.start(self.problem, self.rng)
        return model

    def check_experts(self, width: int) -> None:
        """Refuse rows of which one expert's share would be too wide."""
        check_dense(subset_size(self.subset, Problem(width)))

    def draw_members(self, weights: Vector) -> None:
        """Give each expert its features, drawn without replacement in proportion to the weights."""
        self.members = np.zeros((self.count, len(weights)), dtype=bool)
        for row in self.members:
            row[weighted_order(weights, self.rng)[: subset_size(self.subset, self.problem)]] = True
        self.models, self.untaught = {}, self.new_model()

    def union(self) -> Reading | None:
        """The features of all the experts. One that appears later joins each as often as the first ones did."""
        if self.members is None:
            return None
        if added := self.problem.features - self.members.shape[1]:
            share = self.members.mean() if self.members.size else 1.0
            self.members = np.hstack([self.members, self.rng.random((self.count, added)) < share])
            for model in (self.untaught, *self.models.values()):
                assert isinstance(model, Experts)
                model.members = self.members
        return Reading(np.flatnonzero(self.members.any(axis=0)))


class RandomFSSCB(_FSSCB):
    """FS-SCB whose `models` experts each have a random subset. Together they read the union of these.

    Other parameters are as in `ridge` and `squarecb`.

    Args:
        subset: The number of features in a model; by default the budget, or else 40% of them.
        models: The number of experts.
        eliminate: Whether to drop an expert whose squared error is log(20 × `models`) / η above the best. The thesis
            gives no threshold, so that one is ours.
    """

    def __init__(
        self,
        subset: Count | None = None,
        models: Models = 10,
        ridge: Positive = 1.8,
        eliminate: bool = False,
        greed: Positive = GREED,
        gamma: NonNegative | None = None,
    ) -> None:
        super().__init__(subset, models, ridge, eliminate, InverseGap(greed, gamma))

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        most = min(self.count * subset_size(self.subset, problem), problem.features)
        dearest = np.arange(most) if problem.costs is None else np.argsort(-problem.costs)[:most]
        if not problem.covers(problem.cost(problem.with_required(dearest))):
            raise InputError(
                f"reads the union of its models' subsets, up to {most} features, "
                f"but the budget is {problem.budget:g}.\n"
                "Lower models × subset, use a policy that keeps to a budget (auto), or remove the budget."
            )

    def check_room(self, width: int, rewards: Mapping[int, int]) -> None:
        self.check_experts(width)

    def request(self) -> Reading | None:
        if self.members is None and self.problem.features:
            self.draw_members(np.ones(self.problem.features))
        return self.union()

    def learn(self, example: Example, reward: float) -> None:
        self.request()  # rows from a log come without one
        super().learn(example, reward)


class BayesianFSSCB(_FSSCB):
    """FS-SCB whose experts draw their subsets by inclusion probability, after a `warm_up` on all features.

    Other parameters are as in `bayesian` and `fs-scb-random`.

    Args:
        warm_up: The rounds on all features, whose rows the experts then learn.
    """

    def __init__(
        self,
        subset: Count | None = None,
        models: Models = 10,
        ridge: Positive = 0.5,
        warm_up: WarmUp = 100,
        spike: Positive = 1e-4,
        slab: Slab = 1e4,
        inclusion: Probability = 0.2,
        noise: Positive | None = None,
        iterations: Count = 1000,
        eliminate: bool = False,
        greed: Positive = GREED,
        gamma: NonNegative | None = None,
    ) -> None:
        super().__init__(subset, models, ridge, eliminate, InverseGap(greed, gamma))
        self.warm_up = warm_up
        self.selection = BayesianSelection(spike, slab, inclusion, noise, iterations)
        self.early: list[tuple[Example, float]] = []

    def check_room(self, width: int, rewards: Mapping[int, int]) -> None:
        super().check_room(width, rewards)
        self.check_experts(width)

    def request(self) -> Reading | None:
        return self.union()

    def learn(self, example: Example, reward: float) -> None:
        self.union()
        super().learn(example, reward)
        if self.members is None:
            self.early.append((example, reward - example.offset))
            if len(self.early) >= self.warm_up and self.problem.width:
                self._end_warm_up()

    def _end_warm_up(self) -> None:
        problem, selection = self.problem, self.selection
        probabilities = np.zeros(problem.width)
        for number in self.models:
            selection.start(problem, self.rng)
            selection.widen(problem.width)
            for example, reward in self.early:
                if example.model == number:
                    selection.data.add(example.dense(problem.width), reward, example.weight)
            selection.refit(selection.iterations)
            probabilities = np.maximum(probabilities, selection.probabilities)
        selection.start(problem, self.rng)  # lets its matrices go
        self.draw_members(problem.per_feature(probabilities))
        for example, reward in self.early:
            self.taught(example.model).update(example.dense(problem.width), reward, example.weight)
        self.early = []
