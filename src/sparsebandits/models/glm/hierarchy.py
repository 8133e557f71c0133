"""A generalised linear model whose prior variances are learned."""

import numpy as np
import scipy.sparse

from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Matrix, Sparse, Vector
from sparsebandits.models.glm.effect_loops import newton_steps, summed
from sparsebandits.models.glm.effect_terms import KINDS, Expanded
from sparsebandits.models.glm.likelihoods import BERNOULLI, GAMMA, GAUSSIAN, expected, scored
from sparsebandits.numerics.linear import conjugate_gradients, resized

# A probability's uncertainty is lopsided, so it is read this many deviations up the logistic curve.
_UPPER_DEVIATIONS = 1.5
# The variance that each kind of term is first expected to explain, in logits or in the rewards' variance:
# the intercept, names, features, products, products with names, and curves.
_SHARED_VARIANCES = (100.0, 0.1, 0.2, 0.3, 0.005, 0.02)
_OWN_VARIANCES = (1.0, 0.1, 0.3, 0.3, 0.02, 0.03)
# How many well-measured effects it takes to move the variance of a kind, a group and a term. Groups move most
# freely, since most features do not matter at all.
_STRENGTHS = (3.0, 0.7, 5.0)
# Each refit starts from the last, so a few steps keep up.
_NEWTON_STEPS, _GRADIENT_STEPS, _VARIANCE_STEPS = 2, 8, 2
_USUAL = np.array([_SHARED_VARIANCES, _OWN_VARIANCES])
_IMAGINED_ROWS = 0.1
# Where rewards follow from the features without noise, the variances would otherwise grow without end.
_MOST_FACTOR = 300.0


class Hierarchy(Stateful):
    """Effects that all arms share, plus each arm's own, as independent Gaussians: lines × terms.

    Line 0 is shared, and line m + 1 is model m's. A term's prior variance is its kind's usual one times three factors:
    its kind's, its group's and its own.
    """

    def __init__(self, likelihood: str, level: float) -> None:
        self.likelihood = likelihood
        self.level = level
        self.dispersion = 1.0
        self.means: Matrix = np.zeros((2, 0))
        self.variances: Matrix = np.zeros((2, 0))
        #: What the rows that are gone said of each effect: a precision, and that times a mean.
        self.archive: Matrix = np.zeros((2, 2, 0))
        self.families: Indices = np.zeros((3, 0), dtype=np.intp)
        #: For the shared effects and the arms' own: each kind's usual variance, and each term's three factors.
        self.usual: Matrix = _USUAL.copy()
        self.factors: Matrix = np.ones((2, 3, 0))
        #: For each term, the log Bayes factor of its group at the last refit.
        self.evidence: Vector = np.zeros(0)

    def resize(self, lines: int, kinds: Indices, groups: Indices) -> None:
        """Make room for more arms and terms. A new term starts with the factors of its kind and its group."""
        (held_lines, held), size = self.means.shape, len(kinds)
        self.evidence = resized(self.evidence, (size,), -np.inf)
        self.families = np.array([kinds, groups, np.arange(size)])
        self.factors = resized(self.factors, (2, 3, size), 1.0)
        for depth, family in enumerate(self.families[:2]):
            _, first, inverse = np.unique(family, return_index=True, return_inverse=True)
            self.factors[:, depth] = self.factors[:, depth, first[inverse]]
        self.means, self.archive = resized(self.means, (lines, size)), resized(self.archive, (2, lines, size))
        variances = self._priors()[np.minimum(np.arange(lines), 1)]
        variances[: held_lines - 1, :held] = self.variances[:-1, :size]
        self.variances = variances

    def forecast(self, rows: Expanded, models: Indices) -> tuple[Vector, Vector]:
        """Each arm's expected target, and the standard deviation of that estimate."""
        sums, deviations = summed(*rows, models, self.means, self.variances)
        sums += self.level
        means = expected(self.likelihood, sums)
        upper = expected(self.likelihood, sums + _UPPER_DEVIATIONS * deviations)
        return means, (upper - means) / _UPPER_DEVIATIONS

    def update(self, rows: Expanded, facts: Matrix) -> Vector:
        """One Newton step on each row, whose `facts` are its line, target and weight. Gives what was expected of it."""
        likelihood = (GAUSSIAN, BERNOULLI, GAMMA).index(self.likelihood)
        return newton_steps(
            *rows, facts, likelihood, float(self.level), float(self.dispersion), self.means, self.variances
        )

    def refit(self, rows: Expanded, lines: Indices, targets: Vector, weights: Vector) -> None:
        """Take turns at the effects' posterior mode and at the variances that best explain it (MacKay 1992)."""
        design, used = self._design(rows, lines)
        across, squared = design.T, _squared(design).T
        layers, terms = np.minimum(used // self.means.shape[1], 1), used % self.means.shape[1]
        # Each kind's terms together explain their usual variance, however many a row has.
        sizes = np.bincount(layers * KINDS + self.families[0, terms], squared @ weights, 2 * KINDS) / weights.sum()
        self.usual = _USUAL / np.maximum(sizes.reshape(2, KINDS), 1)
        means, (old_precisions, old_pulls) = self.means.ravel()[used], self.archive.reshape(2, -1)[:, used]
        for _ in range(_NEWTON_STEPS):
            slopes, curvatures = (
                scored(self.likelihood, design @ means + self.level, targets) * weights / self.dispersion
            )
            known, prior = squared @ curvatures + old_precisions, 1 / self._priors()[layers, terms]
            ridge = old_precisions + prior
            gradient = across @ slopes + old_pulls - ridge * means
            step = conjugate_gradients(design, across, curvatures, ridge, known + prior, gradient, _GRADIENT_STEPS)
            # Far from the mode, the curvature of a probability says little about how far to go.
            means = means + step / (
                1 if self.likelihood == GAUSSIAN else max(np.sqrt(np.mean((design @ step) ** 2)), 1)
            )
            if self.likelihood != BERNOULLI:
                errors = scored(self.likelihood, design @ means + self.level, targets)[0]
                free = max(weights.sum() - float((known / (known + prior)).sum()), weights.sum() / 4)
                self.dispersion = (float(weights @ errors**2) + _IMAGINED_ROWS) / (free + _IMAGINED_ROWS)
            pulls = means * (known + prior)
            self._learn_variances(layers, terms, known, pulls)
        priors = self._priors()
        self.means, self.variances = np.zeros_like(self.means), priors[np.minimum(np.arange(len(self.means)), 1)]
        self.means.ravel()[used], self.variances.ravel()[used] = means, 1 / (known + 1 / priors[layers, terms])
        gains = (pulls**2 * self.variances.ravel()[used] - np.log1p(known * priors[layers, terms])) / 2
        self.evidence = np.bincount(self.families[1, terms], gains, self.means.shape[1])[self.families[1]]

    def fold(self, rows: Expanded, lines: Indices, targets: Vector, weights: Vector) -> None:
        """Keep these rows' likelihood as a Gaussian on each effect, about the effects as they are now."""
        design, used = self._design(rows, lines)
        means = self.means.ravel()[used]
        slopes, curvatures = scored(self.likelihood, design @ means + self.level, targets) * weights / self.dispersion
        known = _squared(design).T @ curvatures
        self.archive.reshape(2, -1)[:, used] += known, known * means + design.T @ slopes

    def _priors(self) -> Matrix:
        found: Matrix = self.usual[:, self.families[0]] * self.factors.prod(axis=1)
        return found

    def _design(self, rows: Expanded, lines: Indices) -> tuple[Sparse, Indices]:
        """Rows × the effects that any row has touched, and the places of those."""
        starts, terms, values = rows
        if lines.any():
            own = terms + np.repeat(lines * self.means.shape[1], np.diff(starts))
            starts, terms, values = 2 * starts, np.column_stack([terms, own]).ravel(), values.repeat(2)
        is_used = self.archive[0].ravel() > 0
        is_used[terms] = True
        used = np.flatnonzero(is_used)
        return scipy.sparse.csr_array((values, (is_used.cumsum() - 1)[terms], starts), (len(lines), len(used))), used

    def _learn_variances(self, layers: Indices, terms: Indices, known: Vector, pulls: Vector) -> None:
        """Move each factor towards its effects' mean square over its variance, given the data's precision and pull."""
        count = max(self.means.shape[1], KINDS)
        for _ in range(_VARIANCE_STEPS):
            for depth, (family, strength) in enumerate(zip(self.families, _STRENGTHS, strict=True)):
                priors, members = self._priors()[layers, terms], layers * count + family[terms]
                squares, measured = (
                    np.bincount(members, part, 2 * count).reshape(2, -1)[:, family]
                    for part in (priors * (pulls / (1 + known * priors)) ** 2, known * priors / (1 + known * priors))
                )
                factors = (strength + self.factors[:, depth] * squares) / (strength + measured)
                self.factors[:, depth] = np.minimum(factors, _MOST_FACTOR)


def _squared(design: Sparse) -> Sparse:
    """SciPy's own would first sort every row."""
    return scipy.sparse.csr_array((design.data**2, design.indices, design.indptr), design.shape)
