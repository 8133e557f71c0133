"""What `auto` works out before each purchase, compiled because a decision may take many steps."""

import math

import numpy as np

from sparsebandits.core.types import Indices, Vector
from sparsebandits.numerics.jit import compiled
from sparsebandits.numerics.trees import Singles

#: The rows of `gains_of`.
HARD, SOFT, LEAD = range(3)


@compiled
def class_posterior(slots: Indices, log_probabilities: Singles, log_priors: Singles) -> Singles:
    """The probability of each class, given these slots. Each set, a row of `log_priors`, has an equal share."""
    sets, size = log_priors.shape
    weights = np.zeros(sets * size, np.float32)
    for slot in slots:
        for profile in range(len(weights)):
            weights[profile] += log_probabilities[slot, profile]
    for own in range(sets):
        top, total, first = -math.inf, 0.0, own * size
        for place in range(size):
            weights[first + place] += log_priors[own, place]
            top = max(top, weights[first + place])
        for profile in range(first, first + size):
            weights[profile] = math.exp(weights[profile] - top) if weights[profile] - top > -8 else 0
            total += weights[profile]
        for profile in range(first, first + size):
            weights[profile] /= total * sets
    return weights


@compiled
def gains_of(
    weights: Singles, rewards: Singles, probabilities: Singles, effects: Singles, sizes: Indices, softness: float
) -> tuple[Singles, float, float]:
    """Three rows of figures for each feature, if it alone were read; the best arm's mean; and that given the class.

    HARD is the rise in the best arm's mean, which is 0 unless the feature can change the choice. SOFT is the rise in a
    soft maximum, which also values coming nearer to a change that others could complete. LEAD is the variance that it
    explains of the favourite's lead over the average arm. `effects` (arms × slots) may be empty.
    """
    arms, slots = len(rewards), probabilities.shape[1]
    after, means, knowing = np.zeros((arms + 1, slots), np.float32), np.zeros(arms, np.float32), 0.0
    for profile in range(len(weights)):
        best = -math.inf
        for arm in range(arms + 1 if weights[profile] else 0):  # the last row is the probability of each slot
            share = weights[profile]
            if arm < arms:
                share, best = share * rewards[arm, profile], max(best, rewards[arm, profile])
                means[arm] += share
            for slot in range(slots):
                after[arm, slot] += share * probabilities[profile, slot]
        knowing += weights[profile] * best if weights[profile] else 0.0

    favourite, odds, lead = 0, 0.0, 0.0
    for arm in range(arms):
        favourite = arm if means[arm] > means[favourite] else favourite
    for arm in range(arms):
        odds += math.exp((means[arm] - means[favourite]) / softness)
        lead += (means[favourite] - means[arm]) / arms

    gains, first = np.zeros((3, len(sizes)), np.float32), 0
    for feature in range(len(sizes)):
        last = first + sizes[feature]
        for arm in range(arms):
            # Looking cannot move an arm on average, or it would seem to gain where it tells nothing.
            usual = 0.0
            for slot in range(first, last if len(effects) else first):
                usual += after[arms, slot] * effects[arm, slot]
            for slot in range(first, last):
                after[arm, slot] = after[arm, slot] / after[arms, slot] + (
                    effects[arm, slot] - usual if len(effects) else 0
                )
        for slot in range(first, last):
            best, average, total = -math.inf, 0.0, 0.0
            for arm in range(arms):
                best, average = max(best, after[arm, slot]), average + after[arm, slot] / arms
            for arm in range(arms):
                total += math.exp((after[arm, slot] - best) / softness) if after[arm, slot] < best else 1.0
            gains[HARD, feature] += after[arms, slot] * (best - means[favourite])
            gains[SOFT, feature] += after[arms, slot] * (best - means[favourite] + softness * math.log(total / odds))
            gains[LEAD, feature] += after[arms, slot] * (after[favourite, slot] - average - lead) ** 2
        first = last
    return gains, means[favourite], knowing


@compiled
def trial_values(reads: Vector, bids: Vector, promise: Vector, due: float, fair: float, luck: float) -> Vector:
    """What learning about each feature is worth: `fair` once it has had its `due` of reads, and more for its `promise`.

    The first part falls as the fourth power of the reads, from at most its bid. `luck` breaks ties.
    """
    values = np.zeros(len(bids))
    for feature in range(len(bids)):
        tie = feature * 997 * luck
        had = (reads[feature] + 1 + tie - math.floor(tie)) / due
        values[feature] = 1 / (had**4 / fair + 1 / bids[feature]) + promise[feature] / (1 + had) ** 2
    return values
