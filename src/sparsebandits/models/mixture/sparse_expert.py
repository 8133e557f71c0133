"""The sparse linear model as an expert."""

import math

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.records import Example, Offer
from sparsebandits.core.types import Mask, Vector
from sparsebandits.models.mixture.expert import Expert
from sparsebandits.models.mixture.linear_part import Linear
from sparsebandits.models.mixture.window import Window
from sparsebandits.models.sparse.learner import SparseLearner


class SparseExpert(Expert):
    """It keeps its own rows and its own schedule."""

    is_linear = True

    def __init__(self, learner: SparseLearner) -> None:
        self.learner = learner
        self.made: list[float] = []

    def forecast(self, offer: Offer, with_deviations: bool = True) -> tuple[Vector, Vector]:
        return self.learner.forecast(offer)

    def update(self, example: Example, reward: float, is_used: bool) -> None:
        error = self.learner.update(example, reward)
        self.made.append(reward - error if is_used else math.nan)

    def update_many(self, examples: Examples, rewards: Vector, is_used: Mask) -> None:
        """The same for many."""
        self.made += np.where(is_used, rewards - self.learner.update_many(examples, rewards), np.nan).tolist()

    def frozen(self, arms: int, floor: float, unit: float) -> Linear:
        """The first named arms' model as it is now, for rewards of `floor` + `unit` × its forecasts."""
        learner = self.learner
        weights = learner.working.means.take(np.arange(1, arms + 1), axis=0, mode="clip") * (learner.scale / unit)
        return Linear(learner.working.terms, weights[:, :-1].copy(), weights[:, -1] + (learner.centre - floor) / unit)

    def forecasts_made(self, window: Window) -> Vector:
        made, self.made = self.made, []
        return np.array(made)
