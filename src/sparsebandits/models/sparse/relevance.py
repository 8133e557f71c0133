"""How surely each feature matters to the sparse model."""

import math

import numpy as np
from scipy.special import expit

from sparsebandits.core.types import Matrix, Vector
from sparsebandits.models.sparse.evidence import ONE, Rows
from sparsebandits.models.sparse.learner import SparseLearner
from sparsebandits.models.sparse.posterior import MOST_POOLED_TERMS

_DOUBTED_FROM = 0.5
_PRIOR_LOG_ODDS = -3.0
# A kurtosis; a Gaussian's is 3.
_HEAVY_TAILS = 5.0


def relevance(learner: SparseLearner, is_uneven: bool = False) -> Vector:
    """Each feature's probability of being in. Where the noise is not Gaussian, one of many terms must also pass a test.

    If a few rewards stand out from the rest, some of fifty levels will hold several of them by luck, and a
    Gaussian likelihood takes that for proof. If the noise `is_uneven` between the rows that read a feature and the
    rest, every feature must pass it.
    """
    posterior = learner.posterior
    probabilities = np.minimum(posterior.feature_probabilities(), 1.0)
    is_many = posterior.by_feature(np.ones(len(posterior.terms)), np.add) > MOST_POOLED_TERMS
    doubted = np.flatnonzero((is_many | is_uneven) & (probabilities > _DOUBTED_FROM))
    if len(doubted):
        rows, columns = learner.rows(len(learner.history.rewards)), posterior.terms.columns
        for feature in doubted.tolist():
            is_own = (columns >= 0) & (learner.problem.owners[:, columns] == feature).any(axis=0)
            left = posterior.residuals(rows, without=is_own)
            has_tails = np.mean(left**4) > _HEAVY_TAILS * np.mean(left**2) ** 2
            if is_uneven or has_tails or len(np.unique(rows.rewards)) == 2:
                score = _score(rows, rows.matrix(posterior.terms.take(np.flatnonzero(is_own)))[:, :ONE], left)
                probabilities[feature] = min(probabilities[feature], expit(score**2 / 2 + _PRIOR_LOG_ODDS))
    return probabilities


def _score(rows: Rows, terms: Matrix, residuals: Vector) -> float:
    """How many deviations the residuals line up with these terms: with all of them a little, or with one.

    Only products of two different rows count, so no single row can be evidence.
    """
    total, variance, best = 0.0, 1e-12, 0.0
    for part in (part for part in rows.by_model if part.stop > part.start + 1):
        roots = np.sqrt(rows.precisions[part])
        own, left = (terms[part] - terms[part].mean(axis=0)) * roots[:, None], residuals[part] * roots
        own, left = own / (np.linalg.norm(own, axis=0) + 1e-9), left / (np.std(residuals) + 1e-100)
        sums, squares = left @ own, left**2 @ own**2
        total += float((sums**2 - squares).sum())
        variance += 2 * float((np.maximum(squares, np.mean(left**2)) ** 2).sum())
        best = max(best, float((sums**2 / np.maximum(squares, 1)).max()))
    return max(total / math.sqrt(variance), math.sqrt(max(best - 2 * math.log(terms.shape[1] * len(rows.by_model)), 0)))
