"""The choice that `auto`, `spike-slab` and `linucb` make, compiled because it runs in every round."""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

# With this many rewards outstanding, half of the optimism has turned into chance. Where it is settled, it takes this
# share of the learned ones besides.
_HALF_WAITING, _LEARNED_SHARE = 4.0, 0.1
# A draw explores more than optimism of the same size.
_DRAW = 0.8
# The logistic curve of this slope is within 0.01 of the normal distribution function.
_SLOPE = 1.702


class Exploration(NamedTuple):
    """How optimistic to be about the arms of some rounds.

    Attributes:
        width: Standard deviations of the model's own doubt.
        noises: Rounds × arms, or one row for all: what a bonus of 1 for neglect is worth, in rewards.
        likeness: In the same shape, the share of an arm's plays that were made in rounds like this one.
        patience: An arm is neglected once it has had this many times fewer plays than the average.
        is_settled: Whether what has been learned still holds, so that a few rewards more could change little.
    """

    width: float
    noises: Matrix = np.zeros((1, 1))
    likeness: Matrix = np.ones((1, 1))
    patience: float = 1.0
    is_settled: bool = False


@helper
def _neglect(
    arms: Indices, rewards: Vector, waiting: Vector, likeness: Vector, patience: float, bonuses: Vector
) -> None:
    """The bonus of a named arm with n − 1 plays, below a fair N: 0.8 √(log(N / n) / n) + N / 4n² times the noise.

    Its first part is that of MOSS (Audibert and Bubeck 2009). Its second keeps n growing like √N, which undoes even a
    start that was very unlucky. For the second, both counts are of rounds like this one.
    """
    fair = fair_alike = 0.0
    for place, arm in enumerate(arms):
        had = rewards[arm] if arm < len(rewards) else 0.0
        fair += had / len(arms) / patience
        fair_alike += likeness[place % len(likeness)] * had / len(arms) / patience
        bonuses[place] = max(1 + had + waiting[place], 1.0)
    for place in range(len(arms)):
        plays = bonuses[place]
        alike = max(likeness[place % len(likeness)] * plays, 1.0)
        bonuses[place] = 0.8 * math.sqrt(math.log(fair / plays) / plays) if fair > plays else 0.0
        bonuses[place] += fair_alike / (4 * alike**2) if fair_alike > alike else 0.0


@helper
def _by_place(arms: Indices, waiting: Vector, own: Vector) -> None:
    for place in range(len(arms)):
        own[place] = waiting[arms[place] + 1] if arms[place] + 1 < len(waiting) else 0.0


@compiled
def forced_bonuses(count: int, arms: Indices, rewards: Vector, waiting: Vector, patience: float) -> Vector:
    """The bonus of each of `count` arms, in units of the noise. Only named `arms` get one."""
    parts = np.zeros((2, count))
    _by_place(arms, waiting, parts[0])
    _neglect(arms, rewards, parts[0], np.ones(1), patience, parts[1])
    bonuses: Vector = parts[1]
    return bonuses


@helper
def _best_or_drawn(scores: Vector, deviations: Vector, draw: float, probabilities: Vector) -> float:
    """Set weights, and give their sum: 1 for the best scores; or for each its probability of drawing above a bar."""
    best, widest, total = -math.inf, 0.0, 0.0
    for arm in range(len(scores)):
        best, widest = max(best, scores[arm]), max(widest, draw * deviations[arm])
    low, high = -8 * widest, 8 * widest
    for _ in range(20 if widest > 0 else 0):
        bar, total = (low + high) / 2, 0.0
        for arm in range(len(scores)):
            lead = (scores[arm] - best - bar) / (draw * deviations[arm] + 1e-3 * widest)
            probabilities[arm] = 1 / (1 + math.exp(-_SLOPE * lead)) if lead > -10 else 0.0
            total += probabilities[arm]
        if abs(total - 1) < 0.01:
            break
        low, high = (bar, high) if total > 1 else (low, bar)
    for arm in range(len(scores) if total == 0 else 0):
        probabilities[arm] = scores[arm] == best
        total += probabilities[arm]
    return total


@compiled
def optimistic_probabilities(
    means: Matrix,
    deviations: Matrix,
    arms: Indices,
    rewards: Vector,
    waiting: Vector,
    width: float,
    noises: Matrix,
    likeness: Matrix,
    patience: float,
    is_settled: bool,
) -> Matrix:
    """For rounds × arms: all probability on the highest mean + bonus + deviation, by the terms of an `Exploration`.

    Optimism corrects itself only as rewards come. So while some are `waiting`, the deviation gives way to a draw:
    each arm gets the probability that its draw would pass a bar, which is set so that the probabilities sum to 1.
    To each round, those before it are waiting too.
    """
    rounds, count = means.shape
    found, parts, total_waiting = np.zeros((rounds, count)), np.zeros((3, count)), 0.0
    own, bonuses, scores = parts[0], parts[1], parts[2]
    _by_place(arms, waiting, own)
    for line in waiting:
        total_waiting += line
    half = _HALF_WAITING
    for arm in arms:
        half += _LEARNED_SHARE * max(rewards[arm], 0.0) if is_settled and arm < len(rewards) else 0.0
    for row in range(rounds):
        drawn, noise = (total_waiting + row) / (total_waiting + row + half), noises[row % len(noises)]
        _neglect(arms, rewards, own, likeness[row % len(likeness)], patience, bonuses)
        for arm in range(count):
            doubt = noise[arm % len(noise)] * bonuses[arm] + (1 - drawn) * width * deviations[row, arm]
            scores[arm] = means[row, arm] + doubt
        total = _best_or_drawn(scores, deviations[row], _DRAW * drawn * width, found[row])
        for arm in range(count):
            found[row, arm] /= total
            own[arm] += found[row, arm]
    return found
