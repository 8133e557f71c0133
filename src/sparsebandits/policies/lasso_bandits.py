"""Sparse baselines from the literature."""

import math
from typing import Literal

import numpy as np

from sparsebandits.core.model import Model
from sparsebandits.core.policy import Policy
from sparsebandits.core.problem import Problem
from sparsebandits.core.records import Choice, Example, Offer
from sparsebandits.core.types import Count, NonNegative, Positive, Probability, Random
from sparsebandits.exploration.distributions import best_of, even
from sparsebandits.exploration.rules import Greedy, Optimism
from sparsebandits.models.confidence import ConfidenceSet
from sparsebandits.models.lasso import PENALTY, Lasso
from sparsebandits.policies.composed import ModelPolicy

_EXPLORATION_WITHOUT_HORIZON = 200


def sa_lasso(penalty: Positive = PENALTY) -> Policy:
    """The sparsity-agnostic Lasso bandit (Oh, Iyengar and Zeevi 2021): greedy, with a falling penalty.

    Parameters are as in `lasso`.
    """
    return ModelPolicy(Lasso(penalty), Greedy())


def sparse_ucb(
    model: Model | None = None,
    width: NonNegative | Literal["theory"] = 1.0,
    noise: Positive | None = None,
    delta: Probability = 0.05,
    norm: NonNegative = 1.0,
    regret: NonNegative = 10.0,
) -> Policy:
    """Optimism in a set round any online regressor, by default the Lasso (Abbasi-Yadkori et al. 2012).

    Other parameters are as in `ridge`.

    Args:
        model: Any model; by default the Lasso. The set is {θ : ‖θ‖² + Σ (ŷₜ − θᵀxₜ)² ≤ `norm`² + β}, for its
            predictions ŷₜ.
        width: Standard deviations of optimism, or "theory" for β = 1 + 2B + 32σ² log((σ√8 + √(1 + B)) / δ).
        regret: B, the model's regret bound, for the "theory".
    """
    return ModelPolicy(ConfidenceSet(model or Lasso(), noise, delta, norm, regret), Optimism(width))


class ExploreThenCommit(ModelPolicy):
    """ESTC (Hao, Lattimore and Wang 2020): uniform for `rounds`, then one Lasso fit is played for good.

    Other parameters are as in `lasso`.

    Args:
        rounds: By default horizon^(2/3), or 200 where there is no horizon.
    """

    def __init__(self, rounds: Count | None = None, penalty: Positive = PENALTY) -> None:
        super().__init__(Lasso(penalty), Greedy())
        self.rounds = rounds

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        by_horizon = math.ceil(problem.horizon ** (2 / 3)) if problem.horizon else _EXPLORATION_WITHOUT_HORIZON
        self.remaining = self.rounds or by_horizon

    def decide(self, offer: Offer) -> Choice:
        return Choice(even(offer.arms)) if self.remaining else super().decide(offer)

    def learn(self, example: Example, reward: float) -> None:
        if self.remaining:
            super().learn(example, reward)
            self.remaining -= 1
            for model in () if self.remaining else self.models.values():
                assert isinstance(model, Lasso)
                model.refit()


class LassoBandit(ModelPolicy):
    """The Lasso bandit (Bastani and Bayati 2020): forced rounds fit a Lasso that shortlists arms for another.

    Other parameters are as in `lasso`.

    Args:
        forced: Forced rounds come in blocks of this many for each arm, at blocks 0, 1, 3, 7, …. Where arms have
            features, a block is twice this many uniform rounds.
        gap: The shortlist holds the arms within half this of the best, in standard deviations of the forced rewards.
    """

    def __init__(self, forced: Count = 1, gap: Positive = 8.0, penalty: Positive = PENALTY) -> None:
        super().__init__(Lasso(penalty), Greedy())
        self.screen = ModelPolicy(Lasso(penalty), Greedy())
        self.forced, self.gap = forced, gap
        self.time = 0
        self.sums = np.zeros(3)

    def start(self, problem: Problem, rng: Random) -> None:
        super().start(problem, rng)
        self.screen.start(problem, rng)

    def decide(self, offer: Offer) -> Choice:
        block, place = divmod(self.time, self.forced * (2 if offer.models is None else offer.arms))
        self.time += 1
        if block & (block + 1) == 0:
            turn = best_of(1.0 * (np.arange(offer.arms) == place // self.forced))
            return Choice(even(offer.arms) if offer.models is None else turn, note=True)
        count, total, squares = self.sums
        deviation = math.sqrt(max(squares / count - (total / count) ** 2, 0.0)) if count else 0.0
        rough = self.screen.belief(offer).means()
        shortlist = rough >= rough.max() - self.gap * deviation / 2
        return Choice(best_of(np.where(shortlist, self.belief(offer).means(), -np.inf)))

    def learn(self, example: Example, reward: float) -> None:
        super().learn(example, reward)
        if example.note:
            self.screen.learn(example, reward)
            self.sums += (1.0, reward, reward * reward)

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.screen.fade(factor)
