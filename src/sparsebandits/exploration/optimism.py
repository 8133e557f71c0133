"""The choice that `auto`, `spike-slab` and `linucb` make, compiled because it runs in every round."""

import math
from typing import NamedTuple

import numpy as np

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.numerics.jit import compiled, helper

# With this many rewards outstanding, half of the optimism has turned into chance.
_HALF_WAITING = 4.0
# A draw explores more than optimism of the same size.
_DRAW = 0.8
# The logistic curve of this slope is within 0.01 of the normal distribution function.
_SLOPE = 1.702


class Exploration(NamedTuple):
    """How much of each kind of exploration to add to the means. All must be floats.

    Attributes:
        width: Standard deviations of optimism.
        bonus: What a forced-exploration bonus of 1 is worth, in rewards.
        curiosity: What share of an even probability a neglect of 1 earns.
        inverse_gap: The same for 1 / (1 + `greed` × the gap to the best mean).
    """

    width: float
    bonus: float = 0.0
    curiosity: float = 0.0
    inverse_gap: float = 0.0
    greed: float = 0.0


@helper
def _neglect(arms: Indices, rewards: Vector, waiting: Vector, bonuses: Vector, neglect: Vector) -> None:
    """For a named arm that was played n − 1 times, fewer than the offered arms' average rewards N: two measures.

    The first is a bonus, 0.8 √(log(N / n) / n) + N / 4n² times the noise. Its first part is that of MOSS (Audibert
    and Bubeck 2009). Its second keeps n growing like √N, which undoes even a start that was very unlucky. The other
    is N / n³: an arm that is played with a probability in proportion to that keeps n growing like √N too.
    """
    fair = 0.0
    for arm in arms:
        fair += rewards[arm] / len(arms) if arm < len(rewards) else 0.0
    for place in range(len(arms)):
        plays = max(1 + (rewards[arms[place]] if arms[place] < len(rewards) else 0.0) + waiting[place], 1.0)
        bonuses[place] = neglect[place] = 0.0
        if fair > plays:
            bonuses[place] = 0.8 * math.sqrt(math.log(fair / plays) / plays) + fair / (4 * plays**2)
            neglect[place] = fair / plays**3


@helper
def _by_place(arms: Indices, waiting: Vector, own: Vector) -> None:
    for place in range(len(arms)):
        own[place] = waiting[arms[place] + 1] if arms[place] + 1 < len(waiting) else 0.0


@compiled
def forced_bonuses(count: int, arms: Indices, rewards: Vector, waiting: Vector) -> Vector:
    """The bonus of each of `count` arms, in units of the noise. Only named `arms` get one."""
    parts = np.zeros((3, count))
    _by_place(arms, waiting, parts[0])
    _neglect(arms, rewards, parts[0], parts[1], parts[2])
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
    means: Matrix, deviations: Matrix, arms: Indices, rewards: Vector, waiting: Vector, terms: tuple[float, ...]
) -> Matrix:
    """For rounds × arms: all probability on the highest mean + bonus + deviation, but for each arm's curiosity.

    Optimism corrects itself only as rewards come. So while some are `waiting`, the deviation gives way to a draw:
    each arm gets the probability that its draw would pass a bar, which is set so that the probabilities sum to 1.
    To each round, those before it are waiting too. The `terms` are an `Exploration`.
    """
    (rounds, count), (width, bonus, curiosity, inverse_gap, greed) = means.shape, terms
    found, parts, total_waiting = np.zeros((rounds, count)), np.zeros((4, count)), 0.0
    own, bonuses, neglect, scores = parts[0], parts[1], parts[2], parts[3]
    _by_place(arms, waiting, own)
    for line in waiting:
        total_waiting += line
    for row in range(rounds):
        drawn, best, rest = (total_waiting + row) / (total_waiting + row + _HALF_WAITING), -math.inf, 1.0
        _neglect(arms, rewards, own, bonuses, neglect)
        for arm in range(count):
            scores[arm] = means[row, arm] + bonus * bonuses[arm] + (1 - drawn) * width * deviations[row, arm]
            best = max(best, means[row, arm])
        total = _best_or_drawn(scores, deviations[row], _DRAW * drawn * width, found[row])
        for arm in range(count):
            share = curiosity * neglect[arm] + inverse_gap / (1 + greed * (best - means[row, arm]))
            scores[arm] = min(share, 0.5) / count
            rest -= scores[arm]
        for arm in range(count):
            found[row, arm] = rest * found[row, arm] / total + scores[arm]
            own[arm] += found[row, arm]
    return found
