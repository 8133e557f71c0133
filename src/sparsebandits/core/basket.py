"""What has been read so far for one decision, and what the rest would cost."""

import math
from collections.abc import Sequence

import numpy as np

from sparsebandits.core.problem import Problem
from sparsebandits.core.types import Indices


class Basket:
    """`held` features were in hand and cost nothing; the others were `bought`, in that order.

    `ticket` is the same at each step of a decision and differs between decisions, so that a policy can vary what
    it tries without changing its state. With none, it should try nothing. `lacking` features cannot be had.
    Whatever the budget, there is money for no more than the `most`.
    """

    def __init__(
        self,
        problem: Problem,
        ticket: int | None,
        held: Sequence[int] = (),
        bought: Sequence[int] = (),
        lacking: Sequence[int] = (),
        most: float = math.inf,
    ) -> None:
        self.problem, self.ticket = problem, ticket
        self.most = most if problem.budget is None else min(most, problem.budget)
        self.held, self.bought, self.lacking = list(held), list(bought), lacking
        self.spent = problem.cost(self.bought)
        #: What remains of the budget, give or take the rounding of a sum.
        self.left = self.most * (1 + 1e-9) - self.spent
        #: What each feature would cost next; infinity if it is known, not for sale, or past the budget.
        self.costs = problem.prices_after(self.bought, self.held)
        self.costs[[*held, *bought, *lacking]] = math.inf
        if self.most < math.inf:
            self.costs[self.costs > self.left] = math.inf

    def plus(self, features: list[int]) -> "Basket":
        """The basket once these are bought too, with all that they require."""
        if not features:
            return self
        if self.problem.requires is not None:
            features = self.problem.with_required(features, self.held + self.bought).tolist()
        return Basket(self.problem, self.ticket, self.held, self.bought + features, self.lacking, self.most)

    def read(self) -> Indices:
        """The features whose values are known, rising."""
        return np.array(sorted(self.held + self.bought), dtype=np.intp)
