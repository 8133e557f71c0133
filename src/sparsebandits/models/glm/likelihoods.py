"""How a sum of effects gives an expected reward."""

from typing import Any

import numpy as np
from scipy.special import expit

from sparsebandits.core.types import Matrix, Vector

GAUSSIAN, BERNOULLI, GAMMA = "gaussian", "bernoulli", "gamma"


def expected(likelihood: str, sums: Vector) -> Vector:
    """The mean that these sums give."""
    if likelihood == GAUSSIAN:
        return sums
    means: Vector = expit(sums) if likelihood == BERNOULLI else np.exp(np.minimum(np.maximum(sums, -30), 30))
    return means


def scored(likelihood: str, sums: Any, targets: Any) -> Matrix:
    """The log likelihood's slope in the sums, and its curvature, at a dispersion of 1.

    A gamma's curvature is the larger of the expected and the observed, so that one large amount cannot overshoot.
    """
    means = expected(likelihood, sums)
    if likelihood == GAMMA:
        return np.array([targets / means - 1, np.maximum(targets / means, 1)])
    return np.array([targets - means, means * (1 - means) if likelihood == BERNOULLI else np.ones_like(means)])
