"""The slow half of the sparse model: which terms matter, and the Gaussian that follows from that."""

import numpy as np

from sparsebandits.core.problem import NO_FEATURE, Problem
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector
from sparsebandits.models.sparse import term_loops as shape
from sparsebandits.models.sparse.evidence import ONE, REWARD, Evidence, Rows
from sparsebandits.models.sparse.support_sampler import Effort, Prior, Sums, sample_supports
from sparsebandits.models.sparse.terms import Terms
from sparsebandits.models.sparse.working_model import WorkingModel
from sparsebandits.numerics.linear import lengthened, symmetric_inverse

_SIZE_DECAY, EXPLAINED, UNEXPLAINED = 1.5, 4.0, 1.0
# A residual that the rows cannot remove. It keeps a few rows from being fitted exactly.
IMAGINED_RESIDUAL = 0.02
_MOST_CONDITION = 1e6
_FLOPS_A_SWEEP = 2e5
_TRUSTED_SWEEPS = 50
# Below 1, it lets through effects that are too small to single out but add up.
_PROBABILITY_POWER = 0.7
_LEAST_PROBABILITY = 0.005
_MOST_WORKING_TERMS = 128
MOST_POOLED_TERMS = 5


class SupportPosterior(Stateful):
    """The sampler's state, and its latest averages over the candidate terms. Rewards are standardised."""

    def __init__(self, problem: Problem, rng: Random) -> None:
        self.problem = problem
        self.rng = rng
        self.support: Indices = np.zeros(0, dtype=np.intp)
        self.slab = self.typical_slab = self.noise = 1.0
        self.sweeps = 0
        self.terms = Terms.none()
        self.weights: Matrix = np.zeros((0, 0))
        self.inclusion: Vector = np.zeros(0)
        self.feature_inclusion: Vector = np.zeros(0)
        self.squared_weights: Vector = np.zeros(0)

    def sample(self, evidence: Evidence, total: int, sweeps: int) -> None:
        """Move the chain on over the evidence's terms, which are some of `total`. Dear sweeps are cut short."""
        self.terms = terms = evidence.terms
        played = evidence.grams[:, ONE, ONE].nonzero()[0]
        grams = evidence.grams[played]
        # Integrate out each intercept, whose prior variance is that of the rewards.
        totals = grams[:, ONE] / np.sqrt(grams[:, ONE, ONE] + self.noise)[:, None]
        grams -= totals[:, :, None] * totals[:, None, :]

        is_factor = terms.columns < 0
        owners = np.where(is_factor, NO_FEATURE, self.problem.owners[0][np.maximum(terms.columns, 0)])
        inside = np.zeros(len(terms), dtype=bool)
        inside[terms.positions_of(self.support)] = True
        sums = Sums(
            np.ascontiguousarray(grams[:, :ONE, :ONE]),
            np.ascontiguousarray(grams[:, REWARD, :ONE]),
            max(float(grams[:, REWARD, REWARD].sum()), 0.0) + IMAGINED_RESIDUAL,
            max(evidence.rows - 1, 1.0),
        )
        always_in = np.where(is_factor, 30.0, 0.0)  # or features would be picked merely to stand in for the factor
        most_slab = _MOST_CONDITION / max(evidence.rows, 100)
        prior = Prior(total, _SIZE_DECAY, EXPLAINED, UNEXPLAINED, most_slab, always_in)
        effort = Effort(sweeps, sweeps * _FLOPS_A_SWEEP)
        found = sample_supports(sums, prior, _groups(owners), inside, self.slab, effort, self.rng)

        self.support, self.slab, self.sweeps = terms.numbers[inside], found.last_slab, found.sweeps
        self.noise = min(max(found.noise, 1e-10), 1.0) if len(terms) else 1.0
        self.typical_slab, self.squared_weights = found.typical_slab, found.squared_weights
        self.inclusion, self.feature_inclusion = found.inclusion, found.group_inclusion
        self.weights = np.zeros((len(evidence.grams), len(terms)))
        self.weights[played] = found.weights

    def residuals(self, rows: Rows, without: Mask | None = None) -> Vector:
        """What the averaged weights leave of each row's reward, `without` the help of some terms."""
        used = np.flatnonzero(self.weights.any(axis=0) & (True if without is None else ~without))
        matrix = rows.matrix(self.terms.take(used))
        weights = lengthened(self.weights[:, used], len(rows.by_model))[rows.models]
        left = rows.rewards - np.vecdot(matrix[:, :ONE], weights)
        offsets = np.bincount(rows.models, left * rows.precisions) / (np.bincount(rows.models, rows.precisions) + 1e-9)
        found: Vector = left - offsets[rows.models]
        return found

    def unread_variances(self) -> Vector:
        """The variance that each term adds to a row in which it is unread."""
        shapes = self.terms.shapes
        found: Vector = self.squared_weights * np.maximum(shapes[shape.VARIANCE] - shapes[shape.LOADING] ** 2, 0)
        return found

    def prior_variance(self) -> float:
        """The expected squared weight of a feature that has never been read."""
        size, loadings = (
            float(self.inclusion.sum()),
            self.terms.shapes[shape.LOADING, self.terms.columns >= 0],
        )
        own_share = max(1 - float(loadings @ loadings) / max(len(loadings), 1), 0.02)
        probability = min((size + 1) / max(self.problem.features - size, 1), 1.0)
        return probability * self.noise * self.typical_slab * own_share

    def leading(self, count: int, least: float = 0.0) -> Indices:
        """Positions of the likeliest terms, rising."""
        order = (-self.inclusion).argsort(kind="stable")[:count]
        return np.sort(order[self.inclusion[order] >= least])

    def working_model(self, evidence: Evidence) -> WorkingModel:
        """Bayesian ridge on the likely terms, each with a prior variance that grows with its probability.

        The joint model's mean gives way to the chain's own average in so far as the chain ran long enough to
        be trusted. Sweeps over many arms are too dear for that, so theirs does not.
        """
        trust = min(self.sweeps / _TRUSTED_SWEEPS, 1.0)
        kept = self.leading(_MOST_WORKING_TERMS, _LEAST_PROBABILITY)
        places = np.append(kept, ONE)
        precisions = lengthened(evidence.grams[:, places[:, None], places], len(evidence.grams) + 1)
        moments = lengthened(evidence.grams[:, REWARD, places], len(precisions))
        penalties = np.append(1 / (self.inclusion[kept] ** _PROBABILITY_POWER * self.typical_slab), self.noise)
        precisions += np.diag(penalties)
        covariances = np.zeros_like(precisions)
        played = np.append(evidence.grams[:, ONE, ONE] > 0, False)
        covariances[~played] = np.diag(1 / penalties)
        for model in played.nonzero()[0]:
            covariances[model] = symmetric_inverse(precisions[model])

        means = (covariances @ moments[:, :, None])[:, :, 0]
        joint, ones = means[0], precisions[0, -1]
        joint[:-1] += trust * (self.weights[0, kept] - joint[:-1])
        joint[-1] = (moments[0, -1] - ones[:-1] @ joint[:-1]) / ones[-1]
        return WorkingModel(
            self.terms.take(kept), means, self.noise * covariances, self.unread_variances()[kept], self.noise
        )

    def feature_probabilities(self) -> Vector:
        """Each feature's probability of being in."""
        return self.by_feature(self.feature_inclusion, np.maximum)

    def by_feature(self, scores: Vector, combine: np.ufunc) -> Vector:
        """Scores of the candidate terms, gathered by feature."""
        real = self.terms.columns >= 0
        gathered = np.zeros(self.problem.features + 1)
        for owners in self.problem.owners[:, self.terms.columns[real]]:
            combine.at(gathered, owners, scores[real])
        return gathered[:-1]


def _groups(owners: Indices) -> Indices:
    """One number for the terms of each feature, whose probabilities are pooled; but each its own where there are many.

    Among fifty levels some are in by the prior alone, so pooling them would rate any such feature near 1.
    """
    ranked = np.sort(owners)
    first, last = ranked.searchsorted(owners), ranked.searchsorted(owners, side="right")
    return np.where(last - first <= MOST_POOLED_TERMS, first, owners.argsort().argsort())
