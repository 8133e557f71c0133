"""The choice that `auto`, `spike-slab` and `linucb` make, compiled because it runs in every round."""

import math

import numpy as np

from sparsebandits.core.types import Indices, Vector
from sparsebandits.numerics.jit import compiled

# With this many rewards outstanding, half of the optimism has turned into chance.
_HALF_WAITING = 4.0
# A draw explores more than optimism of the same size.
_DRAW = 0.8
# The logistic curve of this slope is within 0.01 of the normal distribution function.
_SLOPE = 1.702


@compiled
def forced_exploration(count: int, arms: Indices, rewards: Vector, waiting: Vector) -> tuple[Vector, Vector]:
    """For a named arm that was played n − 1 times, fewer than the offered arms' average rewards N: two measures.

    The first is a bonus, 0.8 √(log(N / n) / n) + N / 4n² times the noise. Its first part is that of MOSS (Audibert
    and Bubeck 2009). Its second keeps n growing like √N, which undoes even a start that was very unlucky. The other
    is N / n³: an arm that is played with a probability in proportion to that keeps n growing like √N too.
    """
    bonuses, neglect, fair = np.zeros(count), np.zeros(count), 0.0
    for arm in arms:
        fair += rewards[arm] / len(arms) if arm < len(rewards) else 0.0
    for place, arm in enumerate(arms):
        plays = 1 + (rewards[arm] if arm < len(rewards) else 0.0) + (waiting[arm + 1] if arm + 1 < len(waiting) else 0)
        plays = max(plays, 1.0)
        if fair > plays:
            bonuses[place] = 0.8 * math.sqrt(math.log(fair / plays) / plays) + fair / (4 * plays**2)
            neglect[place] = fair / plays**3
    return bonuses, neglect


@compiled
def optimistic_probabilities(means: Vector, deviations: Vector, waiting: float, curiosity: Vector) -> Vector:
    """All probability on the highest mean + deviation, ties split evenly; but each arm's `curiosity` × an even share.

    Optimism corrects itself only as rewards come. So while some are `waiting`, the deviation gives way to a draw:
    each arm gets the probability that its draw would pass a bar, which is set so that the probabilities sum to 1.
    """
    count, drawn = len(means), waiting / (waiting + _HALF_WAITING)
    scores, probabilities, best, widest = np.zeros(count), np.zeros(count), -math.inf, 0.0
    for arm in range(count):
        scores[arm] = means[arm] + (1 - drawn) * deviations[arm]
        best, widest = max(best, scores[arm]), max(widest, _DRAW * drawn * deviations[arm])
    low, high, total = -8 * widest, 8 * widest, 0.0
    for _ in range(20 if widest > 0 else 0):
        bar, total = (low + high) / 2, 0.0
        for arm in range(count):
            lead = (scores[arm] - best - bar) / (_DRAW * drawn * deviations[arm] + 1e-3 * widest)
            probabilities[arm] = 1 / (1 + math.exp(-_SLOPE * lead)) if lead > -10 else 0.0
            total += probabilities[arm]
        if abs(total - 1) < 0.01:
            break
        low, high = (bar, high) if total > 1 else (low, bar)
    rest, is_sure = 1.0, total == 0
    for arm in range(count):
        rest -= min(curiosity[arm], 0.5) / count
        if is_sure:
            probabilities[arm] = scores[arm] == best
            total += probabilities[arm]
    for arm in range(count):
        probabilities[arm] = rest * probabilities[arm] / total + min(curiosity[arm], 0.5) / count
    return probabilities
