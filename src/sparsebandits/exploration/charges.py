"""Charging for arms from outside, where a policy takes no notice of what they cost."""

import numpy as np

from sparsebandits.core.policy import Policy
from sparsebandits.core.records import Offer
from sparsebandits.core.types import Matrix, Random

# Standard deviations of optimism, so that a dear arm is tried.
_WIDTH = 1.0
# The share of its exploration of a dear arm that a policy keeps. With none it can get stuck, and with all, waste a cap.
_EXPLORED = 0.15


def charged(policy: Policy, offer: Offer, probabilities: Matrix, deviation: float, rng: Random) -> Matrix:
    """In each round, the arm that promises most after its charge gets the probability of dearer ones that look better.

    One that looks worse is being explored, and keeps some of its own. Without predictions, luck stands in for them,
    on the scale of the rewards' `deviation`, so that a higher charge thins an arm out evenly.
    """
    assert offer.charges is not None
    found = np.atleast_2d(probabilities).copy()
    for round, own in enumerate(found):
        if (predicted := policy.predict(offer.part(round, round + 1))) is None:
            means, hopes = np.zeros(offer.arms), deviation * rng.normal(size=offer.arms)
        else:
            means, hopes = predicted[0], predicted[0] + _WIDTH * np.nan_to_num(predicted[1])
        best = (hopes - offer.charges).argmax()
        own *= np.where(offer.charges <= offer.charges[best], 1.0, _EXPLORED * (means < means[best]))
        own[best] += max(1 - own.sum(), 0)
    return found.reshape(probabilities.shape)
