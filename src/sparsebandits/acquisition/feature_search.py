"""Spending a budget on the features that are worth most, while still looking for others."""

import numpy as np

from sparsebandits.acquisition.affordable import affordable
from sparsebandits.core.problem import Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Random, Vector

_TEMPERATURE = 0.15
_OPTIMISM = 0.8


def search_worth(variances: Vector, prior_variance: float, pace: float, reads: Vector, rng: Random) -> Vector:
    """The variance of reward that each feature explains, with a little randomness.

    A feature gets a bonus for what is still unknown of it: the prior's variance, shrunk by `pace` with each read.
    """
    worth = variances + _OPTIMISM * prior_variance / (1 + pace * reads) ** 3
    found: Vector = (worth + 1e-300) * np.exp(_TEMPERATURE * rng.gumbel(size=len(worth)))
    return found


class FeatureSearch(Stateful):
    """Reads features in order of their expected squared effect for their cost, with a little randomness."""

    def __init__(self, problem: Problem, rng: Random) -> None:
        self.problem = problem
        self.rng = rng
        self.reads = np.zeros(problem.features)
        if problem.costs is not None:  # a feature that can never be read is not waiting to be tried
            self.reads[[not problem.covers(cost) for cost in problem.costs]] = np.inf
        self.rounds = 0.0

    def choose(self, variances: Vector, prior_variance: float, pace: float) -> Indices:
        """The features to read, in the order of `search_worth` for their cost."""
        problem = self.problem
        self.rounds += 1
        worth = search_worth(variances, prior_variance, pace, self.reads, self.rng)
        order = np.argsort(-worth if problem.costs is None else -worth / np.maximum(problem.costs, 1e-100))
        # However sure the leaders look, at a falling rate one of the least read goes in before the last of them.
        if self.rng.random() ** 2 * self.rounds < 1:
            least_read = (self.reads + self.rng.random(len(worth))).argmin()
            rest = order[order != least_read]
            order = np.insert(rest, self._room_for(least_read, affordable(rest, problem), rest), least_read)
        chosen = affordable(order, problem)
        self.reads[chosen] += 1
        return chosen

    def _room_for(self, least_read: np.intp, leaders: Indices, order: Indices) -> int:
        """The latest place in the order at which the budget still covers a feature."""
        problem = self.problem
        while len(leaders) and not problem.covers(problem.cost(problem.with_required(np.append(leaders, least_read)))):
            leaders = leaders[:-1]
        return int((order == leaders[-1]).argmax()) + 1 if len(leaders) else 0

    def decay(self, factor: float) -> None:
        """Old reads count for less, so the search starts up again."""
        self.reads *= factor
        self.rounds *= factor
