"""The textbook rules, mended so that they are fair rivals."""

import math
from typing import cast

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.records import JOINT_MODEL, Choice, Example, Offer
from sparsebandits.core.types import Random, Vector
from sparsebandits.exploration.optimism import Exploration, forced_bonuses, optimistic_probabilities
from sparsebandits.exploration.rules import Belief, Optimism
from sparsebandits.models.ridge import Ridge
from sparsebandits.numerics.linear import lengthened
from sparsebandits.policies.composed import ModelPolicy

_LEVEL_ROWS = 10
# A joint model may have no intercept, and be right that zero features pay nothing. It is centred only from this many
# deviations, where the level would drown all else.
_FAR_LEVEL = 10.0
# A lucky start looks the same, so for this many rows the centring is undone if the rewards spread out after all.
_PROBATION_ROWS = 60


class ForcedExploration(ModelPolicy):
    """Its models learn rewards less the mean of the first few, and a seldom played arm gets `spike-slab`'s bonus.

    A model that starts from zero otherwise stays with the first arm that pays more than that.
    """

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.level = 0.0
        #: The first rewards, which are learned anew each time that they move the level.
        self.early: list[tuple[Example, float]] | None = []
        self.counts: Vector = np.zeros(0)
        self.count = self.mean = self.squares = 0.0
        #: The weighted sum of the rows that each model has learned; None where an earlier release did not keep it.
        self.sums: dict[int, Vector] | None = {}
        self.is_fading = False

    def decide(self, offer: Offer) -> Choice:
        belief, noise = self.belief(offer), math.sqrt(self.squares / self.count) if self.squares > 0 else 1.0
        waiting, arms = offer.outstanding()
        if isinstance(self.rule, Optimism) and self.rule.width != "theory":
            (means, deviations), terms = (
                belief.forecast(),
                Exploration(float(self.rule.width), np.full((1, 1), noise / 2)),
            )
            return Choice(
                optimistic_probabilities(means[None], deviations[None], arms, self.counts, waiting, *terms)[0]
            )
        bonuses = forced_bonuses(offer.arms, arms, self.counts, waiting, 1.0) * (noise / 2)
        belief.offsets = bonuses if belief.offsets is None else belief.offsets + bonuses
        return self.rule.choose(belief, self.rng)

    def learn(self, example: Example, reward: float) -> None:
        if example.model != JOINT_MODEL:
            self.counts = lengthened(self.counts, example.model + 1)
            self.counts[example.model] += example.weight
        self.count += example.weight
        reward, example.offset = reward - example.offset, 0.0
        step = reward - self.mean
        self.mean += step * example.weight / self.count
        self.squares += example.weight * step * (reward - self.mean)
        if self.sums is not None:
            row = example.weight * example.dense(self.problem.width)
            self.sums[example.model] = row + lengthened(self.sums.get(example.model, row[:0]), len(row))
        if self.early is None:
            super().learn(example, reward - self.level)
            self._follow_mean()
            return
        early = [*self.early, (example, reward)]
        is_far = self.mean**2 * self.count > _FAR_LEVEL**2 * self.squares and len(early) > 2
        centre = self.mean if len(early) <= _LEVEL_ROWS else self.level
        level = centre if is_far or example.model != JOINT_MODEL else 0.0
        if level != self.level:
            self.level, self.models = level, {}
            for earlier, its_reward in self.early:
                model = self.taught(earlier.model)
                model.update(earlier.dense(model.width), its_reward - level, earlier.weight)
        super().learn(example, reward - level)
        rows = _PROBATION_ROWS if level and example.model == JOINT_MODEL else _LEVEL_ROWS
        self.early = early if len(early) < rows else None

    def _follow_mean(self) -> None:
        """Under a half-life the prior never stops counting, so it must not rest on which rewards came first."""
        if self.is_fading and self.sums and JOINT_MODEL not in self.sums and isinstance(self.untaught, Ridge):
            for number, model in cast("dict[int, Ridge]", self.models).items():
                model.weights -= (self.mean - self.level) * (model.inverse @ lengthened(self.sums[number], model.width))
            self.level = self.mean

    def belief(self, offer: Offer) -> Belief:
        belief = super().belief(offer)
        for model in belief.models if self.squares > 0 else ():
            if isinstance(model, Ridge):  # or small rewards would look like pure noise
                model.imagined = self.squares / self.count
        return belief

    def predict(self, offer: Offer) -> tuple[Vector, Vector]:
        means, deviations = super().predict(offer)
        return means + self.level, deviations

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.counts *= factor
        self.count *= factor
        self.squares *= factor
        self.sums = self.sums and {number: factor * total for number, total in self.sums.items()}
        self.is_fading = True
