"""Vovk's aggregating algorithm for the square loss (Vovk 2001)."""

import numpy as np

from sparsebandits.core.types import Matrix, Vector


def mixable_rate(low: float, high: float) -> float:
    """The greatest η at which the loss exceeds the best expert's by at most log(M) / η."""
    return 2 / (high - low) ** 2


def aggregate(predictions: Matrix, log_weights: Vector, low: float, high: float) -> Vector:
    """One prediction for each row of arms × experts, for outcomes between `low` and `high`.

    With the mixed loss g(y) = −log Σ wᵢ exp(−η (y − pᵢ)²) / η, it is the point whose losses at the two
    ends differ as g's do.
    """
    rate = mixable_rate(low, high)
    weights = np.exp(log_weights - log_weights.max())
    clipped = predictions.clip(low, high)
    at_low, at_high = (np.log(np.exp(-rate * (end - clipped) ** 2) @ weights) for end in (low, high))
    found: Vector = (low + high) / 2 + (at_high - at_low) / (2 * rate * (high - low))
    return found
