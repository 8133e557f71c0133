"""What reading a feature is worth (Howard 1966), where a round is one of several classes."""

import math

import numpy as np

from sparsebandits.acquisition.buying_loops import HARD, LEAD, SOFT, gains_of
from sparsebandits.acquisition.latent.codes import Codes
from sparsebandits.core.types import Indices, Mask, Vector
from sparsebandits.numerics.trees import Singles

# Arms within about this of the best count towards the soft maximum.
_SOFTNESS = 0.5
_LEADING_ARMS = 3


class Belief:
    """From the `weights` of the classes, their `rewards` (arms × classes), and their `probabilities` of each slot.

    Whatever the class, a code may also move each arm by a linear model's `effects` (arms × slots, or else empty).
    """

    def __init__(
        self,
        codes: Codes,
        is_unread: Mask,
        weights: Singles,
        rewards: Singles,
        probabilities: Singles,
        effects: Singles,
    ) -> None:
        self.codes, self.weights, self.rewards, self.probabilities, self.effects = (
            codes,
            weights,
            rewards,
            probabilities,
            effects,
        )
        self.features: Indices = codes.features
        found, self.best, knowing = gains_of(weights, rewards, probabilities, effects, codes.sizes, _SOFTNESS)
        #: For each feature, the variance that it explains of the favourite's lead.
        self.leads: Singles = found[LEAD]
        #: About the most that all the unread features together could add to the `best` arm's mean.
        self.most: float = knowing - self.best + (2 * math.sqrt(self.leads @ is_unread) if len(effects) else 0.0)
        #: The soft gains of several features add up, more or less. Hard ones, which may be higher, do not.
        self.soft: Singles = np.minimum(found[SOFT], self.most)
        self.gains: Singles = np.maximum(found[HARD], self.soft)

    def gain_with_another(self, first: int, prices: Vector) -> float:
        """What `features[first]` adds if, once it is known, the best other one may be bought at these prices."""
        starts, likely = self.codes.starts, self.weights.nonzero()[0]
        own, probabilities = slice(starts[first], starts[first] + self.codes.sizes[first]), self.probabilities[likely]
        leaders = np.argsort(-self.rewards @ self.weights)[:_LEADING_ARMS]
        weights = probabilities[:, own].T * self.weights[likely]
        earned = self.rewards[leaders][:, None, likely] * weights  # arms × its codes × classes
        if len(self.effects):
            seen = weights @ probabilities
            earned += self._centred(self.effects[leaders], seen.sum(axis=0))[:, own, None] * weights
        both = (earned.reshape(-1, len(likely)) @ probabilities).reshape(len(leaders), len(weights), -1)
        if len(self.effects):
            both += seen * self._centred(self.effects[leaders, None], seen / weights.sum(axis=1, keepdims=True))
        second = np.add.reduceat(both.max(axis=0), starts, axis=1) - weights.sum(axis=1, keepdims=True) * prices
        return float(np.maximum(second.max(axis=1), earned.sum(axis=2).max(axis=0)).sum() - self.best)

    def _centred(self, effects: Singles, seen: Singles) -> Singles:
        usual = np.add.reduceat(effects * seen, self.codes.starts, axis=-1)
        found: Singles = effects - usual.repeat(self.codes.sizes, axis=-1)
        return found
