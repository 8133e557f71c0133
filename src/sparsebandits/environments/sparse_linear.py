"""The problem of Damyanov (2025)."""

from typing import Literal

import numpy as np

from sparsebandits.core import limits
from sparsebandits.core.environment import Environment, Round
from sparsebandits.core.errors import InputError
from sparsebandits.core.types import Count, NonNegative, Random


class SparseLinear(Environment):
    """Arms with Gaussian features, of which a few move a linear reward (Damyanov 2025).

    Args:
        features: How many there are.
        arms: How many are on offer.
        relevant: How many have a weight. The weights are U(0, 1), scaled to length 1.
        noise: The reward's standard deviation.
        means: Means are U(−2, 2) and variances U(0, 1), drawn for each "arm" as in the thesis's text or for each
            "feature" as in its figures. "zero" is standard normal.
        signed: Whether the weights get random signs.
    """

    def __init__(
        self,
        features: Count = 100,
        arms: Count = 100,
        relevant: Count = 5,
        noise: NonNegative = 0.1,
        means: Literal["arm", "feature", "zero"] = "arm",
        signed: bool = False,
    ) -> None:
        limits.at_most("features", features, limits.FEATURES)
        limits.at_most("arms", arms, limits.ARMS)
        limits.at_most("values in a round (arms × features)", arms * features, limits.ROUND_CELLS)
        if relevant > features:
            raise InputError(f"relevant is {relevant}, but there are only {features} features.")
        self.features, self.arms = features, arms
        self.shape = (arms, features)
        self.sparsity, self.noise, self.means, self.signed = relevant, noise, means, signed

    def start(self, rng: Random) -> None:
        super().start(rng)
        arms, features = self.shape
        self.relevant = np.sort(rng.choice(features, self.sparsity, replace=False))
        weights = 1 - rng.random(self.sparsity)
        signs = rng.choice([-1.0, 1.0], self.sparsity)
        self.weights = np.zeros(features)
        self.weights[self.relevant] = weights * (signs if self.signed else 1) / np.linalg.norm(weights)

        varies = (arms, 1) if self.means == "arm" else (1, features)
        self.centres = rng.uniform(-2, 2, varies) * (self.means != "zero")
        self.deviations = np.ones(varies) if self.means == "zero" else np.sqrt(rng.random(varies))
        self.best_fixed = float((self.centres * self.weights).sum(axis=1).max())

    def round(self) -> Round:
        rows = self.rng.standard_normal(self.shape)
        rows *= self.deviations
        rows += self.centres
        means = rows @ self.weights
        return Round(arm_features=rows, means=means, rewards=means + self.noise * self.rng.standard_normal())
