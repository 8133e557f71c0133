"""Charging for arms from outside, where a policy takes no notice of what they cost."""

import numpy as np

from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Matrix, Random, Vector

# Standard deviations of optimism, so that a dear arm is tried.
_WIDTH = 2.0


def charged(policy: Policy, offer: Offer, probabilities: Matrix, deviation: float, rng: Random) -> Matrix:
    """In each round, the arm that promises most after its charge gets the probability of all that are dearer.

    Without predictions, luck stands in for them, on the scale of the rewards' `deviation`. A higher charge then thins
    an arm out evenly.
    """
    assert offer.charges is not None
    hopes = np.array([_hopes(policy, offer.part(at, at + 1), deviation, rng) for at in range(offer.rounds)])
    best = (hopes - offer.charges).argmax(axis=1)
    found: Matrix = np.atleast_2d(probabilities) * (offer.charges <= offer.charges[best, None])
    found[np.arange(len(found)), best] += np.maximum(1 - found.sum(axis=1), 0)
    return found.reshape(probabilities.shape)


def _hopes(policy: Policy, offer: Offer, deviation: float, rng: Random) -> Vector:
    if (predicted := policy.predict(offer)) is None:
        return deviation * rng.normal(size=offer.arms)
    return predicted[0] + _WIDTH * np.nan_to_num(predicted[1])
