"""The rival hypothesis that every term matters.

With fewer rows than terms the sampler all but never wanders to the full support, so the two are fitted
apart and weighed by how well each has predicted the rewards.
"""

import math

import numpy as np
from scipy.special import expit, softmax

from sparsebandits.core.records import Offer
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Vector
from sparsebandits.models.sparse.evidence import ONE, REWARD, Evidence
from sparsebandits.models.sparse.posterior import EXPLAINED, IMAGINED_RESIDUAL, UNEXPLAINED
from sparsebandits.models.sparse.working_model import WorkingModel
from sparsebandits.numerics.linear import symmetric_inverse

_PRIOR_LOG_ODDS = -1.0
_DECISIVE_LOG_ODDS = 6.0
_SIGNALS = np.geomspace(1e-2, 1e5, 50)


class DenseRival(Stateful):
    """Bayesian ridge on all terms of the joint model, and its log odds against the sparse one."""

    def __init__(self) -> None:
        self.model: WorkingModel | None = None
        self.log_odds = _PRIOR_LOG_ODDS
        self.variance = 1.0

    def is_refuted(self) -> bool:
        """Whether it has lost so clearly that it is no longer worth its time."""
        return self.log_odds < -_DECISIVE_LOG_ODDS

    def weigh(self, sparse_error: float, own_error: float) -> float:
        """Count one reward's log likelihood ratio, under the recent errors' variance. Returns the blend's error."""
        blended = sparse_error + self._share() * (own_error - sparse_error)
        squares = sparse_error**2, own_error**2
        self.variance += (sum(squares) / 2 - self.variance) / 5
        self.log_odds = min(self.log_odds + (squares[0] - squares[1]) / (2 * self.variance + 1e-12), _DECISIVE_LOG_ODDS)
        return blended

    def blended(self, offer: Offer, means: Vector, deviations: Vector) -> tuple[Vector, Vector]:
        """The sparse model's forecast, averaged with this one's."""
        if self.model is None:
            return means, deviations
        share = self._share()
        own_means, own_deviations = self.model.forecast(offer, np.zeros(0))
        return means + share * (own_means - means), deviations + share * (own_deviations - deviations)

    def _share(self) -> float:
        return float(expit(self.log_odds))

    def refit(self, evidence: Evidence) -> None:
        """Fit at the posterior mean of log g, which one eigendecomposition gives for a whole grid."""
        gram, size, rows = evidence.grams[0], len(evidence.terms), max(evidence.rows - 1, 1.0)
        centred = gram - np.outer(gram[ONE], gram[ONE]) / gram[ONE, ONE]
        values, vectors = np.linalg.eigh(centred[:ONE, :ONE])
        values, pulls = np.maximum(values, 0), (centred[REWARD, :ONE] @ vectors) ** 2
        slabs = _SIGNALS[:, None] / size
        explained = (pulls / (values + 1 / slabs)).sum(axis=1)
        residuals = np.maximum(centred[REWARD, REWARD] - explained, 0) + IMAGINED_RESIDUAL
        prior = EXPLAINED * np.log(_SIGNALS) - (EXPLAINED + UNEXPLAINED) * np.log1p(_SIGNALS)
        probabilities = softmax(prior - (np.log1p(slabs * values).sum(axis=1) + rows * np.log(residuals)) / 2)
        slab, noise = math.exp(probabilities @ np.log(slabs[:, 0])), min(float(probabilities @ residuals) / rows, 1.0)

        penalties = np.append(np.full(size, 1 / slab), 1e-6)
        inverse = symmetric_inverse(gram[:REWARD, :REWARD] + np.diag(penalties))
        mean = inverse @ gram[REWARD, :REWARD]
        self.model = WorkingModel(
            evidence.terms, np.array([mean] * 2), np.array([noise * inverse] * 2), np.zeros(size), noise
        )
