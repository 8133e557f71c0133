"""The choice that `auto` makes, compiled because it runs in every round."""

import math

import numpy as np

from sparsebandits.core.types import Indices, Vector
from sparsebandits.numerics.jit import compiled


@compiled
def optimistic_chances(
    means: Vector, spreads: Vector, width: float, arms: Indices, counts: Vector, catch_up: float
) -> Vector:
    """All chance on the highest mean + width × spread + bonus, split evenly among ties.

    A named arm with n rewards, where the offered ones average N, gets catch_up × √(log₊(N / (n + 1)) / (n + 1)),
    as in MOSS (Audibert and Bubeck 2009). That is 0 at a fair share and unbounded for a starved arm.
    """
    scores, seen = means + width * spreads, np.ones(len(arms))
    for place in range(len(arms)):
        if arms[place] < len(counts):
            seen[place] += counts[arms[place]]
    fair = seen.sum() / max(len(arms), 1) - 1
    for place in range(len(arms)):
        if fair > seen[place]:
            scores[place] += catch_up * math.sqrt(math.log(fair / seen[place]) / seen[place])
    tied = scores == scores.max()
    chances: Vector = tied / tied.sum()
    return chances
