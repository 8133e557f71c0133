"""The sparse linear model as an expert."""

import math

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.records import Example, Offer
from sparsebandits.core.types import Mask, Vector
from sparsebandits.models.expert import Expert
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.models.window import Window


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

    def forecasts_made(self, window: Window) -> Vector:
        made, self.made = self.made, []
        return np.array(made)
