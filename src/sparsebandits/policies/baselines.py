"""Policies that read every feature."""

from typing import Annotated, Literal

from annotated_types import Ge, Le

from sparsebandits.acquisition.affordable import NOTHING
from sparsebandits.core.model import Model
from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Choice, Example, Offer, Reading
from sparsebandits.core.types import NonNegative, Positive, Probability, Share
from sparsebandits.exploration.distributions import even
from sparsebandits.exploration.rules import Greedy, InverseGap, Optimism, Rule, Thompson
from sparsebandits.models.ridge import Ridge
from sparsebandits.policies.composed import ModelPolicy
from sparsebandits.policies.forced_exploration import ForcedExploration

RIDGE = 10.0
WIDTH = 0.5
GREED = 10.0

Draws = Annotated[int, Ge(1), Le(100_000)]


class Uniform(Policy):
    """Every arm equally often. Reads nothing."""

    def request(self) -> Reading:
        return Reading(NOTHING)

    def decide(self, offer: Offer) -> Choice:
        return Choice(even(offer.arms))

    def learn(self, example: Example, reward: float) -> None:
        """Rewards change nothing."""

    def fade(self, factor: float) -> None:
        """There is nothing to forget."""


def greedy(ridge: Positive = RIDGE) -> Policy:
    """The arm that ridge regression predicts to be best.

    Parameters are as in `ridge`.
    """
    return ModelPolicy(Ridge(ridge), Greedy())


def epsilon_greedy(epsilon: Share = 0.05, ridge: Positive = RIDGE) -> Policy:
    """Greedy ridge regression, but a uniform arm with probability `epsilon`.

    Other parameters are as in `ridge`.

    Args:
        epsilon: The probability of a uniform arm.
    """
    return ModelPolicy(Ridge(ridge), Greedy(epsilon))


def linucb(
    width: NonNegative | Literal["theory"] = WIDTH,
    ridge: Positive = RIDGE,
    noise: Positive | None = None,
    delta: Probability = 0.05,
    norm: NonNegative = 1.0,
    textbook: bool = False,
) -> Policy:
    """Ridge regression plus `width` standard deviations (Li et al. 2010), or the "theory"'s bound.

    Other parameters are as in `ridge`.

    Args:
        width: Standard deviations of optimism, or "theory" for the bound of Abbasi-Yadkori, Pál and Szepesvári (2011).
        textbook: Whether to play as published. Otherwise it learns rewards less the mean of the first ten, and keeps
            trying a seldom played arm, so that it does not stay with the first arm that pays.
    """
    return _played(Ridge(ridge, noise, delta, norm), Optimism(width), textbook)


def lints(
    width: NonNegative = WIDTH,
    ridge: Positive = RIDGE,
    noise: Positive | None = None,
    draws: Draws = 64,
    textbook: bool = False,
) -> Policy:
    """Linear Thompson sampling (Agrawal and Goyal 2013). Its probabilities are estimated from `draws` draws.

    Parameters are as in `thompson` and `ridge`.
    """
    return thompson(Ridge(ridge, noise), width, draws, textbook)


def thompson(model: Model | None = None, width: NonNegative = 1.0, draws: Draws = 64, textbook: bool = False) -> Policy:
    """Thompson sampling from any model with a posterior; by default ridge.

    Other parameters are as in `linucb`.

    Args:
        model: A model's name or spec, or an object; by default ridge.
        width: Multiplies the posterior's standard deviation.
        draws: The posterior draws from which its probabilities are estimated.
    """
    return _played(model or Ridge(RIDGE), Thompson(width, draws), textbook)


def squarecb(
    model: Model | None = None, greed: Positive = GREED, gamma: NonNegative | None = None, textbook: bool = False
) -> Policy:
    """SquareCB (Foster and Rakhlin 2020) over any model or scikit-learn regressor; by default ridge.

    Other parameters are as in `linucb`.

    Args:
        model: A model's name or spec, or from Python a scikit-learn regressor; by default ridge. One without
            `partial_fit` is refitted, each time the rows grow by a quarter, on at most 5,000. An agent that holds one
            cannot be saved.
        greed: Sets γ = `greed` × √(arms × t) / e, where e is the root mean square of recent errors of prediction.
        gamma: Fixes γ instead.
    """
    return _played(model or Ridge(RIDGE), InverseGap(greed, gamma), textbook)


def _played(model: Model, rule: Rule, textbook: bool) -> Policy:
    return (ModelPolicy if textbook else ForcedExploration)(model, rule)
